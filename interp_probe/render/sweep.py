"""The report of `sweep`."""

from interp_probe.render.blocks import Block, Figure, Heading, Series, Style, Table, Text
from interp_probe.runs.records import Record

LEVELS = {
    "scarcity": "Training rows",
    "imbalance": "Share of positives",
    "noise": "Share of labels flipped",
}
LABELS = {
    "quiver_without_sae": "Quiver without SAEs",
    "quiver_with_sae": "Quiver with SAEs",
    "best_sae": "Best SAE probe",
    "logistic": "Logistic",
}


def sweep(record: Record) -> list[Block]:
    regime, cells = record["regime"], record["cells"]
    blocks: list[Block] = [Heading(f"Sweep of {len(record['tasks'])} tasks: {regime}", 1)]
    if record["gain"]:
        blocks.append(Text(_sweep_verdict(record), "verdict"))
    blocks += _by_level(record) if regime in LEVELS else _one_level(record)
    if record["failed"]:
        failed = [[row["task"], row["level"], row["error"]] for row in record["failed"]]
        blocks += [Heading("Failed cells"), Table(["Task", "Level", "Error"], failed)]
    blocks.append(
        Text(
            f"{cells['total']:,} cells, {cells['resumed']:,} of them from earlier runs. "
            "results.csv has every row.",
            "note",
        )
    )
    return blocks


def _sweep_verdict(record: Record) -> str:
    gains = record["gain"]
    without, with_sae = (LABELS[name] for name in record["compared"])
    mean = sum(row["mean"] for row in gains) / len(gains)
    text = f"{with_sae}, against {without[0].lower()}{without[1:]}: {mean:+.4f} in mean test AUC"
    if len(gains) == 1 and gains[0]["low"] is not None:
        text += " (95% interval {low:+.4f} to {high:+.4f})".format(**gains[0])
    if record["sae_picks"] is None:
        return f"{text}."
    return (
        f"{text}. It picks an SAE probe in {record['sae_picks']} of "
        f"{record['cells']['total']} cells."
    )


def _one_level(record: Record) -> list[Block]:
    rows = [
        [LABELS.get(row["method"], row["method"]), row["mean"], row["low"], row["high"]]
        for row in record["summary"]
    ]
    blocks: list[Block] = [
        Heading("Mean over tasks"),
        Table(["Method", "Test AUC", "95% from", "to"], rows, sortable=True),
    ]
    without, with_sae = record["by_task"].values()
    if without and with_sae:
        x_label, y_label = (LABELS[name] for name in record["compared"])
        by_task = [[task, auc, with_sae[task]] for task, auc in without.items()]
        points = Series("Tasks", [row[1] for row in by_task], [row[2] for row in by_task])
        blocks.append(Figure("tasks", x_label, y_label, [points], "scatter"))
        blocks += [
            Heading("By task", page_only=len(by_task) > 12),
            Table(["Task", x_label, y_label], by_task, len(by_task) > 12, sortable=True),
        ]
    return blocks


def _by_level(record: Record) -> list[Block]:
    summary, x_label = record["summary"], LEVELS[record["regime"]]
    methods = list(dict.fromkeys(row["method"] for row in summary))
    shown = [name for name in LABELS if name in methods] or methods
    means = {(row["level"], row["method"]): row["mean"] for row in summary}
    levels = sorted({row["level"] for row in summary})
    tasks = {row["level"]: row["tasks"] for row in summary}  # small tasks miss the larger sizes
    rows = [
        [f"{level:g}", tasks[level], *(means.get((level, name)) for name in shown)]
        for level in levels
    ]
    series = [
        _series(LABELS.get(name, name), [row for row in summary if row["method"] == name])
        for name in shown
    ]
    style: Style = "log" if record["regime"] == "scarcity" else "lines"
    blocks: list[Block] = [
        Heading("Mean test AUC"),
        Table([x_label, "Tasks", *(LABELS.get(name, name) for name in shown)], rows),
    ]
    if series:
        blocks.append(Figure("auc", x_label, "Mean test AUC", series, style))
    if record["gain"]:
        gain = [_series("Gain", record["gain"])]
        blocks.append(Figure("gain", x_label, "Gain in AUC from SAEs", gain, style, {"No gain": 0}))
    return blocks


def _series(name: str, rows: list[Record]) -> Series:
    rows = sorted(rows, key=lambda row: row["level"])
    low, high = (
        [row["mean"] if row[end] is None else row[end] for row in rows] for end in ("low", "high")
    )
    return Series(name, [row["level"] for row in rows], [row["mean"] for row in rows], (low, high))
