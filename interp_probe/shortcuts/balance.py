"""Makes a concept useless for telling the label: by weighting the rows, or by erasing it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from sklearn.covariance import ledoit_wolf
from sklearn.linear_model import LogisticRegression

from interp_probe.data.dataset import Dataset

PROPENSITY_PENALTY = 0.01


def leace(X: np.ndarray, Z: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Least-squares concept erasure (LEACE; Belrose et al., 2023).

    After it, no column of `X` [rows, width] covaries with one of `Z` [rows, concepts]. The
    covariance is Ledoit and Wolf's, since there may be fewer rows than columns.
    """
    mean = X.mean(axis=0, dtype=np.float64)
    cross = (X - mean).T @ (Z - Z.mean(axis=0)) / len(X)
    readers = np.linalg.lstsq(ledoit_wolf(X - mean)[0], cross)[0]
    readers = readers @ np.linalg.pinv(cross.T @ readers, rcond=1e-8, hermitian=True)
    return lambda rows: np.asarray(rows - (rows - mean) @ readers @ cross.T, np.float32)


def balanced(rows: Dataset, measures: np.ndarray, least: float) -> Dataset | None:
    """With overlap weights (Li, Morgan and Zaslavsky, 2018; Li and Li, 2019, for many classes).

    The classes then agree in their means of the `measures` [rows, columns], since a row whose
    label those give away counts for little. Each class keeps its total weight. The answer is
    None if a class has not the `least` rows' worth that could pass for another class.
    """
    Z = (measures - measures.mean(axis=0)) / (measures.std(axis=0) + 1e-9)
    model = LogisticRegression(alpha=PROPENSITY_PENALTY, class_weight="balanced", max_iter=1000)
    inverse = 1 / model.fit(Z, rows.y).predict_proba(Z).clip(1e-9)
    weights = inverse[np.arange(len(rows)), rows.y] / inverse.sum(axis=1)
    totals = np.bincount(rows.y, weights)
    if totals.min() * len(totals) < min(least, rows.counts.min() / 2):
        return None
    return replace(rows, weights=weights * (rows.counts / totals)[rows.y])


def effective_rows(rows: Dataset) -> np.ndarray:
    """Kish's effective sample size, for each class."""
    return np.asarray(np.bincount(rows.y, rows.weights) ** 2 / np.bincount(rows.y, rows.weights**2))
