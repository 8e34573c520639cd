"""Cards for latents, and the reports of `explain` and `survey`."""

import json
from collections import Counter
from collections.abc import Sequence

from interp_probe.render.blocks import Bars, Block, Cell, Heading, Table, Text
from interp_probe.render.common import description, effect, excerpt, opening, voice
from interp_probe.results.latents import (
    Card,
    EditTest,
    ExplainResult,
    Revision,
    SurveyResult,
    ToolCall,
)

SCORES = {
    "detection": "detection",
    "hard": "on look-alikes",
    "fuzzing": "fuzzing",
    "floor": "floor",
}
MOST_SIDES = 8
SCORES_NOTE = (
    "Scores are balanced accuracies on examples that the describer never saw, with 95% intervals. "
    "The floor is what another latent's description earns."
)


def explain(result: ExplainResult) -> list[Block]:
    blocks = opening("Latents", result.task)
    blocks.append(
        Text(f"Described and scored by {voice(result.interpreter)}. {SCORES_NOTE}", "note")
    )
    for latent in result.latents:
        blocks += card(latent, f"Latent {latent.id}")
    for dense in filter(None, [result.dense, *result.dense_others]):
        blocks += card(
            dense, "The dense probe's direction" + f' for "{dense.contrast}"' * bool(dense.contrast)
        )
        rows: list[list[Cell]] = [
            [repr(high.token), high.projection, repr(low.token), low.projection]
            for high, low in zip(dense.tokens.highest, dense.tokens.lowest, strict=True)
        ]
        blocks.append(Table(["Highest tokens", "Projection", "Lowest tokens", "Projection"], rows))
    return blocks


def survey(result: SurveyResult) -> list[Block]:
    latents = result.latents
    counts = ", ".join(
        f"{n} {verdict}" for verdict, n in Counter(row.verdict for row in latents).most_common()
    )
    rows: list[list[Cell]] = [
        [
            row.task,
            row.id,
            row.test_auc,
            [Text(row.verdict, "verdict"), description(row)],
            row.score,
        ]
        for row in latents
    ]
    blocks: list[Block] = [
        Heading("The best single latent of each task", 1),
        Text(f"Mean test AUC {result.mean_test_auc:.3f}: {counts}.", "verdict"),
        Table(
            ["Task", "Latent", "Test AUC", "Verdict and description", "Accuracy of description"],
            rows,
            sortable=True,
        ),
        Text(f"Described and judged by {voice(result.interpreter)}.", "note"),
    ]
    for row in latents:
        blocks += card(row, f"{row.task}: latent {row.id}", page_only=True)
    return blocks


def card(latent: Card, title: str, page_only: bool = False) -> list[Block]:
    said = description(latent)
    blocks: list[Block] = [Heading(title, 3, page_only), Text(said.text, said.tone, page_only)]
    if latent.dead:
        return blocks
    blocks += [Text(line, "note", page_only) for line in _facts(latent)]
    views = latent.views
    rows: list[list[Cell]] = [
        ["density", *(f"{view.density:.2%} of tokens" for view in views.values())],
        [f"0 to {latent.peak:.1f}", *(Bars(view.histogram) for view in views.values())],
    ]
    for quantile in ("top", "75%", "50%", "25%"):
        cells: list[Cell] = [
            [excerpt(e, latent.peak) for e in view.examples if e.quantile == quantile]
            for view in views.values()
        ]
        if any(cells):
            rows.append([quantile, *cells])
    blocks.append(Table(["", *(f"In the {name}" for name in views)], rows, page_only))
    if story := latent.agent:
        blocks += [Text(_revision(story), "note", page_only), transcript(story.transcript)]
    return blocks


def transcript(calls: Sequence[ToolCall]) -> Table:
    def cell(value: object) -> str:
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

    rows = [
        [call.tool, cell(call.arguments), cell(call.result)]
        if call.tool
        else ["failed", "", call.failure]
        for call in calls
    ]
    return Table(["The agent's call", "Arguments", "Result"], rows, page_only=True)


def _facts(latent: Card) -> list[str]:
    scores = [
        "{} {value:.2f} ({low:.2f}–{high:.2f})".format(label, **vars(latent.scores[name]))
        for name, label in SCORES.items()
        if name in latent.scores
    ]
    lines = [f"Scores: {', '.join(scores)}."] if scores else []
    if classes := latent.by_class:
        plain = latent.contrast is None
        sides = list(classes.items())[:MOST_SIDES]
        rates = [
            f"{own.fires:.0%} of " + (name if plain else f'"{name}"') + " rows"
            for name, own in sides
        ]
        against = "" if plain else f' for "{latent.contrast}" against the rest'
        lines.append(
            f"Fires in {_listed(rates, len(classes))} (training AUC "
            f"{latent.train_auc:.3f}{against})."
        )
    if latent.by_slice:
        most = sorted(latent.by_slice.items(), key=lambda pair: -pair[1].low)[:MOST_SIDES]
        rates = [
            f'{own.value:.0%} ({own.low:.0%} to {own.high:.0%}) of "{name}"' for name, own in most
        ]
        lines.append(f"By slice, it fires in {_listed(rates, len(latent.by_slice))}.")
    if latent.promoted:
        lines.append(f"Promotes: {' '.join(map(repr, latent.promoted))}")
    if test := latent.edit_test:
        lines.append(edit_test(test))
    if hosted := latent.neuronpedia:
        said = "; ".join(hosted.descriptions) or hosted.failure or "no description"
        lines.append(f"Neuronpedia (not scored): {said} {hosted.url}")
    return lines


def _listed(items: list[str], total: int) -> str:
    *first, last = items + [f"rows of {total - len(items)} others"] * (total > len(items))
    return f"{', '.join(first)} and {last}" if first else last


def edit_test(test: EditTest) -> str:
    effects = test.effects
    return (
        f"Edit test: {test.cue} moves the latent by {effect(effects['latent'])}, and the "
        f"unpruned probe's probability by {effect(effects['unpruned'])}."
    )


def _revision(story: Revision) -> str:
    before, after = story.validation.before, story.validation.after
    if before is None or after is None:
        return "The agent gave no revision that could be tested, so the first description stands."
    outcome = f'It replaced "{story.first}"' if story.kept else f'"{story.revision}" was not kept'
    return (
        f"The agent's revision scored {after:.2f} on validation examples, against {before:.2f}. "
        f"{outcome}."
    )
