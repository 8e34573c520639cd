"""Cards for latents, and the reports of `explain` and `survey`."""

import json
from collections import Counter

from interp_probe.render.blocks import Bars, Block, Cell, Heading, Table, Text
from interp_probe.render.common import description, effect, excerpt, opening, voice
from interp_probe.runs.records import Record

SCORES = {
    "detection": "detection",
    "hard": "on look-alikes",
    "fuzzing": "fuzzing",
    "floor": "floor",
}
SCORES_NOTE = (
    "Scores are balanced accuracies on examples that the describer never saw, with 95% intervals. "
    "The floor is what another latent's description earns."
)


def explain(record: Record) -> list[Block]:
    blocks = opening("Latents", record)
    blocks.append(
        Text(f"Described and scored by {voice(record['interpreter'])}. {SCORES_NOTE}", "note")
    )
    for latent in record["latents"]:
        blocks += card(latent, f"Latent {latent['id']}")
    if dense := record["dense"]:
        blocks += card(dense, "The dense probe's direction")
        rows = [
            [repr(high["token"]), high["projection"], repr(low["token"]), low["projection"]]
            for high, low in zip(*dense["tokens"].values(), strict=True)
        ]
        blocks.append(Table(["Highest tokens", "Projection", "Lowest tokens", "Projection"], rows))
    return blocks


def survey(record: Record) -> list[Block]:
    latents = record["latents"]
    counts = ", ".join(
        f"{n} {verdict}" for verdict, n in Counter(row["verdict"] for row in latents).most_common()
    )
    rows: list[list[Cell]] = [
        [
            row["task"],
            row["id"],
            row["test_auc"],
            [Text(row["verdict"], "verdict"), description(row)],
            row["score"],
        ]
        for row in latents
    ]
    blocks: list[Block] = [
        Heading("The best single latent of each task", 1),
        Text(f"Mean test AUC {record['mean_test_auc']:.3f}: {counts}.", "verdict"),
        Table(
            ["Task", "Latent", "Test AUC", "Verdict and description", "Score"], rows, sortable=True
        ),
        Text(f"Described and judged by {voice(record['interpreter'])}.", "note"),
    ]
    for row in latents:
        blocks += card(row, f"{row['task']}: latent {row['id']}", page_only=True)
    return blocks


def card(latent: Record, title: str, page_only: bool = False) -> list[Block]:
    said = description(latent)
    blocks: list[Block] = [Heading(title, 3, page_only), Text(said.text, said.tone, page_only)]
    if latent["dead"]:
        return blocks
    blocks += [Text(line, "note", page_only) for line in _facts(latent)]
    views = latent["views"]
    rows: list[list[Cell]] = [
        ["density", *(f"{view['density']:.2%} of tokens" for view in views.values())],
        [f"0 to {latent['peak']:.1f}", *(Bars(view["histogram"]) for view in views.values())],
    ]
    for quantile in ("top", "75%", "50%", "25%"):
        cells: list[Cell] = [
            [excerpt(e, latent["peak"]) for e in view["examples"] if e["quantile"] == quantile]
            for view in views.values()
        ]
        if any(cells):
            rows.append([quantile, *cells])
    blocks.append(Table(["", *(f"In the {name}" for name in views)], rows, page_only))
    if story := latent.get("agent"):
        blocks += [Text(_revision(story), "note", page_only), transcript(story["transcript"])]
    return blocks


def transcript(entries: list[Record]) -> Table:
    def cell(value: object) -> str:
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

    rows = [
        ["failed", "", entry["failure"]]
        if "failure" in entry
        else [cell(value) for value in entry.values()]
        for entry in entries
    ]
    return Table(["The agent's call", "Arguments", "Result"], rows, page_only=True)


def _facts(latent: Record) -> list[str]:
    scores = [
        "{} {value:.2f} ({low:.2f}–{high:.2f})".format(label, **latent["scores"][name])
        for name, label in SCORES.items()
        if name in latent["scores"]
    ]
    lines = [f"Scores: {', '.join(scores)}."] if scores else []
    if classes := latent.get("by_class"):
        rates = " and ".join(
            f"{side['fires']:.0%} of {name} rows" for name, side in classes.items()
        )
        lines.append(f"Fires in {rates} (training AUC {latent['train_auc']:.3f}).")
    if latent.get("promoted"):
        lines.append(f"Promotes: {' '.join(map(repr, latent['promoted']))}")
    if test := latent.get("edit_test"):
        lines.append(edit_test(test))
    if hosted := latent.get("neuronpedia"):
        said = "; ".join(hosted["descriptions"]) or hosted["failure"] or "no description"
        lines.append(f"Neuronpedia (not scored): {said} {hosted['url']}")
    return lines


def edit_test(test: Record) -> str:
    effects = test["effects"]
    return (
        f"Edit test: {test['cue']} moves the latent by {effect(effects['latent'])}, and the "
        f"unpruned probe's probability by {effect(effects['unpruned'])}."
    )


def _revision(story: Record) -> str:
    before, after = story["validation"].values()
    if before is None or after is None:
        return "The agent gave no revision that could be tested, so the first description stands."
    outcome = (
        f'It replaced "{story["first"]}"'
        if story["kept"]
        else f'"{story["revision"]}" was not kept'
    )
    return (
        f"The agent's revision scored {after:.2f} on validation examples, against {before:.2f}. "
        f"{outcome}."
    )
