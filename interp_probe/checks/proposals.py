"""With --agent, an LLM proposes further cues and tests them, on the search half only."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import Field

from interp_probe.checks.data import excerpt
from interp_probe.checks.halves import EDIT_ROWS, Halves
from interp_probe.llm import agent, prompts
from interp_probe.llm.messages import Answer
from interp_probe.results.latents import ToolCall
from interp_probe.shortcuts import edits, mining
from interp_probe.shortcuts.cues import Cue, without
from interp_probe.shortcuts.mining import CueRates

SHOWN_ROWS = 40


class TestCue(Answer):
    """Count a word, phrase or mark in each class. If it tells them apart, run an edit test."""

    text: Annotated[str, Field(min_length=1, max_length=80)]
    kind: Literal["phrase", "start", "end"]


def propose(
    side: Halves, known: Sequence[Cue], least_gap: float
) -> tuple[list[CueRates], list[ToolCall]]:
    rows, data = side.search, side.data
    new: dict[Cue, CueRates] = {}

    def test(call: TestCue) -> dict[str, Any]:
        cue = Cue(call.kind, call.text)
        mined = mining.measure(cue, rows.examples, rows.y)
        rest = [without(text, [*known, *new]) for text in rows.examples]
        result: dict[str, Any] = {
            "in_class": round(mined.rates[1], 3),
            "in_others": round(mined.rates[0], 3),
        }
        if min(mined.gap, mining.measure(cue, rest, rows.y).gap) >= least_gap:
            new[cue] = mined
            edited = edits.make(cue, rows.examples, EDIT_ROWS, data.settings.seed)
            result["probe_leans_on_it"] = side.edit_test(edited)[1]
        return result | {"new": cue in new}

    shown = rows.first(SHOWN_ROWS)
    values = {
        "rounds": agent.ROUNDS,
        "task": side.description,
        "name": side.name,
        "known": [str(cue) for cue in known],
        "rows": [
            (bool(y), excerpt(0, "", text).text)
            for y, text in zip(shown.y, shown.examples, strict=True)
        ],
    }
    experiment = agent.Experiment(prompts.build("propose", None, values), {TestCue: test})
    agent.run(data.interpreters.need_llm("--agent").client, [experiment])
    return list(new.values()), experiment.transcript
