"""The k-nearest-neighbours baseline."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import logit

from interp_probe.probes.base import Candidate, Standardised, log_spaced

MOST_NEIGHBOURS = 100
DISTANCES_AT_ONCE = 2**23


class KNNProbe(Standardised):
    def __init__(self, neighbours: int = 1):
        self.neighbours = neighbours

    def fit_head(self, Z: np.ndarray, y: np.ndarray) -> None:
        self.rows_, self.labels_ = Z, y

    def head(self, Z: np.ndarray) -> np.ndarray:
        return np.asarray(next(self.trials(self.rows_, self.labels_, Z, [self.get_params()])))

    def candidates(self, rows: int, columns: int) -> list[Candidate]:
        return [{"neighbours": count} for count in log_spaced(min(rows, MOST_NEIGHBOURS))]

    def trials(
        self, Z: Any, y: np.ndarray, held: Any, candidates: list[Candidate]
    ) -> Iterator[Any]:
        counts = [min(candidate["neighbours"], len(Z)) for candidate in candidates]
        votes = y[_nearest(Z, held, max(counts))].cumsum(axis=1)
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
