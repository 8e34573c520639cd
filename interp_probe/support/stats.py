"""AUCs and intervals."""

import math
import sys
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

Z95 = 1.959964
FEW_ROWS = 10  # in a class: with fewer, an AUC says little
# Near an AUC of 1, a small sample often holds none of the rows that would be misplaced, and its
# variance is then far too low. Each class is given one more row that is off by a half.
UNSEEN_SQUARE = 0.25
UNBOUNDED = (-sys.float_info.max, sys.float_info.max)  # JSON has no infinity


@dataclass(frozen=True)
class Estimate:
    value: float
    error: float  # standard error
    freedom: float = math.inf  # degrees of, for Student's t
    bounds: tuple[float, float] = (-1, 1)  # of what it could be

    @property
    def low(self) -> float:
        return max(self.value - self._half, self.bounds[0])

    @property
    def high(self) -> float:
        return min(self.value + self._half, self.bounds[1])

    @property
    def _half(self) -> float:
        return float(stdtrit(self.freedom, 0.975)) * self.error

    def minus(self, other: Estimate) -> Estimate:
        """For independent estimates."""
        variances, freedoms = np.array([[own.error**2, own.freedom] for own in (self, other)]).T
        return _welch(self.value - other.value, variances, freedoms)

    def clustered(self, influence: np.ndarray, groups: np.ndarray | None) -> Estimate:
        """Widened by the design effect, since the rows of a group do not err independently."""
        if groups is None or not influence.any():
            return self
        sums = np.bincount(np.unique(groups, return_inverse=True)[1], influence)
        if len(sums) == len(groups):
            return self
        freedom = max(len(sums) - 1, 1)
        effect = max(sums @ sums / (influence @ influence) * len(sums) / freedom, 1)
        return replace(self, error=self.error * effect**0.5, freedom=min(self.freedom, freedom))


def mean(values: np.ndarray, bounds: tuple[float, float] = UNBOUNDED) -> Estimate:
    """With Student's interval."""
    error = values.std(ddof=1) / math.sqrt(len(values)) if len(values) > 1 else math.inf
    return Estimate(float(values.mean()), float(error), max(len(values) - 1, 1), bounds)


def auc(y: np.ndarray, scores: np.ndarray) -> float:
    return float(_share_below(scores[y == 1], scores[y == 0]).mean())


def placements(y: np.ndarray, scores: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """For each row, the share of the other class that it is correctly ordered against.

    The mean over either class is the AUC, and the spread gives its error (DeLong's method).
    """
    shares, weights = np.empty(len(y)), np.ones(len(y)) if weights is None else weights
    shares[y == 1] = _share_below(scores[y == 1], scores[y == 0], weights[y == 0])
    shares[y == 0] = 1 - _share_below(scores[y == 0], scores[y == 1], weights[y == 1])
    return shares


def delong(
    y: np.ndarray, members: np.ndarray, table: np.ndarray, groups: np.ndarray, weights: np.ndarray
) -> Estimate:
    """The mean AUC that placements amount to, or the difference in it for a difference of them.

    `table` and `members` are [rows, contrasts]. A placement that is not known is NaN.
    """
    known = ~np.isnan(table)
    usable = (known & members).any(axis=0) & (known & ~members).any(axis=0)
    known, members, table = known[:, usable], members[:, usable], np.nan_to_num(table[:, usable])
    sides = ((known & side) * weights[:, None] for side in (members, ~members))
    inside, outside = (side / side.sum(axis=0) for side in sides)
    aucs = (inside * table).sum(axis=0)
    spread = inside * (table - aucs) + outside * (table - (outside * table).sum(axis=0))
    influence, shares = spread.mean(axis=1), (inside + outside).mean(axis=1)
    classes = [own for c in np.unique(y) if (own := (y == c) & (shares > 0)).any()]
    sizes = np.array([own.sum() for own in classes])
    freedoms = np.maximum(sizes - 1, 1)
    unseen = [UNSEEN_SQUARE * np.average(shares[c], weights=shares[c]) ** 2 for c in classes]
    squares = np.add([(influence[c] ** 2).sum() for c in classes], unseen)
    estimate = _welch(float(aucs.mean()), squares * sizes / freedoms, freedoms)
    return estimate.clustered(influence, groups)


def _welch(value: float, variances: np.ndarray, freedoms: np.ndarray) -> Estimate:
    """From independent parts, with Welch and Satterthwaite's degrees of freedom."""
    total, spread = float(variances.sum()), float((variances**2 / freedoms).sum())
    return Estimate(value, math.sqrt(total), total**2 / spread if spread else math.inf)


def beats_chance(y: np.ndarray, scores: np.ndarray, false_alarm: float) -> bool:
    """The one-sided Mann-Whitney test, allowing for ties."""
    positives, negatives = int(y.sum()), int(len(y) - y.sum())
    spread = _share_below(scores, scores).std() * len(y)
    spread /= math.sqrt(positives * negatives * (len(y) - 1))
    return bool(auc(y, scores) - 0.5 > -ndtri(false_alarm) * spread)


def wilson(share: float, n: float) -> tuple[float, float]:
    """The 95% interval of a share that was seen in `n` trials."""
    centre = share + Z95**2 / (2 * n)
    half = Z95 * math.sqrt(share * (1 - share) / n + Z95**2 / (4 * n**2))
    scale = 1 + Z95**2 / n
    return max((centre - half) / scale, 0.0), min((centre + half) / scale, 1.0)


def _share_below(
    values: np.ndarray, others: np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    order = np.argsort(others)
    mass = np.arange(len(order) + 1) if weights is None else np.append(0, weights[order].cumsum())
    left, right = (mass[others[order].searchsorted(values, side)] for side in ("left", "right"))
    return np.asarray((left + right) / (2 * mass[-1]))


def regress(values: np.ndarray, *columns: np.ndarray) -> list[Estimate]:
    """Each column's coefficient by least squares. Columns that cannot be told apart say nothing."""
    X = np.column_stack([*columns, np.ones(len(values))])
    freedom = len(values) - X.shape[1]
    if freedom < 1 or np.linalg.matrix_rank(X) < X.shape[1]:
        return [Estimate(0, math.inf, bounds=UNBOUNDED) for _ in columns]
    inverse = np.linalg.inv(X.T @ X)
    weights = inverse @ (values @ X)
    errors = np.sqrt(inverse.diagonal() * np.square(values - X @ weights).sum() / freedom)
    return [Estimate(w, e, freedom, UNBOUNDED) for w, e in np.c_[weights, errors][:-1].tolist()]


@dataclass(frozen=True)
class Excess:
    """How often something happens inside some rows, and in other rows of the same strata."""

    hits: np.ndarray  # whether it happened, in each row inside
    expected: float
    chance: float  # of so many, if it made no difference whether a row is inside


def excess(
    events: np.ndarray, inside: np.ndarray, strata: np.ndarray, groups: np.ndarray
) -> Excess | None:
    """The exact, one-sided Cochran-Mantel-Haenszel test, widened by the groups' design effect.

    A stratum that lies wholly inside or outside says nothing. If all do, the answer is None.
    """
    from scipy.stats import hypergeom

    shared = np.intersect1d(strata[inside], strata[~inside])
    if not len(shared):
        return None
    chances, expected, influence = np.ones(1), 0.0, np.zeros(len(events))
    for own in (strata == stratum for stratum in shared):
        drawn, happened = int(inside[own].sum()), int(events[own].sum())
        counts = np.arange(min(drawn, happened) + 1)
        chances = np.convolve(chances, hypergeom.pmf(counts, own.sum(), happened, drawn))
        expected += drawn * events[own & ~inside].mean()
        influence[own] = (inside[own] - inside[own].mean()) * (events[own] - events[own].mean())
    inside = inside & np.isin(strata, shared)
    widening = Estimate(0, 1).clustered(influence - influence.mean(), groups).error
    chance = ndtr(ndtri(min(chances[int(events[inside].sum()) :].sum(), 1)) / widening)
    return Excess(events[inside], float(expected / inside.sum()), float(chance))
