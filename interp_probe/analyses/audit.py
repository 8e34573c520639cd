"""`audit`: runs every check on a dataset, and says of each whether it ran."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from interp_probe.analyses import slices
from interp_probe.analyses.inputs import open_task

# Importing a check registers it.
from interp_probe.checks import concepts, encoders, latents, outliers, repeats, reviewed, shape  # noqa: F401
from interp_probe.checks.data import AuditData
from interp_probe.checks.labels import LabelResult
from interp_probe.checks.opinions import JudgesResult
from interp_probe.checks.pairs import SidesResult
from interp_probe.checks.registry import result_of, run_checks
from interp_probe.checks.self_check import SelfCheckResult
from interp_probe.checks.shortcuts import SurfaceResult, is_the_task
from interp_probe.config import AuditSettings, DataSettings
from interp_probe.data import benchmark, columns
from interp_probe.data.dataset import Task
from interp_probe.data.example import as_lines
from interp_probe.data.objects import from_object
from interp_probe.errors import InputError
from interp_probe.latents.explainer import Explainer
from interp_probe.latents.interpreters import Interpreters
from interp_probe.model.extractor import Extractor
from interp_probe.model.opening import open_extractor
from interp_probe.policies import AuditPolicy
from interp_probe.results.audit import SEVERITIES, AuditedTask, AuditResult, TaskLine
from interp_probe.results.base import CutTexts, Slice, dump, parse
from interp_probe.review.sheets import UNSURE, Answer, Sheets
from interp_probe.runs.folders import PAGE_ROWS
from interp_probe.runs.records import lasting_settings
from interp_probe.runs.spreadsheet import write_csv
from interp_probe.support.progress import track
from interp_probe.support.storage import code_stamp, forget, remember, write_text

LEFT_OUT_IF = ("empty", "flagged", "in_test")
RowColumns = Mapping[str, Sequence[Any]]


def run(settings: AuditSettings, folder: Path) -> AuditResult:
    if settings.tasks and (settings.task or settings.data is not None):
        raise InputError("Give only one of --task, --tasks and --data.")
    one_task = {*DataSettings.model_fields, "cleaned", "reviewed"} & settings.model_fields_set
    named = sorted(name for name in one_task if _is_given(getattr(settings, name)))
    if settings.tasks and named:
        flag = "--" + named[0].replace("_", "-")
        raise InputError(
            f"{flag} is for one dataset. Leave it out, or use --task in place of --tasks."
        )
    task = None if settings.tasks else open_task(settings, all_classes=True)
    if task and settings.slice_column and settings.slice_column not in task.data.columns:
        raise InputError("An audit checks the rows of --data, so --slice-column must be there.")
    if settings.judges and settings.target == "number":
        raise InputError("--judges vote on classes. Leave it out with --target number.")
    sheets, answers = Sheets(task.data) if task else None, {}
    if sheets and settings.reviewed:
        answers = sheets.read(settings.reviewed, settings.encoding)
    interpreters, policy = Interpreters(settings, settings.device), AuditPolicy()
    for name in settings.judges:
        interpreters.client(name)  # a misspelt judge is refused before any work
    explainer = Explainer(_extractor(settings, task), interpreters, settings, settings.seed, policy)
    if task and sheets:
        result = _one(AuditData(task, settings, explainer, policy), folder, sheets, answers)
    else:
        result = _many(settings, explainer, policy)
    return replace(
        result,
        features=explainer.extractor.info,
        interpreter=interpreters.main.name,
        llm=interpreters.ledger.usage,
        policy=policy.thresholds(),
        error=_error(result, settings),
    )


def audit(
    data: AuditData, answers: Mapping[int, Answer] | None = None
) -> tuple[AuditResult, RowColumns, LabelResult]:
    """What the checks find, and what they say of each row."""
    results, statuses = run_checks(data)
    labels, judged = result_of(results, LabelResult), result_of(results, JudgesResult)
    results = {name: own for name, own in results.items() if own is not labels}
    if answers or judged.answers:
        by: Any = "reviewer" if answers else "judges"
        labels = reviewed.revised(data, labels, answers or judged.answers, by)
    every = [labels, *results.values()]
    findings = [finding for own in every for finding in own.findings]
    # A word that goes with the label as it should is no fault, and would bury those that are.
    fitting = [own for own in findings if is_the_task(own)]
    findings = [own for own in findings if own not in fitting]
    result = AuditResult(
        findings=sorted(findings, key=lambda finding: SEVERITIES.index(finding.severity)),
        task_cues=[own.summary for own in fitting],
        checks=statuses,
        review=list(labels.review if answers else judged.review or labels.review),
        labels=labels.summary,
        self_check=result_of(results, SelfCheckResult).found,
        judges=judged.judges,
        sides=list(result_of(results, SidesResult).sides),
        agent=list(result_of(results, SurfaceResult).transcript),
        cut_texts=data.extractor.cut_texts(data.task.data.examples),
    )
    return result, {name: cells for own in every for name, cells in own.columns.items()}, labels


def _is_given(value: Any) -> bool:
    return value is not False and not (isinstance(value, list) and not value)


def _extractor(settings: AuditSettings, task: Task | None) -> Extractor:
    if not settings.quick:
        return open_extractor(settings)
    unread = {"preset", "sae", "model", "revision", "adapter", "hook", "corpus"}
    if named := sorted(unread & settings.model_fields_set):
        raise InputError(f"--quick has a model of its own. Leave out --quick or --{named[0]}.")
    return encoders.encoder(settings, not task or encoders.is_english(task.data.examples), True)


def _error(result: AuditResult, settings: AuditSettings) -> str | None:
    if failed := [check for check in result.checks if check.status == "failed"]:
        return f"The audit is incomplete: the check for {failed[0].name} failed ({failed[0].why})."
    counted = SEVERITIES[: SEVERITIES.index(settings.fail_on) + 1] if settings.fail_on else ()
    count = sum(finding.severity in counted for finding in result.findings)
    return f"--fail-on {settings.fail_on}: {count} findings are that severe." if count else None


def _one(
    data: AuditData, folder: Path, sheets: Sheets, answers: Mapping[int, Answer]
) -> AuditResult:
    task, rows, (result, found, labels) = data.task, data.task.data, audit(data, answers)
    drawn, nothing = reviewed.draw(data, labels, answers), [None] * len(rows)
    scores, suggested = (
        found.get(name, nothing) for name in ("label_error_score", "suggested_label")
    )
    moved = sheets.write(folder, drawn, answers, suggested)
    write_text(folder / PAGE_ROWS, sheets.for_page(drawn, answers, suggested, scores))
    notes = [f"The folder held a sheet with answers, which is now {name}." for name in moved]
    if not data.english:
        notes.append("The texts are not English, so a multilingual encoder read them.")
    first = {
        "row": range(len(rows)),
        "label": rows.labels,
        "label_error_score": [None] * len(rows),
    }
    table = {**first, **found, "text": map(as_lines, rows.examples)}
    write_csv(folder / "rows.csv", list(table), zip(*table.values(), strict=True))
    classes = dict(Counter(rows.labels)) if task.target.classes else {}
    cleaned = data.settings.cleaned
    return replace(
        result,
        task=AuditedTask(**vars(task.info), classes=classes, distinct=len(data.texts)),
        slices=_slices(task, np.array(found["flagged"])) if "flagged" in found else [],
        cleaned_rows=_write_cleaned(data, found, folder / "cleaned.jsonl") if cleaned else None,
        to_review=len(drawn),
        notes=task.notes + notes,
    )


def _slices(task: Task, flagged: np.ndarray) -> list[Slice]:
    each = list(slices.each(task.data.column(task.columns.slice)))
    found = [
        Slice(part="data", value=value, rows=len(rows), flagged=slices.share(flagged[rows]))
        for value, rows in each
    ]
    return slices.worst_first(found, [flagged[rows].mean() for _, rows in each])


def _write_cleaned(data: AuditData, found: RowColumns, path: Path) -> int:
    """JSON Lines keeps every text exactly, where a CSV would have to disarm formulas."""
    rows = data.task.data
    table = data.task.source or from_object("rows", {"text": rows.examples, "label": rows.labels})
    column = table.columns[columns.find(table, data.task.columns.label, columns.LABEL_NAMES, "")]
    # A corrected label is written as the data itself writes that label.
    written = {
        label: row[table.columns.index(column)]
        for label, row in zip(rows.labels, table.rows, strict=True)
    }
    texts, kept = data.row_texts.tolist(), dict[int, str]()
    said = zip(texts, found.get("reviewed_label", []), strict=False)
    corrected = {text: label for text, label in said if label not in (None, UNSURE)}
    for row, text in enumerate(texts):
        faults = [name for name in LEFT_OUT_IF if name in found and found[name][row]]
        cells = dict(zip(table.columns, table.rows[row], strict=True))
        if label := corrected.get(text):
            cells[column] = written[label] if label in written else float(label)
            faults = [name for name in faults if name != "flagged"]
        elif not (data.settled[text] and data.row_labels[row] == data.y[text]):
            continue
        if not faults:
            kept.setdefault(text, json.dumps(cells, default=_plain) + "\n")
    write_text(path, "".join(kept.values()))
    return len(kept)


def _plain(cell: Any) -> Any:
    return cell.tolist() if isinstance(cell, np.ndarray | np.generic) else str(cell)


def _many(settings: AuditSettings, explainer: Explainer, policy: AuditPolicy) -> AuditResult:
    """One line for each task. Finished tasks are kept, so that a killed run goes on."""
    names, problems = benchmark.find_all(settings.tasks), explainer.interpreters.ledger.problems
    identity = (lasting_settings(settings), dump(explainer.extractor.info), code_stamp())
    lines, findings, checks, cuts = [], [], [], []
    with track("Auditing tasks", len(names)) as advance:
        for name in names:
            failures, task = problems.total(), benchmark.load(name)

            def compute(task: Task = task) -> Any:
                return dump(audit(AuditData(task, settings, explainer, policy))[0])

            own = parse(AuditResult, remember("audit", (name, identity), compute))
            failed = [check for check in own.checks if check.status == "failed"]
            if failed or settings.dry_run or problems.total() > failures:
                forget("audit", (name, identity))
            checks += [replace(check, name=f"{check.name} in {name}") for check in failed]
            cuts += [own.cut_texts] if own.cut_texts else []
            findings += [replace(finding, task=name) for finding in own.findings]
            lines.append(
                TaskLine(
                    task=name, rows=len(task.data), failed_checks=len(failed), labels=own.labels
                )
            )
            advance(1)
    return AuditResult(
        tasks=lines, findings=findings, checks=checks, cut_texts=CutTexts.total(cuts)
    )
