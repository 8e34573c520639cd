"""The interpreter that asks an LLM."""

import random
from collections.abc import Sequence
from functools import partial
from typing import Any

from pydantic import create_model

from interp_probe.interpret import rules
from interp_probe.interpret.evidence import Evidence, look_alikes
from interp_probe.interpret.examples import Example, spread
from interp_probe.interpret.interpreter import Case, Judgement
from interp_probe.interpret.score import Description, Question
from interp_probe.llm import prompts
from interp_probe.llm.client import Client
from interp_probe.llm.messages import Answer, LLMError, Request

TOP_EXAMPLES = 8
OTHER_EXAMPLES = 16
SILENT_EXAMPLES = 6
MOST_DESCRIPTION_CHARACTERS = 600
SIGNALS_A_CALL = 72


class Described(Answer):
    description: str


class Matches(Answer):
    matches: list[int]


class Verdict(Answer):
    reason: str
    relevance: int
    spurious: bool


class LLMInterpreter:
    def __init__(self, client: Client):
        self.client = client
        self.name = client.name

    def describe(
        self, latents: Sequence[Evidence], promoted: Sequence[list[str]]
    ) -> list[Description]:
        requests = []
        for evidence, tokens in zip(latents, promoted, strict=True):
            examples = shown(evidence)
            near = look_alikes(examples[: SILENT_EXAMPLES // 2], evidence.silent)
            silent = dict.fromkeys(example.plain for example in near + evidence.silent)
            values = {
                "firing": with_strengths(examples, evidence.peak),
                "silent": list(silent)[:SILENT_EXAMPLES],
                "promoted": tokens,
            }
            requests.append(prompts.build("describe", Described, values, check=check_description))
        outcomes = self.client.ask(requests, "Describing latents")
        descriptions = []
        for evidence, outcome in zip(latents, outcomes, strict=True):
            if outcome.answer:
                descriptions.append(Description(outcome.answer.description.strip()))
            elif self.client.settings.dry_run:  # a stand-in, so that later calls can be sized
                descriptions.append(Description(f"{evidence.latent}: {rules.learn(evidence)}"))
            else:
                descriptions.append(Description(None, failure=outcome.failure))
        return descriptions

    def answer(self, questions: Sequence[Question]) -> list[list[bool] | None]:
        requests, orders = [], []
        for question in questions:
            examples = question.examples
            order = random.Random(examples[0].text).sample(range(len(examples)), len(examples))
            texts = [e.marked if question.kind == "fuzz" else e.plain for e in examples]
            values = {
                "description": question.description.text,
                "excerpts": [texts[i] for i in order],
            }
            check = partial(_check_numbers, len(order))
            requests.append(prompts.build(question.kind, Matches, values, check=check))
            orders.append(order)
        outcomes = self.client.ask(requests, "Scoring descriptions")
        return [
            [order.index(i) + 1 in o.answer.matches for i in range(len(order))]
            if o.answer
            else None
            for o, order in zip(outcomes, orders, strict=True)
        ]

    def judge(self, cases: Sequence[Case]) -> list[list[Judgement]]:
        parts = [
            (number, (signals[start : start + SIGNALS_A_CALL], task, shift))
            for number, (signals, task, shift) in enumerate(cases)
            for start in range(0, len(signals), SIGNALS_A_CALL)
        ]
        outcomes = self.client.ask([_ranking(case, None) for _, case in parts], "Ranking")
        judged: list[list[Judgement]] = [[] for _ in cases]
        for (number, case), outcome in zip(parts, outcomes, strict=True):
            if self.client.settings.dry_run and not outcome.answer:
                judged[number] += [Judgement(0, False, "Not asked.")] * len(case[0])
                continue
            if not outcome.answer:  # once more, saying what was wrong
                (outcome,) = self.client.ask([_ranking(case, outcome.failure)], "Ranking again")
            if not outcome.answer:
                raise LLMError(
                    f"{self.name} failed twice to give a ranking: {outcome.failure}. Its other "
                    "replies are kept. Run again with another model; `prune` takes one as --ranker."
                )
            judged[number] += [
                Judgement(v.relevance / 100, v.spurious, v.reason) for _, v in outcome.answer
            ]
        return judged


def _ranking(case: Case, complaint: str | None) -> Request[Any]:
    signals, task, shift = case
    # A field for each signal: a server that enforces the schema can neither omit nor invent one.
    fields: dict[str, Any] = {signal.key: Verdict for signal in signals}
    shape = create_model("Ranking", __base__=Answer, **fields)
    values = {"task": task, "shift": shift, "signals": signals, "complaint": complaint}
    room = 6000 + 150 * len(signals)
    return prompts.build("rank", shape, values, max_tokens=room, check=_check_relevance)


def shown(evidence: Evidence) -> list[Example]:
    """The strongest examples, then some of every strength: the top alone is too narrow."""
    top, rest = evidence.firing[:TOP_EXAMPLES], evidence.firing[TOP_EXAMPLES:]
    return top + [rest[i] for i in spread(len(rest), OTHER_EXAMPLES)]


def with_strengths(examples: Sequence[Example], peak: float) -> list[dict[str, Any]]:
    return [{"strength": round(10 * e.peak / peak), "text": e.marked} for e in examples]


def check_description(answer: Any) -> str | None:
    fine = 0 < len(answer.description.strip()) <= MOST_DESCRIPTION_CHARACTERS
    return None if fine else "gave an empty or rambling description"


def _check_numbers(count: int, answer: Matches) -> str | None:
    fine = all(1 <= number <= count for number in answer.matches)
    return None if fine else "named an excerpt that does not exist"


def _check_relevance(answer: Answer) -> str | None:
    fine = all(0 <= verdict.relevance <= 100 for _, verdict in answer)
    return None if fine else "gave a relevance outside 0 to 100"
