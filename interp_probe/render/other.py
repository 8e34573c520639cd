"""The short reports."""

from interp_probe.render.blocks import Block, Cell, Heading, Marked, Table, Text
from interp_probe.render.common import opening, usage
from interp_probe.runs.records import Record


def tasks(record: Record) -> list[Block]:
    rows: list[list[Cell]] = []
    for task in record["tasks"]:
        about: list[Cell] = [f'"{task["positive"]}": {task["description"]}']
        if task["shift"]:
            about.append(
                Text(f"Shifted set ({task['shifted_rows']} rows): {task['shift']}", "note")
            )
        rows.append([task["name"], task["rows"], about])
    return [
        Heading(f"{len(rows)} tasks", 1),
        Table(["Task", "Rows", "Positive class, and what it means"], rows),
    ]


def predict(record: Record) -> list[Block]:
    scores, texts = record["scores"], record["first_texts"]
    count = (
        f"{sum(score > 0.5 for score in scores):,} of {len(scores):,} texts score above 0.5, as "
        f'"{record["task"]["positive"]}".'
    )
    rows: list[list[Cell]] = [[i, scores[i], Marked(text)] for i, text in enumerate(texts)]
    return [
        *opening("Predictions", record),
        Text(count, "verdict"),
        Table(["Row", "Score", "Text"], rows, sortable=True),
        Text("scores.csv has every row.", "note"),
    ]


def train(record: Record) -> list[Block]:
    held = record["held_out"]
    rows: list[list[Cell]] = [
        ["Variance explained", held["variance_explained"]],
        ["Active latents a token (L0)", held["l0"]],
        ["Share of latents that never fired", held["dead"]],
    ]
    return [
        Heading(
            f"An SAE of {record['width']:,} latents for {record['model']} at {record['hook']}", 1
        ),
        Text(
            f"Trained on {record['trained_on']['tokens']:,} tokens. Use it with --sae "
            f"{record['sae']}",
            "verdict",
        ),
        Table([f"On {held['tokens']:,} held-out tokens", ""], rows),
    ]


def cache(record: Record) -> list[Block]:
    blocks: list[Block] = [Heading(f"Cache: {record['folder']}", 1)]
    if record["freed_bytes"]:
        blocks.append(Text(f"Freed {record['freed_bytes'] / 1e6:,.1f} MB."))
    rows = [[entry["what"], f"{entry['bytes'] / 1e6:,.1f} MB"] for entry in record["entries"]]
    return [*blocks, Table(["Holds", "Size"], rows) if rows else Text("It is empty.")]


def estimate(record: Record) -> list[Block]:
    llm = record["llm"]
    return [
        Heading("Dry run: nothing was sent", 1),
        Text(f"A real run would make about {usage(llm)}.", "verdict"),
        Text(f"Replies in the cache already: {llm['cached']}.", "note"),
        Text("How long a model thinks is a guess.", "note"),
    ]
