"""Folds for validation, under the two protocols."""

import itertools

import numpy as np

from interp_probe.data.dataset import Labels
from interp_probe.data.targets import Number

Fold = tuple[np.ndarray, np.ndarray]  # rows to fit on, rows held out

STRICT_FOLDS = 5
MIXED = 0.5  # the stratum of a group that holds several; it sorts between two classes


def make_folds(labels: Labels, protocol: str, seed: int) -> list[Fold]:
    return paper_folds(labels.y, seed) if protocol == "paper" else strict_folds(labels, seed)


def paper_folds(y: np.ndarray, seed: int) -> list[Fold]:
    rows = np.arange(len(y))
    if len(y) <= 3:
        return []
    if len(y) <= 12:
        held = [np.array(pair) for pair in itertools.combinations(rows, 2)]
    elif len(y) < 128:
        from sklearn.model_selection import StratifiedKFold

        folds = StratifiedKFold(min(6, int(np.bincount(y).max())), shuffle=True, random_state=seed)
        held = [out for _, out in folds.split(y, y)]
    else:
        held = [rows[-min(len(y) // 5, 100) :]]
    sides = [(np.delete(rows, out), out) for out in held]
    return [fold for fold in sides if all(0 < y[side].sum() < len(side) for side in fold)]


def strict_folds(labels: Labels, seed: int) -> list[Fold]:
    """Stratified group k-fold, with as many folds as two classes can fill, up to five.

    Unlike scikit-learn's `StratifiedGroupKFold`, it leaves every class on every training side,
    and two on every held-out side.
    """
    _, firsts, group = np.unique(labels.groups, return_index=True, return_inverse=True)
    classes = [labels.y == code for code in range(len(labels.target.classes))]
    sizes = sorted(len(np.unique(group[own])) for own in classes)
    count = min(STRICT_FOLDS, sizes[-2] if classes else len(firsts))
    if count < 2:
        return []
    # Groups are dealt out in turn, a stratum at a time, so that each reaches every fold.
    shuffled = np.argsort(firsts)[np.random.default_rng(seed).permutation(len(firsts))]
    order = shuffled[np.argsort(group_strata(labels)[firsts][shuffled], kind="stable")]
    fold = np.argsort(order)[group] % count
    for own in classes:
        if len(np.unique(fold[own])) == 1:  # held out, it could not be learned
            fold[np.isin(group, group[own])] = -1
    folds = [(np.flatnonzero(fold != i), np.flatnonzero(fold == i)) for i in range(count)]
    is_number = isinstance(labels.target, Number)
    return [own for own in folds if is_number or len(np.unique(labels.y[own[1]])) > 1]


def group_strata(labels: Labels) -> np.ndarray:
    """Each row's stratum, or `MIXED` where its group holds several."""
    strata = labels.target.strata(labels.y)
    _, firsts, group = np.unique(labels.groups, return_index=True, return_inverse=True)
    # In steps: as one expression, numpy's overloads take mypy minutes.
    differs: np.ndarray = strata != strata[firsts[group]]
    mixed: np.ndarray = np.isin(group, group[differs])
    return np.where(mixed, MIXED, strata)
