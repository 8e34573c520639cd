"""The report of `sweep`."""

from interp_probe.errors import counted
from interp_probe.render.blocks import Block, Cell, Figure, Heading, Series, Style, Table, Text
from interp_probe.results.probes import Band, SweepResult

LEVELS = {
    "scarcity": "Training rows",
    "imbalance": "Share of positives",
    "noise": "Share of labels flipped",
}
LABELS = {
    "quiver_without_sae": "Chosen without SAE probes",
    "quiver_with_sae": "Chosen with SAE probes",
    "best_sae": "Best SAE probe",
    "logistic": "Logistic",
}


def sweep(result: SweepResult) -> list[Block]:
    regime, cells = result.regime, result.cells
    blocks: list[Block] = [
        Heading(f"Sweep of {counted(len(result.tasks), 'task', 'tasks')}: {regime}", 1)
    ]
    if result.gain:
        blocks.append(Text(_sweep_verdict(result), "verdict"))
    blocks += _by_level(result) if regime in LEVELS else _one_level(result)
    if result.failed:
        failed: list[list[Cell]] = [[row.task, row.level, row.error] for row in result.failed]
        blocks += [Heading("Failed cells"), Table(["Task", "Level", "Error"], failed)]
    blocks.append(
        Text(
            f"The sweep has {cells.total:,} cells, each one task at one level, and "
            f"{cells.resumed:,} "
            "came from earlier runs. results.csv has every result.",
            "note",
        )
    )
    return blocks


def _sweep_verdict(result: SweepResult) -> str:
    gains = result.gain
    mean = sum(row.mean for row in gains) / len(gains)
    choosing = result.compared[0] == "quiver_without_sae"
    change = (
        "Letting validation choose SAE probes too"
        if choosing
        else "Using an SAE probe in place of logistic regression"
    )
    text = f"{change} changes the mean test AUC by {mean:+.4f}"
    if len(gains) == 1 and gains[0].low is not None:
        text += " (95% interval {low:+.4f} to {high:+.4f})".format(**vars(gains[0]))
    if result.sae_picks is None:
        return f"{text}."
    return f"{text}. An SAE probe was chosen in {result.sae_picks} of {result.cells.total} cases."


def _one_level(result: SweepResult) -> list[Block]:
    rows: list[list[Cell]] = [
        [LABELS.get(row.method, row.method), row.mean, row.low, row.high] for row in result.summary
    ]
    blocks: list[Block] = [
        Heading("Mean over tasks"),
        Table(["Method", "Test AUC", "95% interval, low", "High"], rows, sortable=True),
    ]
    without, with_sae = result.by_task.values()
    if without and with_sae:
        x_label, y_label = (LABELS[name] for name in result.compared)
        by_task: list[list[Cell]] = [[task, auc, with_sae[task]] for task, auc in without.items()]
        points = Series("Tasks", list(without.values()), [with_sae[task] for task in without])
        blocks.append(Figure("tasks", x_label, y_label, [points], "scatter"))
        blocks += [
            Heading("By task", page_only=len(by_task) > 12),
            Table(["Task", x_label, y_label], by_task, len(by_task) > 12, sortable=True),
        ]
    return blocks


def _by_level(result: SweepResult) -> list[Block]:
    summary, x_label = result.summary, LEVELS[result.regime]
    methods = list(dict.fromkeys(row.method for row in summary))
    shown = [name for name in LABELS if name in methods] or methods
    means = {(row.level, row.method): row.mean for row in summary}
    levels = sorted({row.level or 0 for row in summary})
    tasks = {row.level: row.tasks for row in summary}  # small tasks miss the larger sizes
    rows: list[list[Cell]] = [
        [f"{level:g}", tasks[level], *(means.get((level, name)) for name in shown)]
        for level in levels
    ]
    series = [
        _series(LABELS.get(name, name), [row for row in summary if row.method == name])
        for name in shown
    ]
    style: Style = "log" if result.regime == "scarcity" else "lines"
    blocks: list[Block] = [
        Heading("Mean test AUC"),
        Table([x_label, "Tasks", *(LABELS.get(name, name) for name in shown)], rows),
    ]
    if series:
        blocks.append(Figure("auc", x_label, "Mean test AUC", series, style))
    if result.gain:
        gain = [_series("Gain", result.gain)]
        blocks.append(Figure("gain", x_label, "Gain in AUC from SAEs", gain, style, {"No gain": 0}))
    return blocks


def _series(name: str, rows: list[Band]) -> Series:
    rows = sorted(rows, key=lambda row: row.level or 0)
    low = [row.mean if row.low is None else row.low for row in rows]
    high = [row.mean if row.high is None else row.high for row in rows]
    return Series(name, [row.level for row in rows], [row.mean for row in rows], (low, high))
