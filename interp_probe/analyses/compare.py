"""`probe`: is an SAE probe any better than the plain ones on this task?"""

from pathlib import Path

from interp_probe.analyses import methods, predict
from interp_probe.analyses.inputs import open_task
from interp_probe.config import ProbeSettings
from interp_probe.data.dataset import Split
from interp_probe.data.splits import split
from interp_probe.model.extractor import Extractor, open_extractors
from interp_probe.probes import quiver, search
from interp_probe.probes.linear import LogisticProbe
from interp_probe.runs.records import Record
from interp_probe.support.progress import track


def run(settings: ProbeSettings, folder: Path) -> Record:
    task = open_task(settings)
    rows = split(task, settings.protocol, settings.seed)
    extractors = open_extractors(settings)
    planned = methods.plan(settings, extractors, settings.seed)
    layers = _layers(settings, extractors[0], rows)
    results = methods.run(planned, rows, settings, settings.seed)
    picks = methods.pick(results, rows.train.y, settings.protocol)

    drawn: Record = dict.fromkeys(("without_sae", "with_sae", "best_sae", "verdict"))
    drawn |= {name: result.to_record() for name, result in picks.items()}
    if "without_sae" in picks and "best_sae" in picks:
        plain = picks["without_sae"].test
        gain = picks["with_sae"].test.against(plain)
        drawn |= {"verdict": quiver.verdict(gain), "gain": gain.to_record()}
        drawn["head_to_head"] = picks["best_sae"].test.against(plain).to_record()
    if best := picks.get("with_sae"):
        predict.save(
            folder, best.fitted.probe, best.method.extractor, best.method.reads, settings, task
        )

    notes = task.notes + rows.notes
    if not extractors[0].source:
        notes.append("No SAE was given for this model, so only the baselines ran.")
    return {
        "task": task.to_record(),
        "split": rows.sizes,
        "features": extractors[0].to_record(),
        "cut_texts": extractors[0].cut_record(rows.texts),
        "saes": [extractor.source.name for extractor in extractors if extractor.source],
        "methods": [result.to_record() for result in results],
        "quiver": drawn,
        "layers": layers,
        "best_layer": max(layers, key=lambda row: row["val_auc"] or 0)["layer"] if layers else None,
        "notes": notes,
    }


def _layers(settings: ProbeSettings, extractor: Extractor, rows: Split) -> list[Record]:
    """The logistic probe after each block that was asked for."""
    if not settings.layers:
        return []
    numbers = range(extractor.checkpoint.depth) if "all" in settings.layers else settings.layers
    hooks = [f"blocks.{number}.hook_resid_post" for number in numbers]
    arrays = extractor.layers(rows.train.texts + rows.test.texts, hooks, settings.pool)
    table, n = [], len(rows.train)
    with track("Probing each layer", len(hooks)) as advance:
        for number, X in zip(numbers, arrays, strict=True):
            fitted = search.fit(
                LogisticProbe(),
                X[:n],
                rows.train.y,
                settings.protocol,
                settings.seed,
                rows.train.groups,
            )
            test_auc = fitted.test(X[n:], rows.test.y).auc
            table.append({"layer": number, "val_auc": fitted.val_auc, "test_auc": test_auc})
            advance(1)
    return table
