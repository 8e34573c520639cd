"""The interpreter that needs no LLM: rules describe, and a sentence encoder ranks."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from interp_probe.latents import rules
from interp_probe.latents.evidence import Evidence
from interp_probe.latents.interpreter import Case, Judgement, Signal
from interp_probe.latents.likeness import embedder, likeness
from interp_probe.latents.score import Description, Question
from interp_probe.model.extractor import Extractor

RELATED = 0.25  # the cosine from which a latent's words are taken to bear on a task


class LocalInterpreter:
    name = "local"

    def __init__(self, device: str = "auto"):
        self.device = device

    def describe(
        self, latents: Sequence[Evidence], promoted: Sequence[list[str]]
    ) -> list[Description]:
        return [Description(str(rule), rule) for rule in map(rules.learn, latents)]

    def answer(self, questions: Sequence[Question]) -> list[list[bool] | None]:
        answers: list[list[bool] | None] = []
        for question in questions:
            rule = question.description.rule
            assert rule is not None
            test = rule.fits_marks if question.kind == "fuzz" else rule.fires
            answers.append([test(example) for example in question.examples])
        return answers

    def judge(self, cases: Sequence[Case]) -> list[list[Judgement]]:
        return [self._judge(case.signals, case.task) for case in cases]

    def _judge(self, signals: Sequence[Signal], task: str | None) -> list[Judgement]:
        phrases = list(dict.fromkeys(phrase for signal in signals for phrase in signal.phrases))
        cosines = likeness(self.encoder, task, phrases) if task and phrases else []
        return [_judge(signal, dict(zip(phrases, cosines, strict=False))) for signal in signals]

    @cached_property
    def encoder(self) -> Extractor:
        return embedder(self.device)


def _judge(signal: Signal, cosines: dict[str, float]) -> Judgement:
    """Likeness to the description can vouch for a signal. Its lack is too little to condemn one."""
    strength, phrases = signal.strength, signal.phrases if cosines else {}
    mean = sum(cosines[p] * share for p, share in phrases.items()) / (sum(phrases.values()) or 1)
    nearest = max(phrases, key=cosines.__getitem__, default=None)
    if nearest and cosines[nearest] >= RELATED and mean >= RELATED / 2:
        reason = f'"{nearest[:40]}" is close to the task (similarity {cosines[nearest]:.2f}).'
        return Judgement(float(np.clip(0.35 * mean + 0.65 * strength, 0, 1)), False, reason)
    if signal.rule and signal.rule.formatting_share > 0.5:
        reason = "It responds to formatting or position, which may or may not be the task."
        return Judgement(0.1 * strength, False, reason, known=False)
    if not phrases:
        reason = "It has no words to compare." if cosines else "There is no --description."
        return Judgement(0.2 * strength, False, reason, known=False)
    reason = "None of its words is close to the task."
    return Judgement(max(0.35 * mean + 0.2 * strength, 0), False, reason, known=False)
