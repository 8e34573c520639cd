"""How well a description predicts where its latent fires, on examples that it was not made from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from interp_probe.latents.evidence import Quiz
from interp_probe.latents.rules import Rule
from interp_probe.latents.windows import Window
from interp_probe.policies import DescriptionPolicy
from interp_probe.results.base import Score
from interp_probe.support import stats


@dataclass(frozen=True)
class Description:
    text: str | None
    rule: Rule | None = None  # what the text says, where the local interpreter wrote it
    failure: str | None = None


@dataclass(frozen=True)
class Question:
    """Detection: in which examples does it fire? Fuzzing: which are marked where it fires?"""

    kind: Literal["detect", "fuzz"]
    description: Description
    quiz: Quiz

    @property
    def examples(self) -> list[Window]:
        others = self.quiz.decoys if self.kind == "fuzz" else self.quiz.random + self.quiz.hard
        return self.quiz.firing + others

    def mark(self, said: Sequence[bool] | None) -> dict[str, Score]:
        """Balanced accuracies with 95% intervals. Empty if there was no answer."""
        if said is None:
            return {}
        firing, others = said[: len(self.quiz.firing)], said[len(self.quiz.firing) :]
        if self.kind == "fuzz":
            return {"fuzzing": _balanced(firing, others)}
        random, hard = others[: len(self.quiz.random)], others[len(self.quiz.random) :]
        return {"detection": _balanced(firing, random), "hard": _balanced(firing, hard)}


def is_reliable(scores: dict[str, Score], policy: DescriptionPolicy) -> bool:
    """Whether detection is good, and better than another latent's description manages."""
    if not {"detection", "floor"} <= scores.keys():
        return False
    return scores["detection"].value >= max(
        policy.reliable, scores["floor"].value + policy.above_floor
    )


def _balanced(firing: Sequence[bool], silent: Sequence[bool]) -> Score:
    accuracy = (sum(firing) / len(firing) + 1 - sum(silent) / len(silent)) / 2
    # A mean of two shares is as precise as one share of this many trials.
    low, high = stats.wilson(accuracy, 4 / (1 / len(firing) + 1 / len(silent)))
    return Score(value=accuracy, low=low, high=high)
