"""Draws rows that both catch wrong labels and measure how many there are.

Each round is a stratified random sample of the rows that are still unread, with more from the
suspect strata. It gives an unbiased estimate of its own, whatever earlier answers did to the
scores, and the rounds' estimates are averaged (Des Raj's estimator).
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from interp_probe.support import stats

ROWS = 200
STRATA = 8
EVEN_SHARE = 0.5  # of the effort, which goes to all rows alike; the rest follows suspicion


class Lot(NamedTuple):
    """How a row came to be drawn."""

    read: int  # how many rows had been answered by then, which also names the round
    wrong: int  # how many of those were wrong
    stratum: int
    size: int  # of the stratum


def draw(scores: np.ndarray, unread: np.ndarray, wrong: int, seed: int) -> dict[int, Lot]:
    """Rows, in an order whose every first part is a fair sample too."""
    rows = np.flatnonzero(unread)[np.argsort(-scores[unread], kind="stable")]
    if not len(rows):
        return {}
    read, own = len(scores) - len(rows), scores[rows] + 1e-9
    effort = EVEN_SHARE / len(rows) + (1 - EVEN_SHARE) * own / own.sum()
    cuts = effort.cumsum().searchsorted(np.arange(1, STRATA) / STRATA)
    rng = np.random.default_rng([seed, read])
    strata = [rng.permutation(part).tolist() for part in np.split(rows, cuts) if len(part)]
    turns = sorted(
        (turn, number, row)
        for number, part in enumerate(strata)
        for turn, row in enumerate(part[:ROWS])
    )
    return {row: Lot(read, wrong, number, len(strata[number])) for _, number, row in turns[:ROWS]}


def error_rate(answers: Iterable[tuple[Lot | None, bool]], rows: int) -> tuple[float, float, float]:
    """The share of all `rows` that are wrong, with its 95% interval.

    An answer is whether its row was wrong. One with no lot was picked by the reviewer, and counts
    only for itself. The interval is Wilson's, at the effective sample size (Kish).
    """
    rounds: dict[tuple[int, int], dict[Lot, list[bool]]] = defaultdict(lambda: defaultdict(list))
    found, strata = [], dict[tuple[int, ...], Lot]()
    for lot, wrong in answers:
        found.append(wrong)
        if lot and strata.setdefault(lot[:3], lot) == lot:  # an audit with other options differs
            rounds[lot.read, lot.wrong][lot].append(wrong)
    least, most = sum(found) / rows, 1 - (len(found) - sum(found)) / rows
    if not rounds or len(found) == rows:
        return least, least, most
    totals, variances, sizes = np.array([_total(own, rows) for own in rounds.values()]).T
    shares = sizes / sizes.sum()
    rate, variance = shares @ totals / rows, shares**2 @ variances / rows**2
    smoothed = (rate * sizes.sum() + 1) / (sizes.sum() + 2)
    low, high = stats.wilson(rate, smoothed * (1 - smoothed) / max(variance, 1e-12))
    return tuple(np.clip([rate, low, high], least, most).tolist())


def _total(strata: dict[Lot, list[bool]], rows: int) -> tuple[float, float, int]:
    """One round's estimate of the number of wrong rows, its variance, and its answers."""
    first = next(iter(strata))
    size, count, wrong = np.array([(lot.size, len(own), sum(own)) for lot, own in strata.items()]).T
    # Smoothed, since a stratum in which nothing was found may still hold errors.
    chance = (wrong + 0.25) / (count + 0.5)
    variances = size * (size - count) * chance * (1 - chance) / np.maximum(count - 1, 1)
    unseen = max(rows - first.read - size.sum(), 0)  # in strata that have no answer at all
    total = first.wrong + size @ (wrong / count) + unseen * wrong.sum() / count.sum()
    return float(total), float(variances.sum() + unseen**2 / 4), int(count.sum())
