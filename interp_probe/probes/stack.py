"""Chooses among views of a text, each a layer with a pooling, and stacks them (Wolpert, 1992).

Ridge regression stands for each view, since one Gram matrix serves all its folds. Validation is
nested: what is chosen for a fold comes from fits that never saw that fold.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import linalg
from scipy.optimize import nnls

from interp_probe.data.dataset import Labels
from interp_probe.data.folds import Fold
from interp_probe.data.targets import Number
from interp_probe.probes.base import Standardised, standard_scores
from interp_probe.probes.linear import LogisticProbe
from interp_probe.probes.search import Fitted
from interp_probe.support import threads

PENALTIES = (0.1, 1.0)  # for rows of about unit length
CALIBRATION_C = 10.0


class StackProbe(LogisticProbe):
    """A linear probe on several views side by side. `stack` finds its weights."""


@dataclass(frozen=True)
class ViewFit:
    """Ridge regression on one view, for each penalty."""

    coefficients: np.ndarray  # [penalties, width, outputs]
    intercepts: np.ndarray  # [penalties, outputs]
    # [folds + 1, penalties, rows, outputs]: each row's out-of-fold scores, from fits that left out
    # that other fold too. The last left out no other.
    held_out: np.ndarray


def fit_view(X: np.ndarray, labels: Labels, folds: Sequence[Fold]) -> ViewFit:
    scaler, targets = Standardised().fit_features(X, labels), _targets(labels)
    unit = np.float32(X.shape[1] ** 0.5)
    Z, basis = scaler.features(X) / unit, None
    if len(Z) >= threads.LARGE_ROWS:
        Z = Z.astype(float)  # or rounding in the Gram matrix could outweigh the penalty
    if len(Z) < Z.shape[1]:  # the rows span fewer dimensions, and the solution lies among those
        basis, triangle = linalg.qr(Z.T, mode="economic")
        Z = triangle.T
    parts = [held for _, held in folds]
    parts.append(np.setdiff1d(np.arange(len(Z)), np.concatenate(parts)))  # those in no fold
    grams = [Z[rows].T @ Z[rows] for rows in parts]
    moments = [Z[rows].T @ targets[rows] for rows in parts]

    def solve(*without: int) -> np.ndarray:
        used = [i for i in range(len(parts)) if i not in without]
        gram, moment = (np.sum([own[i] for i in used], axis=0) for own in (grams, moments))
        eye = np.eye(len(gram), dtype=gram.dtype)
        factors = (linalg.cho_factor(gram + own * eye, check_finite=False) for own in PENALTIES)
        return np.array([linalg.cho_solve(own, moment, check_finite=False) for own in factors])

    weights = solve()
    held_out = np.tile(Z @ weights, (len(parts), 1, 1, 1))
    for i in range(len(folds)):
        held_out[-1][:, parts[i]] = Z[parts[i]] @ solve(i)
    for i, j in combinations(range(len(folds)), 2):
        own = solve(i, j)
        held_out[i][:, parts[j]], held_out[j][:, parts[i]] = Z[parts[j]] @ own, Z[parts[i]] @ own
    coefficients = (weights if basis is None else basis @ weights).astype(float)
    coefficients /= scaler.scale_[:, None] * unit
    return ViewFit(coefficients, -scaler.mean_ @ coefficients, held_out)


def best_views(fits: Sequence[ViewFit], labels: Labels, folds: Sequence[Fold]) -> list[int]:
    """The view that correlates best with the labels: without each fold, and then on all rows."""
    targets = _targets(labels)
    return [
        int(np.argmax(_agreement(_columns(fits, i, rows), targets[rows]))) // len(PENALTIES)
        for i, rows in enumerate(_training_rows(labels, folds))
    ]


def stack(
    fits: Sequence[ViewFit], labels: Labels, folds: Sequence[Fold]
) -> tuple[Fitted, list[int]]:
    """The views' blend by non-negative least squares, with Platt scaling; and the views it uses."""
    targets, offset = _targets(labels), labels.target.offset(labels.y, labels.weights)

    def blend(i: int, rows: np.ndarray) -> tuple[np.ndarray, LogisticProbe]:
        columns = _columns(fits, i, rows)
        shares = nnls(columns.reshape(-1, columns.shape[-1]), targets[rows].ravel())[0]
        if not shares.any():
            shares[np.argmax(_agreement(columns, targets[rows]))] = 1
        shares /= shares.sum()
        return shares, LogisticProbe(CALIBRATION_C).fit_labels(columns @ shares, labels.take(rows))

    *inner, (shares, scaling) = (blend(*own) for own in enumerate(_training_rows(labels, folds)))
    by_fold = [
        head.decision_function(_columns(fits, -1, held) @ own) + offset
        for (own, head), (_, held) in zip(inner, folds, strict=True)
    ]
    shares = shares.reshape(len(fits), -1)
    used = np.flatnonzero(shares.any(axis=1)).tolist()
    weights = np.concatenate([np.tensordot(shares[i], fits[i].coefficients, 1) for i in used])
    probe = StackProbe()
    probe.classes_, probe.offset_ = np.arange(len(labels.target.classes)), offset
    probe.coef_ = weights @ scaling.coef_
    probe.intercept_ = scaling.head(
        np.sum([shares[i] @ fits[i].intercepts for i in used], axis=0)[None]
    )[0]
    return Fitted.validated(probe, {}, labels, folds, by_fold), used


def _targets(labels: Labels) -> np.ndarray:
    """[rows, outputs], centred, and of unit variance."""
    if isinstance(labels.target, Number):
        return standard_scores(labels.y)[0][:, None].astype(np.float32)
    members = labels.target.members(labels.y).astype(np.float32)
    centred: np.ndarray = members - members.mean(axis=0)
    return np.asarray(centred / centred.std())


def _training_rows(labels: Labels, folds: Sequence[Fold]) -> list[np.ndarray]:
    return [*(rows for rows, _ in folds), np.arange(len(labels))]


def _columns(fits: Sequence[ViewFit], fold: int, rows: np.ndarray) -> np.ndarray:
    """[rows, outputs, views * penalties]"""
    scores = np.concatenate([fit.held_out[fold][:, rows] for fit in fits])
    return scores.transpose(1, 2, 0).astype(float)


def _agreement(columns: np.ndarray, targets: np.ndarray) -> np.ndarray:
    flat = columns.reshape(-1, columns.shape[-1])
    return np.asarray(targets.ravel() @ flat / (np.linalg.norm(flat, axis=0) + 1e-12))
