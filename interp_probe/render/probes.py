"""The report of `probe`."""

import re
from collections.abc import Sequence

from interp_probe.render.blocks import Block, Cell, Figure, Heading, Series, Table, Text
from interp_probe.render.common import POOLS, metric, metric_note, opening, windows
from interp_probe.render.slices import breakdown, with_interval
from interp_probe.results.probes import MethodScores, ProbeResult, Quiver, View

NAMES = {
    "stack": "stack adds up linear probes on several layers and poolings.",
    "sae": "sae_kN is a probe on N latents of the sparse autoencoder (SAE).",
    "tfidf": "tfidf shows what the words alone predict.",
}
CURVES = {
    "roc": ("False-positive rate", "Recall (ROC curve)"),
    "precision_recall": ("Recall", "Precision"),
    "calibration": ("Predicted probability", "Share that is positive (calibration)"),
}


def probe(result: ProbeResult) -> list[Block]:
    name = metric(result.task)
    return [
        *opening("Probes", [_headline(result, name), _sae(result.quiver, name)], result.task),
        *_methods(result, name),
        *_layers(result, name),
        *_detection(result),
        *breakdown(result, result.confusion, result.detailed or ""),
        *windows(result.window, result.windowed, "test and shifted rows"),
    ]


def _headline(result: ProbeResult, name: str) -> str:
    chosen = result.quiver.with_sae
    if not chosen:
        return "None of these methods can be saved, so none was picked."
    _, test, shifted = chosen.figures
    figures = f"{test:.3f} on the test rows"
    if shifted is not None:
        figures = f"{shifted:.3f} on the shifted rows, and {figures}"
    text = (
        f"Validation on the training rows chose the {chosen.name} probe. Its {name} is {figures}."
    )
    if len(chosen.views) > 1:
        return f"{text} It adds up {len(chosen.views)} linear probes, on {_each(chosen.views)}."
    return f"{text} It reads {_reads(chosen)}." if chosen.views else text


def _methods(result: ProbeResult, name: str) -> list[Block]:
    saved, shifted = result.quiver.with_sae, bool(result.split.shifted)
    rows: list[list[Cell]] = []
    for method in result.methods:
        val, test, ood = method.figures
        role = "" if method.saveable else "cannot be saved"
        if saved and method.name == saved.name:
            role = "saved" if getattr(result, "run_dir", None) else "picked"
        views = f"{len(method.views)} combined" if method.views[1:] else _each(method.views)
        second = method.test_accuracy if method.test_error is None else method.test_error
        reads = "the words, no model" if method.name == "tfidf" else views
        rows.append([method.name, reads, val, test, *[ood] * shifted, second, role])
    second_name = "Mean absolute error" if result.task.target == "number" else "Test accuracy"
    blocks = [
        Heading("Methods"),
        Table(
            ["Method", "Layer (pooling)", *_figures(result, name), second_name, ""],
            rows,
            sortable=True,
        ),
        *metric_note(result.task),
    ]
    run = [
        said for key, said in NAMES.items() if any(m.name.startswith(key) for m in result.methods)
    ]
    blocks += [Text(" ".join(run), "note")] if run else []
    if len(result.saes) > 1:
        blocks.append(Text(f"sae, sae2, … are, in order: {', '.join(result.saes)}.", "note"))
    return blocks


def _sae(quiver: Quiver, name: str) -> str:
    plain, sae, lead = quiver.matched or quiver.without_sae, quiver.best_sae, quiver.head_to_head
    if not (plain and sae and lead):
        return ""
    if quiver.verdict in ("helped", "hurt"):
        start = f"The SAE {quiver.verdict}."
    elif lead.low > 0 or lead.high < 0:
        start = f"The SAE probe did {'better' if lead.low > 0 else 'worse'} on the test rows."
    else:
        start = "There is no evidence that the SAE helps."
    where = (
        f"When both read {_reads(sae)}, the" if sae.views and sae.views == plain.views else "The"
    )
    text = (
        f"{start} {where} test {name} is {sae.figures[1]:.3f} for {sae.name} and "
        f"{plain.figures[1]:.3f} for {plain.name}. The 95% interval of the difference is "
        f"{lead.low:+.3f} to {lead.high:+.3f}."
    )
    if lead.low > 0 and quiver.with_sae and not quiver.with_sae.name.startswith("sae"):
        text += " To save an SAE probe all the same, add --methods sae."
    return text


def _layers(result: ProbeResult, name: str) -> list[Block]:
    if not (layers := result.layers):
        return []
    columns, blocks = _figures(result, name), [row.layer for row in layers]
    parts = range(len(columns) - (layers[0].figures[2] is None and len(columns) > 2))
    rows: list[list[Cell]] = [[row.layer, row.pool, *row.figures[: len(parts)]] for row in layers]
    series = [
        Series(columns[i].split()[0], blocks, [row.figures[i] or 0 for row in layers])
        for i in parts
    ]
    return [
        Heading("A linear probe at each layer"),
        Text(
            f"Validation favours block {result.best_layer}: --hook "
            f"blocks.{result.best_layer}.hook_resid_post."
        ),
        Table(["After block", "Pooling", *columns[: len(parts)]], rows),
        Figure("layers", "Block", name, series),
    ]


def _detection(result: ProbeResult) -> list[Block]:
    if not (parts := result.detection):
        return []
    text = "A row is flagged if its probability is above 0.5. --fpr sets another threshold."
    if point := result.operating_point:
        source = "control texts" if point.source == "control" else "held-out training negatives"
        text = (
            f"A row is flagged if its probability is above {point.threshold:.4g}. That was set for "
            f"a false-positive rate of {100 * point.fpr:g}%, on {point.negatives:,} {source}."
        )
    figures = {
        "Recall": "recall",
        "False-positive rate": "false_positive_rate",
        "Precision": "precision",
        "Recall at a false-positive rate of 1%": "recall_at_1_percent",
    }
    rows: list[list[Cell]] = [
        [label, *(with_interval(getattr(own, key)) for own in parts)]
        for label, key in figures.items()
    ]
    blocks: list[Block] = [
        Heading(f'Detecting "{result.task.positive}" with {result.detailed}'),
        Text(text),
        Table(["Measure (95% interval)", *(f"On the {own.part} rows" for own in parts)], rows),
    ]
    for own in parts:
        if not own.recall_at_1_percent:
            need = (
                f"Recall at 1% needs 100 negatives, and the {own.part} rows have {own.negatives}."
            )
            blocks.append(Text(need, "note"))
        if point and own.false_positive_rate.low > point.fpr:
            miss = f"The rate that you asked for does not hold on the {own.part} rows."
            more = "more " * (point.source == "control")
            blocks.append(Text(f"{miss} Give --control {more}harmless texts like them.", "warning"))
    for key, (x, y) in CURVES.items():
        series = [Series(own.part.title(), **vars(getattr(own, key))) for own in parts]
        blocks.append(Figure(key, x, y, series, "scatter" if key == "calibration" else "lines"))
    return blocks


def _figures(result: ProbeResult, name: str) -> list[str]:
    return [f"{part} {name}" for part in ("Validation", "Test", "Shifted")][
        : 2 + bool(result.split.shifted)
    ]


def _layer(view: View) -> str:
    block = re.fullmatch(r"blocks\.(\d+)\.hook_resid_post", view.hook)
    return f"block {block[1]}" if block else view.hook


def _each(views: Sequence[View]) -> str:
    return ", ".join(f"{_layer(view)} ({view.pool})" for view in views)


def _reads(method: MethodScores) -> str:
    return f"{_layer(method.views[0])} with {POOLS[method.views[0].pool]}"
