"""Linear probes: on the raw activation, on its principal components, and on SAE latents."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import log_expit
from sklearn.decomposition import PCA

from interp_probe.data.dataset import Labels
from interp_probe.probes.base import Candidate, Probe, Standardised, log_spaced
from interp_probe.probes.paths import l1_path, l2_path
from interp_probe.probes.ranking import columns, rank_latents

C_GRID = np.logspace(5, -5, 10).tolist()
MOST_COMPONENTS = 100


class LinearProbe(Probe):
    """A linear head, whose search over C follows one regularisation path."""

    solve = staticmethod(l1_path)
    one_vs_rest: ClassVar[bool] = True
    grid: ClassVar[list[float]] = C_GRID
    C: float

    def fit_head(self, Z: Any, labels: Labels) -> None:
        ((self.coef_, self.intercept_),) = self.solve(Z, labels, [self.C])

    def head(self, Z: Any) -> np.ndarray:
        return self._scores(Z @ self.coef_ + self.intercept_)

    def candidates(self, rows: int, columns: int) -> list[Candidate]:
        return [{"C": C} for C in self.grid]

    def trials(
        self, Z: Any, labels: Labels, held: Any, candidates: list[Candidate]
    ) -> Iterator[Any]:
        path = self.solve(Z, labels, [candidate["C"] for candidate in candidates])
        return (self._scores(held @ coefficients + intercept) for coefficients, intercept in path)

    def _scores(self, margins: np.ndarray) -> np.ndarray:
        """A softmax of log-probabilities normalises the classes' separate probabilities."""
        return np.asarray(log_expit(margins) if self.one_vs_rest and margins.ndim > 1 else margins)


class LogisticProbe(LinearProbe):
    """L2 logistic regression on activations of shape [rows, width].

    Args:
        C: The inverse of the penalty's strength.

    Example:
        LogisticProbe(C=0.01).fit(X, y).predict_proba(X_new)
    """

    solve = staticmethod(l2_path)
    one_vs_rest = False

    def __init__(self, C: float = 1.0):
        self.C = C

    def direction(self) -> np.ndarray:
        return np.asarray(self.coef_.T)


class RidgeProbe(LogisticProbe):
    """The same head for a number. Its penalty can need to be stronger, as activations are large."""

    grid = np.logspace(2, -7, 19).tolist()


class MeanDifferenceProbe(Probe):
    """The difference of two classes' mean activations, which steering adds to a model.

    Only its length is fitted, so that its scores are log-odds.

    Example:
        MeanDifferenceProbe().fit(X, y).direction()
    """

    def fit_head(self, Z: Any, labels: Labels) -> None:
        difference = labels.target.ranking_weights(labels.y, labels.weights)[:, 0] @ Z
        along = Z @ difference
        unit = along.std() or 1.0
        ((slope, self.intercept_),) = l2_path(along[:, None] / unit, labels, [10.0])
        self.coef_ = difference * slope / unit

    def head(self, Z: Any) -> np.ndarray:
        return np.asarray(Z @ self.coef_ + self.intercept_)

    def direction(self) -> np.ndarray:
        return np.asarray(self.coef_)


class SparseProbe(LinearProbe):
    """L1 logistic regression on the latents whose class means differ most.

    X has the shape [rows, latents], and may be a SciPy sparse array.

    Args:
        k: How many latents to use.
        C: The inverse of the penalty's strength.
        normalise: Rank each latent in units of its mean size where it is not zero.
        binarise: Read each latent as on when it is above this value, and otherwise as off.
        latents: Use these latents, and rank none.

    Example:
        SparseProbe(k=16).fit(model.latents(texts), y).latents_
    """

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

    def fit_features(self, X: Any, labels: Labels) -> Self:
        if self.latents is None:
            self.latents_ = rank_latents(X, labels, self.normalise)[: self.k]
        else:
            self.latents_ = np.array(self.latents, dtype=np.int64)
        return self

    def features(self, X: Any) -> np.ndarray:
        values = columns(X, self.latents_)
        return values if self.binarise is None else (np.abs(values) > self.binarise) * 1.0


class PCAProbe(Standardised):
    """Logistic regression (C = 1) on the principal components of standardised [rows, width] input.

    Args:
        components: How many of the first components to use.

    Example:
        PCAProbe(components=20).fit(X, y).predict(X_new)
    """

    def __init__(self, components: int = MOST_COMPONENTS):
        self.components = components

    def fit_features(self, X: Any, labels: Labels) -> Self:
        super().fit_features(X, labels)
        self.axes_ = principal_axes(super().features(X), max(self.components, MOST_COMPONENTS))
        return self

    def features(self, X: Any) -> np.ndarray:
        return np.asarray(super().features(X) @ self.axes_)

    def fit_head(self, Z: np.ndarray, labels: Labels) -> None:
        ((self.coef_, self.intercept_),) = l2_path(Z[:, : self.components], labels, [1.0], 1e-6)

    def head(self, Z: np.ndarray) -> np.ndarray:
        return np.asarray(Z[:, : len(self.coef_)] @ self.coef_ + self.intercept_)

    def direction(self) -> np.ndarray:
        return np.asarray((self.axes_[:, : len(self.coef_)] @ self.coef_).T / self.scale_)

    def candidates(self, rows: int, columns: int) -> list[Candidate]:
        return [{"components": count} for count in log_spaced(min(columns, MOST_COMPONENTS))]


def principal_axes(X: np.ndarray, count: int) -> np.ndarray:
    """[columns, at most `count`], strongest first. Both solvers are exact, unlike the default."""
    solver = "covariance_eigh" if 2 * len(X) > X.shape[1] else "full"
    with np.errstate(invalid="ignore", divide="ignore"):  # rows that are all alike have no variance
        pca = PCA(min(count, *X.shape), svd_solver=solver).fit(X)
    real = pca.explained_variance_ > 1e-6 * pca.explained_variance_[0]
    return np.ascontiguousarray(pca.components_.T * real, dtype=np.float32)
