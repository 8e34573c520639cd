"""`audit`: runs every check on a dataset, and says of each whether it ran."""

import json
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from importlib.metadata import version
from pathlib import Path

from interp_probe.analyses.inputs import open_task
from interp_probe.checks import labels, latents, opinions, repeats, self_check, shape, shortcuts
from interp_probe.checks.base import SEVERITIES, Audit, Finding, Skip
from interp_probe.config import AuditSettings, DataSettings
from interp_probe.data import benchmark
from interp_probe.data.dataset import Task
from interp_probe.data.objects import from_object
from interp_probe.errors import InputError, InterpProbeError, first_line
from interp_probe.latents.explainer import Explainer
from interp_probe.latents.interpreters import Interpreters
from interp_probe.latents.likeness import embedder
from interp_probe.model.extractor import Extractor, open_extractor
from interp_probe.runs.records import Record, lasting_settings, total_cut
from interp_probe.runs.spreadsheet import write_csv
from interp_probe.support.progress import track
from interp_probe.support.storage import forget, remember, write_text

CHECKS: dict[str, Callable[[Audit], list[Finding]]] = {
    "duplicates": repeats.duplicates,
    "conflicts": repeats.conflicts,
    "leakage": repeats.leakage,
    "imbalance": shape.imbalance,
    "empty or cut-off texts": shape.broken_texts,
    "shifted set": shape.shift,
    "surface shortcuts": shortcuts.surface_shortcuts,
    "latent shortcuts": latents.latent_shortcuts,
    "label errors": labels.label_errors,
    "class names": opinions.class_names,
    "judges": opinions.judges,
    "self-check": self_check.self_check,
}
LEFT_OUT_IF = ("empty", "flagged", "in_test")


def run(settings: AuditSettings, folder: Path) -> Record:
    if settings.tasks and (settings.task or settings.data is not None):
        raise InputError("Give only one of --task, --tasks and --data.")
    one_task = {*DataSettings.model_fields, "cleaned"} & settings.model_fields_set
    if settings.tasks and (
        named := sorted(name for name in one_task if getattr(settings, name) is not False)
    ):
        flag = "--" + named[0].replace("_", "-")
        raise InputError(
            f"{flag} is for one dataset. Leave it out, or use --task in place of --tasks."
        )
    task = None if settings.tasks else open_task(settings, binary=False)
    interpreters = Interpreters(settings, settings.device)
    for name in settings.judges:
        interpreters.client(name)  # a misspelt judge is refused before any work
    explainer = Explainer(_extractor(settings), interpreters, settings, settings.seed)
    results = _one(task, settings, explainer, folder) if task else _many(settings, explainer)
    results |= {"features": explainer.extractor.to_record(), **interpreters.to_record()}

    if failed := [check for check in results["checks"] if check["status"] == "failed"]:
        results["error"] = (
            f"The audit is incomplete: the check for {failed[0]['name']} failed "
            f"({failed[0]['why']})."
        )
    elif settings.fail_on:
        counted = SEVERITIES[: SEVERITIES.index(settings.fail_on) + 1]
        if count := sum(finding["severity"] in counted for finding in results["findings"]):
            results["error"] = f"--fail-on {settings.fail_on}: {count} findings are that severe."
    return results


def _extractor(settings: AuditSettings) -> Extractor:
    if not settings.quick:
        return open_extractor(settings)
    unread = {"preset", "sae", "model", "hook", "corpus"}
    if named := sorted(unread & settings.model_fields_set):
        raise InputError(f"--quick has a model of its own. Leave out --quick or --{named[0]}.")
    return embedder(settings.device, settings.max_tokens, settings.dtype)


def check(audit: Audit) -> Record:
    findings: list[Finding] = []
    checks = []
    for name, function in CHECKS.items():
        try:
            found = function(audit)
            findings += found
            checks.append({"name": name, "status": "ran", "findings": len(found)})
        except Skip as reason:
            checks.append({"name": name, "status": "skipped", "why": str(reason)})
        except (InterpProbeError, OSError):
            raise  # the remedy is the user's, and later checks would meet the same wall
        except Exception as error:
            checks.append({"name": name, "status": "failed", "why": first_line(error)})
    findings.sort(key=lambda finding: SEVERITIES.index(finding.severity))
    return {
        "findings": [asdict(finding) for finding in findings],
        "checks": checks,
        **audit.extras,
    } | {"cut_texts": audit.explainer.extractor.cut_record(audit.task.rows.texts)}


def _one(task: Task, settings: AuditSettings, explainer: Explainer, folder: Path) -> Record:
    audit = Audit(task, settings, explainer)
    results = check(audit)
    rows = task.rows
    columns = {
        "row": range(len(rows)),
        "label": rows.labels,
        "label_error_score": [None] * len(rows),
    }
    columns |= audit.columns | {"text": rows.texts}
    write_csv(folder / "rows.csv", list(columns), zip(*columns.values(), strict=True))
    return {
        "task": task.to_record()
        | {"classes": dict(Counter(rows.labels)), "distinct": len(audit.texts)},
        **results,
        "cleaned_rows": _write_cleaned(audit, folder / "cleaned.jsonl")
        if settings.cleaned
        else None,
        "notes": task.notes,
    }


def _write_cleaned(audit: Audit, path: Path) -> int:
    """JSON Lines keeps every text exactly, where a CSV would have to disarm formulas."""
    rows = audit.task.rows
    table = audit.task.source or from_object("rows", {"text": rows.texts, "label": rows.labels})
    kept: dict[int, str] = {}
    for row, text in enumerate(audit.row_texts.tolist()):
        faulty = any(audit.columns[name][row] for name in LEFT_OUT_IF if name in audit.columns)
        if audit.settled[text] and audit.row_labels[row] == audit.y[text] and not faulty:
            line = json.dumps(dict(zip(table.columns, table.rows[row], strict=True)), default=str)
            kept.setdefault(text, line + "\n")
    write_text(path, "".join(kept.values()))
    return len(kept)


def _many(settings: AuditSettings, explainer: Explainer) -> Record:
    """One line for each task. Finished tasks are kept, so that a killed run goes on."""
    names = benchmark.find_all(settings.tasks)
    identity = (
        lasting_settings(settings),
        explainer.extractor.to_record(),
        version("interp-probe"),
    )
    table, findings, checks, cuts = [], [], [], []
    with track("Auditing tasks", len(names)) as advance:
        for name in names:
            failures = explainer.interpreters.ledger.problems.total()
            task = benchmark.load(name)
            results = remember(
                "audit", (name, identity), partial(check, Audit(task, settings, explainer))
            )
            failed = [
                c | {"name": f"{c['name']} in {name}"}
                for c in results["checks"]
                if c["status"] == "failed"
            ]
            if (
                failed
                or settings.dry_run
                or explainer.interpreters.ledger.problems.total() > failures
            ):
                forget("audit", (name, identity))
            checks += failed
            cuts.append(results["cut_texts"])
            findings += [finding | {"task": name} for finding in results["findings"]]
            table.append(
                {
                    "task": name,
                    "rows": len(task.rows),
                    "failed_checks": len(failed),
                    "labels": results.get("labels"),
                }
            )
            advance(1)
    return {"tasks": table, "findings": findings, "checks": checks, "cut_texts": total_cut(cuts)}
