"""What a probe predicts: one of two classes, one of many, or a number.

A target owns all that differs between them. Scores are log-odds [rows] for two classes, logits
[rows, classes] for many, and the predictions [rows] for a number.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy.special import expit, logit, softmax

from interp_probe.results.base import TargetKind
from interp_probe.support import stats

NUMBER_STRATA = 5


class Contrast(NamedTuple):
    """A two-way division of the rows, for whatever compares one side with the other."""

    name: str
    rest: str
    y: np.ndarray  # 1 inside


@dataclass(frozen=True)
class Multiclass:
    """`y` holds each row's place among the `classes`."""

    kind: ClassVar[TargetKind] = "multiclass"
    chance: ClassVar[float] = 0.5

    classes: tuple[str, ...]

    def spell(self, y: Iterable[Any]) -> list[str]:
        return [self.classes[code] for code in y]

    def strata(self, y: np.ndarray) -> np.ndarray:
        return y

    def members(self, y: np.ndarray) -> np.ndarray:
        """[rows, contrasts]: each class against the rest."""
        return np.asarray(y[:, None] == np.arange(len(self.classes)))

    def contrasts(self, y: np.ndarray) -> list[Contrast]:
        sides = zip(self.classes, self.members(y).T, strict=True)
        return [Contrast(name, "other", inside * 1) for name, inside in sides]

    def ranking_weights(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """[rows, contrasts], whose product with a latent is the difference of its means."""
        inside = self.members(y) * weights[:, None]
        outside = weights[:, None] - inside
        return np.asarray(_shares(inside) - _shares(outside))

    def offset(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The prior correction that scores rows as if the classes were equally common."""
        return np.asarray(-np.log(np.bincount(y, weights) / weights.sum()))

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        """[rows, classes]"""
        return np.asarray(softmax(scores, axis=-1))

    def predictions(self, scores: np.ndarray) -> np.ndarray:
        return np.asarray(scores.argmax(axis=-1))

    def loss(self, y: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> float:
        """The class-balanced Brier score."""
        squares = np.square(self.probabilities(scores) - np.eye(len(self.classes))[y]).sum(axis=1)
        return float(np.average(squares / 2, weights=weights / np.bincount(y, weights)[y]))

    def contributions(self, y: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Each row's part in the metric: its DeLong placement, for each class against the rest."""
        odds = scores - np.logaddexp.reduce(scores, axis=1, keepdims=True)
        sides = zip(self.members(y).T, odds.T, strict=True)
        unknown = np.full(len(y), np.nan)
        return np.column_stack(
            [stats.placements(own, s, weights) if np.ptp(own * 1) else unknown for own, s in sides]
        )

    def out_of_fold(
        self,
        y: np.ndarray,
        held: Sequence[np.ndarray],
        scores: Sequence[np.ndarray],
        weights: np.ndarray,
    ) -> np.ndarray:
        """Contributions, each within its own fold, since the folds' scores differ in scale."""
        table = np.full((len(y), *scores[0].shape[1:]), np.nan)
        for rows, own in zip(held, scores, strict=True):
            table[rows] = self.contributions(y[rows], own, weights[rows])
        return table

    def estimate(
        self, y: np.ndarray, contributions: np.ndarray, groups: np.ndarray, weights: np.ndarray
    ) -> stats.Estimate:
        """The mean AUC of the classes; or, from a difference of contributions, its difference."""
        return stats.delong(y, self.members(y), contributions.reshape(len(y), -1), groups, weights)


@dataclass(frozen=True)
class Binary(Multiclass):
    """The negative class, then the positive."""

    kind: ClassVar[TargetKind] = "binary"

    classes: tuple[str, ...] = ("0", "1")
    pooled: bool = False  # the negative class is made of several

    def members(self, y: np.ndarray) -> np.ndarray:
        return np.asarray(y[:, None] == 1)

    def contrasts(self, y: np.ndarray) -> list[Contrast]:
        return [Contrast(self.classes[1], self.classes[0], y)]

    def offset(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.array([-logit(np.average(y, weights=weights))])

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        positive = expit(scores)
        return np.column_stack([1 - positive, positive])

    def predictions(self, scores: np.ndarray) -> np.ndarray:
        return (scores > 0) * 1

    def contributions(self, y: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return stats.placements(y, scores, weights)


@dataclass(frozen=True)
class Number:
    kind: ClassVar[TargetKind] = "number"
    chance: ClassVar[float] = 0
    classes: ClassVar[tuple[str, ...]] = ()

    def spell(self, y: Iterable[Any]) -> list[str]:
        return [f"{value:.10g}" for value in y]

    def strata(self, y: np.ndarray) -> np.ndarray:
        """Quantiles, each with enough rows to reach every fold."""
        count = int(np.clip(len(y) // 10, 1, NUMBER_STRATA))
        return np.asarray(np.argsort(np.argsort(y, kind="stable")) * count // len(y))

    def contrasts(self, y: np.ndarray) -> list[Contrast]:
        """The rows above the median, against the rest."""
        cut = min(np.median(y), y[y < y.max()].max(initial=y.min()))
        return [Contrast(f"over {cut:.4g}", f"{cut:.4g} or less", (y > cut) * 1)]

    def ranking_weights(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """[rows, 1], whose product with a latent is its covariance with the number."""
        return np.asarray(_shares(weights) * (y - np.average(y, weights=weights)))[:, None]

    def offset(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.zeros(1)

    def predictions(self, scores: np.ndarray) -> np.ndarray:
        return scores

    def loss(self, y: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> float:
        return float(np.average(np.square(scores - y), weights=weights))

    def contributions(self, y: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Each row's part in R², which is their mean."""
        spread = weights * np.square(y - np.average(y, weights=weights))
        return np.asarray((spread - weights * np.square(y - scores)) / spread.mean())

    def out_of_fold(
        self,
        y: np.ndarray,
        held: Sequence[np.ndarray],
        scores: Sequence[np.ndarray],
        weights: np.ndarray,
    ) -> np.ndarray:
        in_order = np.concatenate(scores)[np.argsort(np.concatenate(held))]
        return self.contributions(y, in_order, weights)

    def estimate(
        self, y: np.ndarray, contributions: np.ndarray, groups: np.ndarray, weights: np.ndarray
    ) -> stats.Estimate:
        """R², or a difference in it. Its error is by the delta method."""
        value = float(contributions.mean())
        spread = weights * np.square(y - np.average(y, weights=weights))
        influence = contributions - value * spread / spread.mean()
        return replace(stats.mean(influence), value=value).clustered(influence, groups)


Target = Binary | Multiclass | Number


def of_classes(classes: Sequence[str]) -> Multiclass:
    return (Binary if len(classes) == 2 else Multiclass)(tuple(classes))


def decide(target: Target, scores: np.ndarray, threshold: float) -> np.ndarray:
    """Predictions. Of two classes, the positive needs a probability above the threshold."""
    if isinstance(target, Binary):
        return np.asarray(expit(scores) > threshold) * 1
    return target.predictions(scores)


def _shares(weights: np.ndarray) -> np.ndarray:
    return np.asarray(weights / np.maximum(weights.sum(axis=0), 1e-300))
