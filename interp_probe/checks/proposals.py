"""With --agent, an LLM proposes further cues and tests them, on the search half only."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import Field

from interp_probe.checks.base import excerpt
from interp_probe.checks.contrast import EDIT_ROWS, Contrast
from interp_probe.llm import agent, prompts
from interp_probe.llm.messages import Answer
from interp_probe.shortcuts import edits, mining
from interp_probe.shortcuts.cues import Cue, without
from interp_probe.shortcuts.mining import CueRates

SHOWN_ROWS = 40


class TestCue(Answer):
    """Count a word, phrase or mark in each class. If it tells them apart, run an edit test."""

    text: Annotated[str, Field(min_length=1, max_length=80)]
    kind: Literal["phrase", "start", "end"]


def propose(side: Contrast, known: Sequence[Cue], least_gap: float) -> list[CueRates]:
    rows, audit = side.search, side.audit
    new: dict[Cue, CueRates] = {}

    def test(call: TestCue) -> dict[str, Any]:
        cue = Cue(call.kind, call.text)
        mined = mining.measure(cue, rows.texts, rows.y)
        rest = [without(text, [*known, *new]) for text in rows.texts]
        result: dict[str, Any] = {
            "in_class": round(mined.rates[1], 3),
            "in_others": round(mined.rates[0], 3),
        }
        if min(mined.gap, mining.measure(cue, rest, rows.y).gap) >= least_gap:
            new[cue] = mined
            edited = edits.make(cue, rows.texts, EDIT_ROWS, audit.settings.seed)
            result["probe_leans_on_it"] = side.edit_test(edited)["dense_leans"]
        return result | {"new": cue in new}

    shown = rows.first(SHOWN_ROWS)
    values = {
        "rounds": agent.ROUNDS,
        "task": side.description,
        "name": side.name,
        "known": [str(cue) for cue in known],
        "rows": [
            (bool(y), excerpt(text)["text"]) for y, text in zip(shown.y, shown.texts, strict=True)
        ],
    }
    experiment = agent.Experiment(prompts.build("propose", None, values), {TestCue: test})
    agent.run(audit.explainer.interpreters.need_llm("--agent").client, [experiment])
    audit.extras.setdefault("agent", []).extend(experiment.transcript)
    return list(new.values())
