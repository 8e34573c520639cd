"""The three jobs of an interpreter, whether it is local or an LLM."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from statistics import NormalDist
from typing import NamedTuple, Protocol

from interp_probe.latents.evidence import Evidence
from interp_probe.latents.patterns import AFFIXES
from interp_probe.latents.rules import Rule
from interp_probe.latents.score import Description, Question
from interp_probe.llm.messages import quoted
from interp_probe.results.latents import Verdict
from interp_probe.results.pruning import Judged


@dataclass(frozen=True)
class Signal:
    """Something that predicts the label, put up for judgement: a latent, cue or concept."""

    key: str
    description: str | None
    rule: Rule | None = None  # the words and formatting that it responds to
    examples: list[str] = field(default_factory=list)
    score: float | None = None
    unreliable: bool = False
    auc: float = 0.5  # on the training rows; under a half if it points to the negative class
    is_cue: bool = False
    contrast: str | None = None  # the class that `auc` is for, if there are many
    rates: tuple[float, float] | None = None  # of firing: outside that class, and in it
    shifted_rate: float | None = None

    @property
    def strength(self) -> float:
        """How far apart the classes lie, from 0 to 1. AUC hides the gap from 0.95 to 0.99."""
        return abs(NormalDist().inv_cdf(min(max(self.auc, 0.001), 0.999))) / 3.1

    @property
    def phrases(self) -> dict[str, float]:
        """The words and marks that it responds to, each with its share of the response."""
        if self.rule is None:
            return {self.description: 1.0} if self.description else {}
        rule = self.rule
        return {
            words[0] if pattern.kind in AFFIXES else pattern.value: share
            for pattern, share, words in zip_longest(rule.patterns, rule.shares, rule.words)
            if pattern.kind not in ("shape", "first")
        }

    @property
    def favours(self) -> str | None:
        if self.auc == 0.5:
            return None
        if self.contrast is None:
            return "yes" if self.auc > 0.5 else "no"
        return ("" if self.auc > 0.5 else "any class but ") + quoted(self.contrast)


@dataclass(frozen=True)
class Judgement:
    relevance: float  # 0 to 1
    spurious: bool
    reason: str
    known: bool = True  # False where the evidence is too thin for a verdict
    survives: bool | None = None  # whether it will mean the same after the shift, if anyone said
    tentative: bool = False  # a verdict of spurious that validation may overturn

    @property
    def verdict(self) -> Verdict:
        return "spurious" if self.spurious else "fitting" if self.known else "unknown"

    @property
    def info(self) -> Judged:
        return Judged(
            relevance=self.relevance,
            spurious=self.spurious,
            verdict=self.verdict,
            reason=self.reason,
            survives=self.survives,
        )


class Case(NamedTuple):
    signals: Sequence[Signal]
    task: str | None  # what holds for the positive class
    shift: str | None = None  # how new data will differ
    shifted: Sequence[str] = ()  # a sample of it, with no labels


class Ranker(Protocol):
    name: str

    def judge(self, cases: Sequence[Case]) -> list[list[Judgement]]:
        """For each case, a judgement of each of its signals."""


class Interpreter(Ranker, Protocol):
    def describe(
        self, latents: Sequence[Evidence], promoted: Sequence[list[str]]
    ) -> list[Description]: ...

    def answer(self, questions: Sequence[Question]) -> list[list[bool] | None]:
        """For each question, a yes or no for each of its examples; None if the call failed."""
