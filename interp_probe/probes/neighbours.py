"""The k-nearest-neighbours baseline."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import logit

from interp_probe.probes.base import Candidate, Standardised, log_spaced

MOST_NEIGHBOURS = 100
MOST_ROWS = 20_000  # to search among, or the time would grow with the square of the rows
DISTANCES_AT_ONCE = 2**23


class KNNProbe(Standardised):
    def __init__(self, neighbours: int = 1):
        self.neighbours = neighbours

    def fit_head(self, Z: np.ndarray, y: np.ndarray) -> None:
        self.rows_, self.labels_ = _thinned(Z, y)

    def head(self, Z: np.ndarray) -> np.ndarray:
        return next(_votes(self.rows_, self.labels_, Z, [self.neighbours]))

    def candidates(self, rows: int, columns: int) -> list[Candidate]:
        return [{"neighbours": count} for count in log_spaced(min(rows, MOST_NEIGHBOURS))]

    def trials(
        self, Z: Any, y: np.ndarray, held: Any, candidates: list[Candidate]
    ) -> Iterator[Any]:
        return _votes(*_thinned(Z, y), held, [candidate["neighbours"] for candidate in candidates])


def _thinned(Z: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if len(y) <= MOST_ROWS:
        return Z, y
    rows = np.argsort(y, kind="stable")[np.linspace(0, len(y) - 1, MOST_ROWS).astype(int)]
    return Z[rows], y[rows]


def _votes(Z: np.ndarray, y: np.ndarray, queries: np.ndarray, counts: list[int]) -> Iterator[Any]:
    """The log-odds of each query, for each count of neighbours."""
    counts = [min(count, len(Z)) for count in counts]
    votes = y[_nearest(Z, queries, max(counts))].cumsum(axis=1)
    for count in counts:
        yield logit(np.clip(votes[:, count - 1] / count, 1e-6, 1 - 1e-6))


def _nearest(rows: np.ndarray, queries: np.ndarray, count: int) -> np.ndarray:
    """For each query, its `count` nearest rows, nearest first."""
    lengths = np.vecdot(rows, rows)
    size = max(DISTANCES_AT_ONCE // len(rows), 1)
    found = []
    for start in range(0, len(queries), size):
        distances = lengths - 2 * (queries[start : start + size] @ rows.T)
        near = np.argpartition(distances, count - 1, axis=1)[:, :count]
        order = np.take_along_axis(distances, near, axis=1).argsort(axis=1)
        found.append(np.take_along_axis(near, order, axis=1))
    return np.concatenate(found)
