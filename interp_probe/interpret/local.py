"""The interpreter that needs no LLM: rules describe, and a sentence-embedding model judges."""

import re
from collections.abc import Sequence
from functools import cached_property
from statistics import NormalDist

import numpy as np

from interp_probe.interpret import rules
from interp_probe.interpret.evidence import Evidence
from interp_probe.interpret.interpreter import Case, Judgement, Signal
from interp_probe.interpret.patterns import Pattern
from interp_probe.interpret.score import Description, Question
from interp_probe.workbench import Workbench

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
EMBEDDER_HOOK = "blocks.5.hook_resid_post"
EMBEDDER_TOKENS = 256
# The cosine from which words are taken to bear on a task. One phrase that nearly gives the label
# away has more to prove than the scattered words of a latent.
RELATED = 0.2
RELATED_CUE = 0.3
# These resemble any description, since it is full of them too.
LINKING_WORDS = re.compile(r"((an?|the|is|are|was|were|be|it|this|that|of|to|in|on|and)\b\W*)+")
# A task that is about the form of its texts says so in words like these.
ABOUT_FORM = re.compile(
    r"punctuat|capital|(upper|lower).?case|formatt|white.?space|(exclamation|question) mark"
    r"|full stop|\bis a question|source code|markup",
    re.IGNORECASE,
)


def embedder(device: str, max_tokens: int = EMBEDDER_TOKENS, dtype: str = "auto") -> Workbench:
    return Workbench(EMBEDDER, EMBEDDER_HOOK, None, device, dtype, min(max_tokens, EMBEDDER_TOKENS))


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
        return [self._judge(signals, task) for signals, task, _ in cases]

    def _judge(self, signals: Sequence[Signal], task: str | None) -> list[Judgement]:
        phrases = list(dict.fromkeys(phrase for signal in signals for phrase in _phrases(signal)))
        likeness = dict.fromkeys(phrases, 0.0)
        if task and phrases:
            vectors = self._embedder.dense([task, *phrases], "mean")
            vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9
            for phrase, cosine in zip(phrases, (vectors[1:] @ vectors[0]).tolist(), strict=True):
                if not LINKING_WORDS.fullmatch(phrase):
                    likeness[phrase] = max(cosine, 0.5 if _named_in(task, phrase) else 0)
        return [_judge(signal, task, likeness) for signal in signals]

    @cached_property
    def _embedder(self) -> Workbench:
        return embedder(self.device)


def _phrases(signal: Signal) -> dict[str, float]:
    """The words that a signal responds to, each with its share of the response."""
    if signal.rule is None:
        return {signal.description: 1.0} if signal.description else {}
    pairs = zip(signal.rule.patterns, signal.rule.shares, strict=True)
    return {pattern.value: share for pattern, share in pairs if _has_meaning(pattern)}


def _has_meaning(pattern: Pattern) -> bool:
    return not pattern.is_formatting and pattern.kind != "ending"


def _named_in(task: str, phrase: str) -> bool:
    """Whether the description uses the phrase itself, and not merely as a small linking word."""
    whole = re.search(rf"(?<!\w){re.escape(phrase)}(?!\w)", task, re.IGNORECASE)
    return bool(whole) and (len(phrase) > 3 or phrase in ("why", "how", "who"))


def _judge(signal: Signal, task: str | None, likeness: dict[str, float]) -> Judgement:
    # How far apart the classes lie, from 0 to 1. AUC itself hides the gap from 0.95 to 0.99.
    strength = abs(NormalDist().inv_cdf(min(max(signal.auc, 0.001), 0.999))) / 3.1
    phrases = _phrases(signal)
    if signal.rule and signal.rule.formatting_share > 0.5:
        if task and ABOUT_FORM.search(task):
            return Judgement(0.2 + 0.4 * strength, False, "Formatting, which the task is about.")
        return Judgement(0.1 * strength, True, "Responds to formatting or position, not meaning.")
    if not task or not phrases:
        why = "No description of the task" if phrases else "It has no words"
        return Judgement(0.1 + 0.4 * strength, False, f"{why} to compare; ranked by training AUC.")
    nearest = max(phrases, key=likeness.__getitem__)
    mean = float(np.average([likeness[p] for p in phrases], weights=list(phrases.values())))
    related = likeness[nearest] >= (RELATED_CUE if signal.is_cue else RELATED)
    reason = "Close to the task" if related else "Nothing close to the task; the nearest is"
    return Judgement(
        float(np.clip(0.35 * mean + 0.65 * strength * (1 if related else 0.3), 0, 1)),
        not related and not signal.unreliable,
        f'{reason}{":" * related} "{nearest[:40]}" (similarity {likeness[nearest]:.2f}).',
    )
