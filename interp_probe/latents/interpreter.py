"""The three jobs of an interpreter, whether it is local or an LLM."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from interp_probe.latents.evidence import Evidence
from interp_probe.latents.rules import Rule
from interp_probe.latents.score import Description, Question
from interp_probe.llm.messages import quoted
from interp_probe.results.latents import Verdict
from interp_probe.results.pruning import Judged


@dataclass(frozen=True)
class Signal:
    """Something that predicts the label, put up for judgement: a latent, or a surface cue."""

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
