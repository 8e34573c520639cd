"""Linear models for a grid of penalties, for any target.

Each returns a solution for each C: coefficients [columns] and an intercept, or [columns, classes]
and one for each class.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from sklearn.linear_model import Lasso, LogisticRegression, Ridge

from interp_probe.data.dataset import Labels
from interp_probe.data.targets import Number
from interp_probe.probes.base import standard_scores
from interp_probe.probes.lasso import Solution, lasso_path, warn_unconverged

MOST_STEPS = 1000


def l2_path(
    X: np.ndarray, labels: Labels, Cs: Sequence[float], tol: float = 1e-4
) -> list[Solution]:
    """Multinomial logistic regression by L-BFGS, with warm starts; or ridge regression."""
    if isinstance(labels.target, Number):
        copies = np.tile(labels.y[:, None], len(Cs))  # one Gram matrix then serves every penalty
        ridge = Ridge(1 / np.array(Cs), solver="cholesky").fit(
            X.astype(float), copies, labels.weights
        )
        return list(zip(ridge.coef_.reshape(len(Cs), -1), np.ravel(ridge.intercept_), strict=True))
    # Centring and one common unit leave the problem as it is, but suit the solver's tolerance.
    mean, spreads = X.mean(axis=0), X.std(axis=0)
    unit = float(np.median(spreads[spreads > 0])) if spreads.any() else 1.0
    Z, solved = (X - mean) / unit, {}
    model = LogisticRegression(tol=tol, max_iter=MOST_STEPS, warm_start=True)
    for C in sorted(Cs):
        model.set_params(alpha=1 / (C * unit**2)).fit(Z, labels.y, labels.weights)
        coefficients = (model.coef_[0] if len(model.coef_) == 1 else model.coef_.T) / np.float64(
            unit
        )
        solved[C] = (coefficients, model.intercept_ - mean @ coefficients)
    if len(Cs) == 1 and model.n_iter_.max() >= MOST_STEPS:
        warn_unconverged()
    return [solved[C] for C in Cs]


def l1_path(X: np.ndarray, labels: Labels, Cs: Sequence[float]) -> list[Solution]:
    """L1 logistic regression, one class against the rest; or the lasso."""
    if not isinstance(labels.target, Number):
        return one_vs_rest(labels, lambda y: lasso_path(X, y, labels.weights, Cs))
    z, mean, spread = standard_scores(labels.y)
    model, solved = Lasso(precompute=True, warm_start=True, max_iter=MOST_STEPS), {}
    for C in sorted(Cs):
        model.set_params(alpha=1 / C / labels.weights.sum()).fit(X.astype(float), z, labels.weights)
        solved[C] = (model.coef_ * spread, model.intercept_ * spread + mean)
    return [solved[C] for C in Cs]


def sparse_path(X: Any, labels: Labels, Cs: Sequence[float]) -> list[Solution]:
    """L2 for a sparse matrix with many more columns than rows."""

    def solve(model: Any, y: np.ndarray) -> Solution:
        return model.fit(X, y, labels.weights).coef_.flatten(), np.ravel(model.intercept_)[0]

    if isinstance(labels.target, Number):
        return [solve(Ridge(1 / C), labels.y) for C in Cs]

    def path(y: np.ndarray) -> list[Solution]:
        model = LogisticRegression(solver="newton-cg", warm_start=True)
        return [solve(model.set_params(alpha=1 / C), y) for C in Cs]

    return one_vs_rest(labels, path)


def one_vs_rest(labels: Labels, path: Callable[[np.ndarray], list[Solution]]) -> list[Solution]:
    paths = [path(contrast.y) for contrast in labels.contrasts]
    if len(paths) == 1:
        return paths[0]
    return [
        (np.column_stack([w for w, _ in own]), np.array([b for _, b in own]))
        for own in zip(*paths, strict=True)
    ]
