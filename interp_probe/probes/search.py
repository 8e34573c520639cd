"""Search, validate, refit and test. Every probe in every analysis goes through this one loop."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from sklearn import metrics
from sklearn.base import clone

from interp_probe.data.dataset import Labels
from interp_probe.data.folds import Fold, make_folds
from interp_probe.data.targets import decide
from interp_probe.probes.base import Candidate, Probe
from interp_probe.support import stats, threads

# A costly probe's candidates are compared on the first folds that hold this many rows.
SCREENING_ROWS = 150
THREADED_COLUMNS = 256


@dataclass(frozen=True)
class Fitted:
    probe: Probe  # refitted on all the training rows
    choice: Candidate
    validation: float | None  # the AUC or R²; None if there were too few rows to hold any out
    contributions: np.ndarray | None = None  # of each training row while held out; strict only
    scores: np.ndarray | None = None  # the same rows' scores

    @classmethod
    def validated(
        cls,
        probe: Probe,
        choice: Candidate,
        labels: Labels,
        folds: Sequence[Fold],
        by_fold: Sequence[np.ndarray],
    ) -> Fitted:
        """`by_fold` holds the scores of each fold's held-out rows."""
        contributions = labels.out_of_fold(folds, by_fold)
        scores = np.zeros((len(labels), *by_fold[0].shape[1:]))  # a row in no fold has no score
        scores[np.concatenate([held for _, held in folds])] = np.concatenate(by_fold)
        return cls(probe, choice, labels.estimate(contributions).value, contributions, scores)

    def test(self, X: Any, labels: Labels) -> Tested:
        return Tested(labels, self.probe.decision_function(X))


@dataclass(frozen=True)
class Tested:
    labels: Labels
    scores: np.ndarray
    threshold: float = 0.5  # for two classes

    def take(self, rows: np.ndarray) -> Tested:
        return Tested(self.labels.take(rows), self.scores[rows], self.threshold)

    @cached_property
    def contributions(self) -> np.ndarray:
        return self.labels.contributions(self.scores)

    @cached_property
    def estimate(self) -> stats.Estimate:
        return self.labels.estimate(self.contributions)

    @property
    def metric(self) -> float:
        """The AUC, its mean over the classes, or R²."""
        return self.estimate.value

    @property
    def predictions(self) -> np.ndarray:
        return decide(self.labels.target, self.scores, self.threshold)

    @property
    def accuracy(self) -> float:
        return float(np.mean(self.predictions == self.labels.y))

    @property
    def f1(self) -> float:
        y, said = self.labels.y, self.predictions
        return float(metrics.f1_score(y, said, average="weighted", zero_division=0))

    @property
    def errors(self) -> np.ndarray:
        return np.asarray(np.abs(self.predictions - self.labels.y))

    @property
    def confusion(self) -> list[list[int]]:
        codes = range(len(self.labels.target.classes))
        return list(
            metrics.confusion_matrix(self.labels.y, self.predictions, labels=codes).tolist()
        )

    def against(self, *others: Tested) -> stats.Estimate:
        """How much higher the metric is than the mean of others', paired on the same rows."""
        if all(np.array_equal(self.scores, other.scores) for other in others):
            return stats.Estimate(0.0, 0.0)
        theirs = np.mean([other.contributions for other in others], axis=0)
        return self.labels.estimate(self.contributions - theirs)


def fit(
    probe: Probe,
    X: Any,
    labels: Labels,
    protocol: str = "strict",
    seed: int = 42,
    rivals: Mapping[int, Any] | None = None,
) -> Fitted:
    """Choose among the probe's candidates on the training rows alone, and refit the winner.

    If `X` was itself chosen by validation, `rivals` holds, by fold, what would have been chosen
    in its place without that fold.
    """
    labels = Labels.of(labels.y, labels.target, labels.groups, labels.weights)
    with threads.fitting(len(labels)):
        return _fit(probe, X, labels, protocol, make_folds(labels, protocol, seed), rivals or {})


def out_of_fold(probe: Probe, X: Any, labels: Labels, folds: Sequence[Fold]) -> np.ndarray:
    """Each row's score by a twin of this fitted probe that was not trained on it."""
    twins = (clone(probe).fit_labels(X[rows], labels.take(rows)) for rows, _ in folds)
    by_fold = [
        twin.decision_function(X[held]) + probe.offset_
        for twin, (_, held) in zip(twins, folds, strict=True)
    ]
    return np.asarray(Fitted.validated(probe, {}, labels, folds, by_fold).scores)


def _fit(
    probe: Probe,
    X: Any,
    labels: Labels,
    protocol: str,
    folds: list[Fold],
    rivals: Mapping[int, Any],
) -> Fitted:
    final = clone(probe).fit_features(X, labels)
    final.classes_ = np.arange(len(labels.target.classes))
    if protocol == "strict" and probe.calibrated:
        final.offset_ = labels.target.offset(labels.y, labels.weights)
    Z = final.features(X)
    if not folds:
        final.fit_head(Z, labels)
        # The paper lets the training AUC stand in.
        return Fitted(
            final, {}, stats.auc(labels.y, final.head(Z)) if protocol == "paper" else None
        )

    columns = Z.shape[1] if Z.ndim == 2 else 0
    candidates = probe.candidates(min(len(rows) for rows, _ in folds), columns)
    if protocol == "paper":
        choice, validation = _paper_search(probe, Z, labels, folds, candidates)
        final.set_params(**choice).fit_head(Z, labels)
        return Fitted(final, choice, validation)
    choice, by_fold = _strict_search(probe, X, Z, labels, folds, candidates, final.offset_, rivals)
    final.set_params(**choice).fit_head(Z, labels)
    return Fitted.validated(final, choice, labels, folds, by_fold)


def _paper_search(
    probe: Probe, Z: Any, labels: Labels, folds: list[Fold], candidates: list[Candidate]
) -> tuple[Candidate, float]:
    """The first candidate with the best mean AUC. `Z` has seen the held-out rows: the leak."""
    trials = [probe.trials(Z[rows], labels.take(rows), Z[held], candidates) for rows, held in folds]
    best, best_auc = candidates[0], -1.0
    for candidate, *scores in zip(candidates, *trials, strict=True):
        aucs = [stats.auc(labels.y[held], s) for (_, held), s in zip(folds, scores, strict=True)]
        if (mean := float(np.mean(aucs))) > best_auc:
            best, best_auc = candidate, mean
        if best_auc == 1:
            break  # nothing later can beat it
    return best, best_auc


def _strict_search(
    probe: Probe,
    X: Any,
    Z: Any,
    labels: Labels,
    folds: list[Fold],
    candidates: list[Candidate],
    offset: Any,
    rivals: Mapping[int, Any],
) -> tuple[Candidate, list[np.ndarray]]:
    """The candidate with the least held-out loss, which is steadier than AUC.

    Each fold is scored with the choice of the others, so that validation is free of the luck of
    the search.
    """
    target = labels.target

    def trials(some: list[Candidate], fold: int) -> np.ndarray:
        (rows, held), own = folds[fold], labels.take(folds[fold][0])
        if probe.fixed_features and fold not in rivals:
            return np.array(list(probe.trials(Z[rows], own, Z[held], some))) + offset
        source = rivals.get(fold, X)
        inner = clone(probe).fit_features(part := source[rows], own)
        features = (inner.features(part), own, inner.features(source[held]))
        return np.array(list(probe.trials(*features, some))) + offset

    # On narrow features a fit is mostly Python, and threads would only wait for each other.
    wide = Z.ndim == 2 and Z.shape[1] >= THREADED_COLUMNS
    each: Any = partial(threads.each, rows=len(labels)) if wide else map
    screened = len(folds)
    if probe.costly:
        screened = min(-(-SCREENING_ROWS // len(folds[0][1])), screened)
    tables = list(each(partial(trials, candidates), range(screened)))
    losses = np.array(
        [
            [target.loss(labels.y[held], scores, labels.weights[held]) for scores in table]
            for table, (_, held) in zip(tables, folds, strict=False)
        ]
    )
    # A candidate that says the same of every row errs little on scarce data, and is of no use.
    alike = [(table == table[:, :1]).reshape(len(table), -1).all(axis=1) for table in tables]
    losses += np.any(alike, axis=0) * losses.max()
    best = int(np.argmin(losses.sum(axis=0)))
    by_others = np.argmin(losses.sum(axis=0) - losses, axis=1) if screened > 1 else [best]

    scores = [table[i] for table, i in zip(tables, by_others, strict=True)]
    rest = each(partial(trials, [candidates[best]]), range(screened, len(folds)))
    scores += [table[0] for table in rest]
    return candidates[best], scores
