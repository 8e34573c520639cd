"""AUCs and intervals."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri, stdtrit

Z95 = 1.959964
FEW_ROWS = 10  # in a class: with fewer, an AUC says little
# Near an AUC of 1, a small sample often holds none of the rows that would be misplaced, and its
# variance is then far too low. Each class is given one more row that is off by a half.
UNSEEN_SQUARE = 0.25


@dataclass(frozen=True)
class Difference:
    value: float
    error: float  # standard error
    freedom: float = math.inf  # degrees of, for Student's t
    limit: float = 1  # the largest size that it could have

    @property
    def low(self) -> float:
        return max(self.value - self._half, -self.limit)

    @property
    def high(self) -> float:
        return min(self.value + self._half, self.limit)

    @property
    def _half(self) -> float:
        return float(stdtrit(self.freedom, 0.975)) * self.error

    def minus(self, other: "Difference") -> "Difference":
        """For independent estimates, with Welch and Satterthwaite's degrees of freedom."""
        error = math.hypot(self.error, other.error)
        spread = sum(part.error**4 / part.freedom for part in (self, other))
        return Difference(
            self.value - other.value, error, error**4 / spread if spread else math.inf
        )

    def to_record(self) -> dict[str, float]:
        return {"difference": self.value, "low": self.low, "high": self.high}


def auc(y: np.ndarray, scores: np.ndarray) -> float:
    return float(_share_below(scores[y == 1], scores[y == 0]).mean())


def placements(y: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """For each row, the share of the other class that it is correctly ordered against.

    The mean over either class is the AUC, and the spread gives its error (DeLong's method).
    """
    shares = np.empty(len(y))
    shares[y == 1] = _share_below(scores[y == 1], scores[y == 0])
    shares[y == 0] = 1 - _share_below(scores[y == 0], scores[y == 1])
    return shares


def difference(y: np.ndarray, per_row: np.ndarray) -> Difference:
    """The AUC that placements amount to, or the difference in AUC for a difference of them."""

    def mean(side: np.ndarray) -> Difference:
        freedom = max(len(side) - 1, 1)
        variance = (side.var() * len(side) + UNSEEN_SQUARE) / freedom
        return Difference(float(side.mean()), math.sqrt(variance / len(side)), freedom)

    positives, negatives = mean(per_row[y == 1]), mean(per_row[y == 0])
    return replace(positives.minus(negatives), value=positives.value)


def paired(y: np.ndarray, scores: np.ndarray, *references: np.ndarray) -> Difference:
    """How much higher one probe's AUC is than the mean of others', on the same rows."""
    if all(np.array_equal(scores, reference) for reference in references):
        return Difference(0.0, 0.0)
    theirs = np.mean([placements(y, reference) for reference in references], axis=0)
    return difference(y, placements(y, scores) - theirs)


def beats_chance(y: np.ndarray, scores: np.ndarray, false_alarm: float) -> bool:
    """The one-sided Mann-Whitney test, allowing for ties."""
    positives, negatives = int(y.sum()), int(len(y) - y.sum())
    spread = _share_below(scores, scores).std() * len(y)
    spread /= math.sqrt(positives * negatives * (len(y) - 1))
    return bool(auc(y, scores) - 0.5 > -ndtri(false_alarm) * spread)


def strata(y: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Each row's class, or 2 where its group holds both."""
    return np.where(np.isin(groups, np.intersect1d(groups[y == 0], groups[y == 1])), 2, y)


def wilson(share: float, n: float) -> tuple[float, float]:
    """The 95% interval of a share that was seen in `n` trials."""
    centre = share + Z95**2 / (2 * n)
    half = Z95 * math.sqrt(share * (1 - share) / n + Z95**2 / (4 * n**2))
    scale = 1 + Z95**2 / n
    return max((centre - half) / scale, 0.0), min((centre + half) / scale, 1.0)


def _share_below(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    ordered = np.sort(others)
    below = ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right")
    return below / (2 * len(others))
