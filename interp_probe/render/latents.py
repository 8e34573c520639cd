"""Cards for latents, and the reports of `explain` and `survey`."""

import json
from collections import Counter
from collections.abc import Sequence

from interp_probe.render.blocks import Bars, Block, Cell, Heading, Table, Text
from interp_probe.render.common import (
    LATENT,
    at_a_glance,
    description,
    effect,
    excerpt,
    opening,
    reliability,
    voice,
)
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
    "hard": "detection among look-alikes",
    "fuzzing": "fuzzing",
    "floor": "baseline",
}
QUANTILES = {"top": "Strongest", "75%": "Strong", "50%": "Median", "25%": "Weak"}
MOST_SIDES = 8
TERMINAL_CARDS, TERMINAL_ROWS = 1, 12
ACCURACY = "Accuracy of description"
SCORES_NOTE = (
    "A description is tested on examples that its writer never saw, by balanced accuracy with a "
    "95% interval. Detection asks which texts the latent fires on, and fuzzing asks which tokens. "
    "The baseline is the detection that another latent's description earns."
)


def explain(result: ExplainResult) -> list[Block]:
    directions = list(filter(None, [result.dense, *result.dense_others]))
    cards = [*result.latents, *directions]
    many = len(cards) > TERMINAL_CARDS
    blocks = opening("Latents", [_explained(result, cards)], result.task)
    if many:
        rows: list[list[Cell]] = [[own.id, at_a_glance(own), own.score] for own in cards]
        columns = ["Latent", "Description and strongest example", ACCURACY]
        blocks.append(Table(columns, rows, terminal_rows=TERMINAL_ROWS, clipped=1))
    note = f"{LATENT} Descriptions come from {voice(result.interpreter)}.{reliability(cards)}"
    blocks += [Text(note, "note"), Text(SCORES_NOTE, "note", many)]
    for latent in result.latents:
        blocks += card(latent, f"Latent {latent.id}", many)
    for number, dense in enumerate(directions):
        whose = f' for "{dense.contrast}"' * bool(dense.contrast)
        blocks += card(dense, f"The dense probe's direction{whose}", many)
        rows = [
            [repr(high.token), high.projection, repr(low.token), low.projection]
            for high, low in zip(dense.tokens.highest, dense.tokens.lowest, strict=True)
        ]
        columns = ["Highest tokens", "Projection", "Lowest tokens", "Projection"]
        blocks.append(Heading(f"Tokens along the dense probe's direction{whose}", 3, number > 0))
        blocks.append(Table(columns, rows, number > 0, terminal_rows=MOST_SIDES))
    return blocks


def _explained(result: ExplainResult, cards: Sequence[Card]) -> str:
    if not cards:
        return "No latent fires on these texts."
    first, reliable = cards[0], sum(not own.unreliable for own in cards)
    name = f"Latent {first.id}" if result.latents else "The dense probe's direction"
    said = f"{name}: {description(first).text}"
    if len(cards) == 1:
        return said
    return f"{reliable} of the {len(cards)} descriptions held up on new examples. {said}"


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
            [Text(row.verdict.capitalize(), "verdict"), description(row)],
            row.score,
        ]
        for row in latents
    ]
    blocks: list[Block] = [
        Heading("The best single latent of each task", 1),
        Text(
            f"A task's best latent has a mean test AUC of {result.mean_test_auc:.3f}. The verdicts "
            f"on whether it fits its task are: {counts}.",
            "verdict",
        ),
        Table(
            ["Task", "Latent", "Test AUC", "Verdict and description", ACCURACY],
            rows,
            sortable=True,
            terminal_rows=TERMINAL_ROWS,
            page_columns=[ACCURACY],
            clipped=3,
        ),
        Text(
            f"{LATENT} They were described and judged by {voice(result.interpreter)}."
            + reliability(latents),
            "note",
        ),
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
        ["Fires on", *(f"{view.density:.2%} of tokens" for view in views.values())],
        [f"Histogram, 0 to {latent.peak:.1f}", *(Bars(view.histogram) for view in views.values())],
    ]
    for quantile, strength in QUANTILES.items():
        cells: list[Cell] = [
            [excerpt(e, latent.peak) for e in view.examples if e.quantile == quantile]
            for view in views.values()
        ]
        if any(cells):
            rows.append([strength, *cells])
    blocks.append(Table(["", *(f"In the {name} texts" for name in views)], rows, page_only))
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
    lines = [f"{ACCURACY}: {', '.join(scores)}."] if scores else []
    if classes := latent.by_class:
        plain = latent.contrast is None
        sides = list(classes.items())[:MOST_SIDES]
        rates = [
            f"{own.fires:.0%} of " + (name if plain else f'"{name}"') + " rows"
            for name, own in sides
        ]
        against = "" if plain else f' for "{latent.contrast}" against the rest'
        lines.append(
            f"It fires in {_listed(rates, len(classes))} (training AUC "
            f"{latent.train_auc:.3f}{against})."
        )
    if latent.by_slice:
        most = sorted(latent.by_slice.items(), key=lambda pair: -pair[1].low)[:MOST_SIDES]
        rates = [
            f'{own.value:.0%} ({own.low:.0%} to {own.high:.0%}) of "{name}"' for name, own in most
        ]
        lines.append(f"By slice, it fires in {_listed(rates, len(latent.by_slice))}.")
    if latent.promoted:
        lines.append(f"It makes these next tokens likelier: {' '.join(map(repr, latent.promoted))}")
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
        f"Edit test: putting {test.cue} into a text changes the latent by "
        f"{effect(effects['latent'])}, and the "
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
