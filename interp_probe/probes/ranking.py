"""Ranks SAE latents by what they say of the labels, and takes them out of a sparse matrix."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from interp_probe.data.dataset import Labels
from interp_probe.support import stats


def rank_latents(X: Any, labels: Labels, normalise: bool = False) -> np.ndarray:
    """The latents that fire at all, by falling difference of class means (or covariance).

    Many classes take turns, so that each gets latents of its own. With `normalise`, each latent
    is measured in units of its mean size where it is not zero.
    """
    X = sparse.csr_array(X)
    fired = np.bincount(X.indices, X.data != 0, X.shape[1])
    alive = np.flatnonzero(fired)
    unit: Any = 1
    if normalise:
        unit = (np.bincount(X.indices, np.abs(X.data), X.shape[1]) / (fired + 1e-6) + 1e-6)[alive]
    contrasts = labels.target.ranking_weights(labels.y, labels.weights).T
    orders = [np.argsort(-np.abs(X.T @ own)[alive] / unit, kind="stable") for own in contrasts]
    turns = np.column_stack(orders).ravel()
    return np.asarray(alive[turns[np.sort(np.unique(turns, return_index=True)[1])]])


def columns(X: Any, latents: Sequence[int] | np.ndarray) -> np.ndarray:
    """Dense [rows, latents]."""
    chosen = X[:, latents]
    return np.ascontiguousarray(chosen.toarray() if sparse.issparse(chosen) else chosen)


def column(X: Any, latent: int) -> np.ndarray:
    return columns(X, [latent])[:, 0]


def best_contrast(values: np.ndarray, labels: Labels) -> tuple[int, float]:
    """The place of the contrast that a latent best tells, and its AUC there."""
    aucs = [stats.auc(contrast.y, values) for contrast in labels.contrasts]
    place = int(np.argmax(np.abs(np.array(aucs) - 0.5)))
    return place, aucs[place]
