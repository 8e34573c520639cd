"""An LLM's verdicts on signals: in one call where they fit, or in several put on one scale."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from interp_probe.data.example import as_lines
from interp_probe.latents.interpreter import Case, Judgement, Signal
from interp_probe.latents.windows import spread
from interp_probe.llm import prompts, tokens
from interp_probe.llm.client import Client
from interp_probe.llm.messages import Answer, LLMError, Request, check_ids

SIGNALS_A_CALL = 72
ANCHORS = 4  # signals that every call of a split ranking judges
VERDICT_TOKENS = 75
SHIFTED_TEXTS, SHIFTED_TOKENS = 8, 60
DESCRIPTION_TOKENS, EXAMPLE_TOKENS = 200, 100  # in a split ranking


class Verdict(Answer):
    id: str
    reason: str
    relevance: int
    spurious: bool


class Ranking(Answer):
    verdicts: list[Verdict]


class Forecast(Verdict):
    survives: bool


class Forecasts(Answer):
    verdicts: list[Forecast]


def judge(client: Client, cases: Sequence[Case]) -> list[list[Judgement]]:
    calls = [_requests(client, case) for case in cases]
    outcomes = iter(client.insist([request for own in calls for request in own], "Ranking"))
    judged = []
    for (signals, *_), own in zip(cases, calls, strict=True):
        rankings = []
        for _, outcome in zip(own, outcomes, strict=False):
            if outcome.answer:
                rankings.append({verdict.id: verdict for verdict in outcome.answer.verdicts})
            elif not client.settings.dry_run:
                raise LLMError(
                    f"{client.name} failed twice to give a ranking: {outcome.failure}. Its other "
                    "replies are kept. Run again with another model; `prune` takes one as --ranker."
                )
        merged = _merge(rankings) if rankings else {}
        judged.append([merged.get(s.key, Judgement(0, False, "Not asked.")) for s in signals])
    return judged


def _requests(client: Client, case: Case) -> list[Request[Any]]:
    signals, make = case.signals, partial(_request, case)
    if len(signals) <= SIGNALS_A_CALL and client.fits(make(signals)):
        return [make(signals)] if signals else []
    signals = [_brief(signal) for signal in signals]
    if len(signals) <= 2 * ANCHORS:
        return [make(signals)]
    anchors = spread(len(signals), ANCHORS)
    rest = [i for i in range(len(signals)) if i not in anchors]
    # Signals come strongest first, so they are dealt out in turn to make the calls alike.
    for count in range(-(-len(rest) // (SIGNALS_A_CALL - ANCHORS)), len(rest)):
        hands = [[signals[i] for i in sorted(anchors + rest[n::count])] for n in range(count)]
        if len(rest) <= count * ANCHORS or all(client.fits(make(hand)) for hand in hands):
            break
    return [make(hand) for hand in hands]


def _request(case: Case, signals: Sequence[Signal]) -> Request[Any]:
    rows = spread(len(case.shifted), SHIFTED_TEXTS)
    shifted = [tokens.clip(as_lines(case.shifted[i]), SHIFTED_TOKENS) for i in rows]
    return prompts.build(
        "rank",
        Forecasts if case.shift or shifted else Ranking,
        {"task": case.task, "shift": case.shift, "shifted": shifted, "signals": signals},
        answer_tokens=VERDICT_TOKENS * len(signals),
        max_tokens=6000 + 2 * VERDICT_TOKENS * len(signals),
        check=partial(_check, [signal.key for signal in signals]),
    )


def _brief(signal: Signal) -> Signal:
    description = signal.description and tokens.clip(signal.description, DESCRIPTION_TOKENS)
    examples = [tokens.clip(example, EXAMPLE_TOKENS) for example in signal.examples]
    return replace(signal, description=description, examples=examples)


def _merge(rankings: list[dict[str, Verdict]]) -> dict[str, Judgement]:
    """Common-item equating: each call's relevances move so that its anchors meet their means."""
    anchors = [key for key in rankings[0] if all(key in ranking for ranking in rankings)]
    marks = np.array([[ranking[key].relevance for key in anchors] for ranking in rankings])
    common = np.sort(marks.mean(axis=0))
    relevance: dict[str, float] = {}
    for ranking, own in zip(rankings, np.sort(marks), strict=True):
        levels = np.unique(own)
        shifts = [common[own == level].mean() - level for level in levels]
        for key, verdict in ranking.items():
            relevance[key] = verdict.relevance + float(np.interp(verdict.relevance, levels, shifts))
    relevance |= dict(zip(anchors, marks.mean(axis=0).tolist(), strict=True))
    low, high = min(0, *relevance.values()), max(100, *relevance.values())
    merged = {}
    for key, value in relevance.items():
        verdicts = [ranking[key] for ranking in rankings if key in ranking]
        spurious = 2 * sum(verdict.spurious for verdict in verdicts) > len(verdicts)
        reason = next(verdict.reason for verdict in verdicts if verdict.spurious == spurious)
        forecasts = [own.survives for own in verdicts if isinstance(own, Forecast)]
        survives = 2 * sum(forecasts) >= len(forecasts) if forecasts else None
        merged[key] = Judgement((value - low) / (high - low), spurious, reason, True, survives)
    return merged


def _check(keys: list[str], answer: Ranking) -> str | None:
    fine = all(0 <= verdict.relevance <= 100 for verdict in answer.verdicts)
    return check_ids(keys, answer.verdicts) or (
        None if fine else "gave a relevance outside 0 to 100"
    )
