"""The short reports."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from interp_probe.render.blocks import Block, Cell, Heading, Marked, Table, Text
from interp_probe.render.common import opening, usage, windows
from interp_probe.render.slices import slices
from interp_probe.results.base import Result
from interp_probe.results.other import CacheResult, TasksResult, TrainResult
from interp_probe.results.probes import PredictResult

SHOWN_ROWS = 20


def tasks(result: TasksResult) -> list[Block]:
    rows: list[list[Cell]] = []
    for task in result.tasks:
        about: list[Cell] = [f'"{task.positive}": {task.description}']
        if task.shift:
            about.append(Text(f"Shifted set ({task.shifted_rows} rows): {task.shift}", "note"))
        rows.append([task.name, task.rows, about])
    return [
        Heading(f"{len(rows)} tasks", 1),
        Table(["Task", "Rows", "Positive class, and what it means"], rows),
    ]


def predict(result: PredictResult) -> list[Block]:
    task, total = result.task, len(result.scores)
    scores: list[Any] = result.scores
    texts = result.first_texts or [""] * min(total, SHOWN_ROWS)
    figures: dict[str, Sequence[Cell]]
    if task.target == "number":
        count = f"The {total:,} predictions run from {min(scores):.4g} to {max(scores):.4g}."
        figures = {"Predicted": scores}
    elif task.target == "multiclass":
        tally = ", ".join(
            f'{n:,} "{own}"' for own, n in Counter(result.predictions).most_common(12)
        )
        count = f"Of {total:,} rows, the probe predicts {tally}."
        figures = {"Predicted": result.predictions, "Its probability": list(map(max, scores))}
    else:
        above = sum(score > result.threshold for score in scores)
        count = (
            f'{above:,} of {total:,} rows are flagged as "{task.positive}". A row is flagged '
            f"if its probability is above {result.threshold:.4g}."
        )
        figures = {"Probability": scores}
    shown = {own.row: Marked(own.text, own.marks) for own in result.highlights}
    flagged_only = bool(shown) and task.target == "binary" and total > SHOWN_ROWS
    if not flagged_only:
        shown = {row: Marked(text) for row, text in enumerate(texts)} | shown
    rows: list[list[Cell]] = [
        [i, *(own[i] for own in figures.values()), text] for i, text in shown.items()
    ]
    notes = [
        "Flagged rows are shown, highest first." * flagged_only,
        "The highlighted tokens count most towards the prediction." * bool(result.highlights),
        "scores.csv has every row, with the input's other columns.",
    ]
    return [
        *opening("Predictions of the probe for", [count], task, result.columns),
        Table(
            ["Row", *figures, "Text" if result.first_texts else ""],
            rows,
            sortable=True,
            terminal_rows=SHOWN_ROWS,
            clipped=len(figures) + 1,
        ),
        Text(" ".join(filter(None, notes)), "note"),
        *windows(result.window, result.windowed, "rows"),
        *slices(result.slices, result.columns.slice if result.columns else None),
    ]


def train(result: TrainResult) -> list[Block]:
    held = result.held_out
    rows: list[list[Cell]] = [
        ["Variance explained", held.variance_explained],
        ["Active latents per token (L0)", held.l0],
        ["Share of latents that never fired", held.dead],
    ]
    return [
        Heading(f"An SAE of {result.width:,} latents for {result.model} at {result.hook}", 1),
        Text(
            f"It explains {held.variance_explained:.0%} of the variance on held-out text, after "
            f"training on {result.trained_on.tokens:,} tokens. Use it with --sae {result.sae}",
            "verdict",
        ),
        Table([f"On {held.tokens:,} held-out tokens", ""], rows),
    ]


def cache(result: CacheResult) -> list[Block]:
    blocks: list[Block] = [Heading(f"Cache: {result.folder}", 1)]
    if result.freed_bytes:
        blocks.append(Text(f"Freed {result.freed_bytes / 1e6:,.1f} MB."))
    rows = [[entry.what, f"{entry.bytes / 1e6:,.1f} MB"] for entry in result.entries]
    return [*blocks, Table(["Holds", "Size"], rows) if rows else Text("It is empty.")]


def estimate(result: Result) -> list[Block]:
    llm = result.llm
    assert llm
    return [
        Heading("Dry run: nothing was sent", 1),
        Text(f"A real run would make about {usage(llm)}.", "verdict"),
        Text(f"The cache already holds {llm.cached} of the replies.", "note"),
        Text("The number of reasoning tokens is a guess, so the cost may differ.", "note"),
    ]
