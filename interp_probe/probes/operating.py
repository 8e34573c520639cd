"""A detector's operating point: the threshold for a false-positive rate, and what it catches."""

import math

import numpy as np
from scipy.special import bdtr

from interp_probe.support import stats

TAIL = 10  # the highest negatives, to which an exponential tail is fitted
ONE_SIDE = 0.025


def negatives_needed(rate: float) -> int:
    """With fewer, a new negative would beat them all more often than `rate` allows."""
    return math.ceil(round(1 / rate, 9)) - 1


def threshold(negatives: np.ndarray, rate: float) -> float:
    """The conformal quantile: a new negative scores above it with a chance of `rate` at most."""
    above = math.floor(round(rate * (len(negatives) + 1), 9))
    return float(np.sort(negatives)[-above])


def recall_at(y: np.ndarray, scores: np.ndarray, rate: float) -> tuple[float, float, float]:
    """The recall at a false-positive rate, with its 95% interval.

    Wilson's interval for the positives is joined, in quadrature, to what the recall would be at
    each end of the threshold's own interval, which comes from order statistics.
    """
    positives, falling = scores[y == 1], np.sort(scores[y == 0])[::-1]
    count = len(falling)
    chances = bdtr(np.arange(count + 1), count, rate)  # of so few negatives above the true one
    fewest, most = chances.searchsorted([ONE_SIDE, 1 - ONE_SIDE])
    strict = falling[max(fewest - 1, 0)]
    if not fewest:  # it may lie above them all, so the tail is extrapolated (Breiman et al., 1990)
        tail = falling[: TAIL + 1]
        strict += (tail[:-1] - tail[-1]).mean() * math.log(-math.log(ONE_SIDE) / count / rate)
    cuts = (falling[math.floor(round(rate * count, 9))], strict, falling[min(most, count - 1)])
    recall, least, greatest = (float(np.mean(positives > cut)) for cut in cuts)
    low, high = stats.wilson(recall, len(positives))
    below, above = (
        math.hypot(recall - low, recall - least),
        math.hypot(high - recall, greatest - recall),
    )
    return recall, max(recall - below, 0.0), min(recall + above, 1.0)
