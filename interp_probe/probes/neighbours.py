"""The k-nearest-neighbours baseline."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import logit
from sklearn.neighbors import NearestNeighbors

from interp_probe.data.dataset import Labels
from interp_probe.probes.base import Candidate, Standardised, log_spaced

MOST_NEIGHBOURS = 100
MOST_ROWS = 20_000  # to search among, or the time would grow with the square of the rows


class KNNProbe(Standardised):
    """A vote among the nearest training rows, on standardised [rows, width] input.

    Args:
        neighbours: How many rows vote.

    Example:
        KNNProbe(neighbours=9).fit(X, y).predict(X_new)
    """

    weights_: np.ndarray | None = None

    def __init__(self, neighbours: int = 1):
        self.neighbours = neighbours

    def fit_head(self, Z: np.ndarray, labels: Labels) -> None:
        rows: Any = slice(None)
        if len(Z) > MOST_ROWS:
            even = np.linspace(0, len(Z) - 1, MOST_ROWS).astype(int)
            rows = np.argsort(labels.y, kind="stable")[even]
        self.rows_, self.labels_, self.weights_ = Z[rows], labels.y[rows], labels.weights[rows]

    def head(self, Z: np.ndarray) -> np.ndarray:
        return next(self._votes(Z, [self.neighbours]))

    def candidates(self, rows: int, columns: int) -> list[Candidate]:
        return [{"neighbours": count} for count in log_spaced(min(rows, MOST_NEIGHBOURS))]

    def trials(
        self, Z: Any, labels: Labels, held: Any, candidates: list[Candidate]
    ) -> Iterator[Any]:
        trial = KNNProbe()
        trial.fit_head(Z, labels)
        return trial._votes(held, [candidate["neighbours"] for candidate in candidates])

    def _votes(self, queries: np.ndarray, counts: list[int]) -> Iterator[Any]:
        """The scores for each count of neighbours, from one query for the largest."""
        index = NearestNeighbors(algorithm="brute").fit(self.rows_)
        nearest = index.kneighbors(queries, min(max(counts), len(self.rows_)), False)
        for count in counts:
            y = self.labels_[nearest[:, :count]]
            weights = (
                np.ones(y.shape) if self.weights_ is None else self.weights_[nearest[:, :count]]
            )
            weights = weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-300)
            if y.dtype.kind == "f":
                yield np.vecdot(weights, y)
                continue
            shares = [np.vecdot(weights, y == code) for code in range(self.labels_.max() + 1)]
            chances = np.clip(np.round(shares, 12), 1e-6, 1 - 1e-6)  # so that equal votes tie
            yield logit(chances[1]) if len(shares) == 2 else np.log(chances.T)
