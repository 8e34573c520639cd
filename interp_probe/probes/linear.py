"""Logistic probes: on the raw activation, on its principal components, and on SAE latents."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from scipy import linalg, sparse

from interp_probe.probes.base import Candidate, Probe, Standardised, log_spaced
from interp_probe.probes.solvers import lasso_path, ridge_path

C_GRID = np.logspace(5, -5, 10).tolist()
MOST_COMPONENTS = 100


class LogisticProbe(Probe):
    """L2 logistic regression."""

    solve = staticmethod(ridge_path)

    def __init__(self, C: float = 1.0):
        self.C = C

    def fit_head(self, Z: np.ndarray, y: np.ndarray) -> None:
        weights, self.intercept_ = self.solve(Z, y, [self.C])
        self.coef_ = weights[0]

    def head(self, Z: np.ndarray) -> np.ndarray:
        return np.asarray(Z @ self.coef_ + self.intercept_)

    def candidates(self, rows: int, columns: int) -> list[Candidate]:
        return [{"C": C} for C in C_GRID]

    def trials(
        self, Z: Any, y: np.ndarray, held: Any, candidates: list[Candidate]
    ) -> Iterator[Any]:
        weights, intercepts = self.solve(Z, y, [candidate["C"] for candidate in candidates])
        yield from weights @ held.T + intercepts[:, None]


class SparseProbe(LogisticProbe):
    """L1 logistic regression on the `k` latents whose class means differ most.

    `latents` fixes the latents instead. `binarise` reads each as on when above that value.
    """

    solve = staticmethod(lasso_path)

    def __init__(
        self,
        k: int = 16,
        C: float = 1.0,
        normalise: bool = True,
        binarise: float | None = None,
        latents: Sequence[int] | None = None,
    ):
        self.k = k
        self.C = C
        self.normalise = normalise
        self.binarise = binarise
        self.latents = latents

    @property
    def fixed_features(self) -> bool:
        return self.latents is not None

    def fit_features(self, X: Any, y: np.ndarray) -> Self:
        if self.latents is None:
            self.latents_ = rank_latents(X, y, self.normalise)[: self.k]
        else:
            self.latents_ = np.array(self.latents, dtype=np.int64)
        return self

    def features(self, X: Any) -> np.ndarray:
        values = columns(X, self.latents_)
        return values if self.binarise is None else (np.abs(values) > self.binarise) * 1.0


def columns(X: Any, latents: Sequence[int] | np.ndarray) -> np.ndarray:
    """Dense [rows, latents]."""
    chosen = X[:, latents]
    return np.ascontiguousarray(chosen.toarray() if sparse.issparse(chosen) else chosen)


def column(X: Any, latent: int) -> np.ndarray:
    return columns(X, [latent])[:, 0]


def rank_latents(X: Any, y: np.ndarray, normalise: bool = False) -> np.ndarray:
    """The latents that fire at all, by falling difference of class means.

    With `normalise`, each is measured in units of its mean size where it is not zero.
    """
    X = sparse.csr_array(X)
    weights = np.where(y == 1, 1 / (y == 1).sum(), -1 / (y == 0).sum())
    gap = np.abs(X.T @ weights)
    fired = np.bincount(X.indices, X.data != 0, X.shape[1])
    if normalise:
        gap /= np.bincount(X.indices, np.abs(X.data), X.shape[1]) / (fired + 1e-6) + 1e-6
    alive = np.flatnonzero(fired)
    return alive[np.argsort(-gap[alive], kind="stable")]


class PCAProbe(Standardised):
    """Logistic regression (C = 1) on the first principal components of standardised input."""

    def __init__(self, components: int = MOST_COMPONENTS):
        self.components = components

    def fit_features(self, X: Any, y: np.ndarray) -> Self:
        super().fit_features(X, y)
        self.axes_ = principal_axes(super().features(X), max(self.components, MOST_COMPONENTS))
        return self

    def features(self, X: Any) -> np.ndarray:
        return np.asarray(super().features(X) @ self.axes_)

    def fit_head(self, Z: np.ndarray, y: np.ndarray) -> None:
        weights, self.intercept_ = ridge_path(Z[:, : self.components], y, [1.0])
        self.coef_ = weights[0]

    def head(self, Z: np.ndarray) -> np.ndarray:
        return np.asarray(Z[:, : len(self.coef_)] @ self.coef_ + self.intercept_)

    def candidates(self, rows: int, columns: int) -> list[Candidate]:
        return [{"components": count} for count in log_spaced(min(columns, MOST_COMPONENTS))]


def principal_axes(centred: np.ndarray, count: int) -> np.ndarray:
    """[columns, at most `count`], strongest first, from the smaller of the two Gram matrices."""
    wide = len(centred) < centred.shape[1]
    gram = centred @ centred.T if wide else centred.T @ centred
    top = (max(len(gram) - count, 0), len(gram) - 1)
    values, vectors = linalg.eigh(gram, subset_by_index=top, check_finite=False)
    values, vectors = values[::-1], vectors[:, ::-1]
    if wide:  # a direction with no variance has no axis, and is left as zeros
        real = values > max(1e-6 * values[0], 0)
        vectors = centred.T @ (vectors * real / np.sqrt(np.where(real, values, 1)))
    return np.ascontiguousarray(vectors, dtype=np.float32)
