"""Search, validate, refit and test. Every probe in every study goes through this one loop."""

import itertools
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit, logit
from sklearn.base import clone

from interp_probe.probes.base import Candidate, Probe
from interp_probe.support import stats, threads

Fold = tuple[np.ndarray, np.ndarray]  # rows to fit on, rows held out

STRICT_FOLDS = 5
# A costly probe's candidates are compared on the first folds that hold this many rows.
SCREENING_ROWS = 150
THREADED_COLUMNS = 256


@dataclass(frozen=True)
class Fitted:
    probe: Probe  # refitted on all the training rows
    choice: Candidate
    val_auc: float | None  # None if there were too few rows to hold any out
    placements: np.ndarray | None = None  # of each training row while held out; strict only

    def test(self, X: Any, y: np.ndarray) -> "Tested":
        return Tested(y, self.probe.decision_function(X))


@dataclass(frozen=True)
class Tested:
    y: np.ndarray
    scores: np.ndarray  # log-odds

    @property
    def auc(self) -> float:
        return stats.auc(self.y, self.scores)

    @property
    def placements(self) -> np.ndarray:
        return stats.placements(self.y, self.scores)

    @property
    def accuracy(self) -> float:
        return float(np.mean((self.scores > 0) == self.y))

    @property
    def f1(self) -> float:
        """The mean of the two classes' F1, weighted by their sizes."""
        sides = [(self.y == label, (self.scores > 0) == label) for label in (0, 1)]
        f1s = [2 * (true & said).sum() / max(true.sum() + said.sum(), 1) for true, said in sides]
        return float(np.average(f1s, weights=[true.sum() for true, _ in sides]))

    def against(self, other: "Tested") -> stats.Difference:
        return stats.paired(self.y, self.scores, other.scores)


def fit(
    probe: Probe,
    X: Any,
    y: np.ndarray,
    protocol: str = "strict",
    seed: int = 42,
    groups: np.ndarray | None = None,
) -> Fitted:
    """Choose among the probe's candidates on the training rows alone, and refit the winner."""
    with threads.fitting(len(y)):
        return _fit(probe, X, y, protocol, make_folds(y, protocol, seed, groups))


def _fit(probe: Probe, X: Any, y: np.ndarray, protocol: str, folds: list[Fold]) -> Fitted:
    final = clone(probe).fit_features(X, y)
    final.classes_ = np.array([0, 1])
    if protocol == "strict":
        final.offset_ = prior_correction(y)
    Z = final.features(X)
    if not folds:
        final.fit_head(Z, y)
        # The paper lets the training AUC stand in.
        return Fitted(final, {}, stats.auc(y, final.head(Z)) if protocol == "paper" else None)

    columns = Z.shape[1] if Z.ndim == 2 else 0
    candidates = probe.candidates(min(len(rows) for rows, _ in folds), columns)
    placements = None
    if protocol == "paper":
        choice, val_auc = _paper_search(probe, Z, y, folds, candidates)
    else:
        choice, placements = _strict_search(probe, X, Z, y, folds, candidates)
        val_auc = float(placements[y == 1].mean())
    final.set_params(**choice).fit_head(Z, y)
    return Fitted(final, choice, val_auc, placements)


def prior_correction(y: np.ndarray) -> np.ndarray:
    """What takes the classes' sizes out of the log-odds, so that 0.5 can find a rare class."""
    return np.array([-logit(y.mean())])


def make_folds(
    y: np.ndarray, protocol: str, seed: int, groups: np.ndarray | None = None
) -> list[Fold]:
    return paper_folds(y, seed) if protocol == "paper" else strict_folds(y, seed, groups)


def paper_folds(y: np.ndarray, seed: int) -> list[Fold]:
    rows = np.arange(len(y))
    if len(y) <= 3:
        return []
    if len(y) <= 12:
        held = [np.array(pair) for pair in itertools.combinations(rows, 2)]
    elif len(y) < 128:
        from sklearn.model_selection import StratifiedKFold

        count = min(6, int(np.bincount(y).max()))
        held = [
            out for _, out in StratifiedKFold(count, shuffle=True, random_state=seed).split(y, y)
        ]
    else:
        held = [rows[-min(len(y) // 5, 100) :]]
    folds = [(np.delete(rows, out), out) for out in held]
    return [fold for fold in folds if all(0 < y[side].sum() < len(side) for side in fold)]


def strict_folds(y: np.ndarray, seed: int, groups: np.ndarray | None = None) -> list[Fold]:
    """Stratified group folds: as many as the rarer class can fill, up to five."""
    groups = np.arange(len(y)) if groups is None else groups
    _, firsts, group = np.unique(groups, return_index=True, return_inverse=True)
    count = min(STRICT_FOLDS, *(len(np.unique(group[y == label])) for label in (0, 1)))
    if count < 2:
        return []
    # Groups are dealt out in turn. Those with both classes go between the two pure kinds, so that
    # each class is dealt in one run and reaches every fold.
    place = np.array([0, 2, 1])[stats.strata(y, group)]
    shuffled = np.argsort(firsts)[np.random.default_rng(seed).permutation(len(firsts))]
    dealt = np.empty(len(firsts), int)
    dealt[shuffled[np.argsort(place[firsts][shuffled], kind="stable")]] = np.arange(len(firsts))
    fold = dealt[group] % count
    return [(np.flatnonzero(fold != i), np.flatnonzero(fold == i)) for i in range(count)]


def _paper_search(
    probe: Probe, Z: Any, y: np.ndarray, folds: list[Fold], candidates: list[Candidate]
) -> tuple[Candidate, float]:
    """The first candidate with the best mean AUC. `Z` has seen the held-out rows: the leak."""
    trials = [probe.trials(Z[rows], y[rows], Z[held], candidates) for rows, held in folds]
    best, best_auc = candidates[0], -1.0
    for candidate, *scores in zip(candidates, *trials, strict=True):
        aucs = [stats.auc(y[held], s) for (_, held), s in zip(folds, scores, strict=True)]
        if (mean := float(np.mean(aucs))) > best_auc:
            best, best_auc = candidate, mean
        if best_auc == 1:
            break  # nothing later can beat it
    return best, best_auc


def _strict_search(
    probe: Probe, X: Any, Z: Any, y: np.ndarray, folds: list[Fold], candidates: list[Candidate]
) -> tuple[Candidate, np.ndarray]:
    """The candidate whose held-out probabilities have the best class-balanced Brier score.

    That is steadier than AUC, and makes 0.5 a sensible decision point. Each fold is scored with the
    choice of the others, so that the validation AUC is free of the luck of the search.
    """

    def trials(some: list[Candidate], fold: Fold) -> np.ndarray:
        rows, held = fold
        if probe.fixed_features:
            return np.array(list(probe.trials(Z[rows], y[rows], Z[held], some)))
        own = X[rows]
        inner = clone(probe).fit_features(own, y[rows])
        features = (inner.features(own), y[rows], inner.features(X[held]))
        return np.array(list(probe.trials(*features, some)))

    # On narrow features a fit is mostly Python, and threads would only wait for each other.
    wide = Z.ndim == 2 and Z.shape[1] >= THREADED_COLUMNS
    each: Any = partial(threads.each, rows=len(y)) if wide else map
    screened = len(folds)
    if probe.costly:
        screened = min(-(-SCREENING_ROWS // len(folds[0][1])), screened)
    tables = list(each(partial(trials, candidates), folds[:screened]))
    errors = np.array(
        [
            _brier(table + prior_correction(y), y[held])
            for table, (_, held) in zip(tables, folds, strict=False)
        ]
    )
    # A candidate that says the same of every row errs little on scarce data, and is of no use.
    errors += np.any([np.ptp(table, axis=1) == 0 for table in tables], axis=0)
    best = int(np.argmin(errors.sum(axis=0)))
    by_others = np.argmin(errors.sum(axis=0) - errors, axis=1) if screened > 1 else [best]

    later = each(partial(trials, [candidates[best]]), folds[screened:])
    scores = [table[i] for table, i in zip(tables, by_others, strict=True)] + [
        table[0] for table in later
    ]
    placements = np.empty(len(y))
    for (_, held), own in zip(folds, scores, strict=True):
        placements[held] = stats.placements(y[held], own)
    return candidates[best], placements


def _brier(log_odds: np.ndarray, y: np.ndarray) -> np.ndarray:
    squares = np.square(expit(log_odds) - y)
    return np.asarray(squares[:, y == 0].mean(axis=1) + squares[:, y == 1].mean(axis=1)) / 2
