"""The interpreter that asks an LLM."""

import random
from collections.abc import Sequence
from functools import partial
from typing import Any

from interp_probe.latents import llm_ranking, rules
from interp_probe.latents.evidence import Evidence, look_alikes
from interp_probe.latents.interpreter import Case, Judgement
from interp_probe.latents.score import Description, Question
from interp_probe.latents.windows import Window, spread
from interp_probe.llm import prompts
from interp_probe.llm.client import Client
from interp_probe.llm.messages import Answer, Request

TOP_EXAMPLES = 8
OTHER_EXAMPLES = 16
SILENT_EXAMPLES = 6
MOST_DESCRIPTION_CHARACTERS = 600


class Described(Answer):
    description: str


class Matches(Answer):
    matches: list[int]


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
        parts = []
        for number, question in enumerate(questions):
            count = len(question.examples)
            order = random.Random(question.examples[0].text).sample(range(count), count)
            parts += [(number, part) for part in self.client.split(order, partial(_quiz, question))]
        requests = [_quiz(questions[number], part) for number, part in parts]
        outcomes = self.client.ask(requests, "Scoring descriptions")
        answers: list[list[bool] | None] = [[False] * len(q.examples) for q in questions]
        for (number, part), outcome in zip(parts, outcomes, strict=True):
            if outcome.answer and (said := answers[number]):
                for match in outcome.answer.matches:
                    said[part[match - 1]] = True
            else:
                answers[number] = None
        return answers

    def judge(self, cases: Sequence[Case]) -> list[list[Judgement]]:
        return llm_ranking.judge(self.client, cases)


def _quiz(question: Question, order: list[int]) -> Request[Matches]:
    texts = [e.marked if question.kind == "fuzz" else e.plain for e in question.examples]
    values = {"description": question.description.text, "excerpts": [texts[i] for i in order]}
    return prompts.build(question.kind, Matches, values, check=partial(_check_numbers, len(order)))


def shown(evidence: Evidence) -> list[Window]:
    """The strongest examples, then some of every strength: the top alone is too narrow."""
    top, rest = evidence.firing[:TOP_EXAMPLES], evidence.firing[TOP_EXAMPLES:]
    return top + [rest[i] for i in spread(len(rest), OTHER_EXAMPLES)]


def with_strengths(examples: Sequence[Window], peak: float) -> list[dict[str, Any]]:
    return [{"strength": round(10 * e.peak / peak), "text": e.marked} for e in examples]


def check_description(answer: Any) -> str | None:
    fine = 0 < len(answer.description.strip()) <= MOST_DESCRIPTION_CHARACTERS
    return None if fine else "gave an empty or rambling description"


def _check_numbers(count: int, answer: Matches) -> str | None:
    fine = all(1 <= number <= count for number in answer.matches)
    return None if fine else "named an excerpt that does not exist"
