"""The contract that every probe keeps."""

from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone

from interp_probe.data.dataset import Labels
from interp_probe.data.targets import of_classes
from interp_probe.support import threads

Candidate = dict[str, Any]


class Probe(ClassifierMixin, BaseEstimator):
    """An estimator in two stages: features (scaling, PCA, chosen latents), then a head.

    A search fits the first stage once for all candidates. Everything learned is an array in an
    attribute that ends in "_", which is what lets one function save any probe.
    """

    # Costly probes compare their candidates on part of the folds only.
    costly: ClassVar[bool] = False
    # Whether the scores are log-odds, which a prior correction can be added to.
    calibrated: ClassVar[bool] = True
    # Added to the scores. A search sets it, to score as if the classes were equally common.
    offset_: Any = 0.0

    @property
    def fixed_features(self) -> bool:
        """Whether the first stage learns nothing from the rows, so that folds can share it."""
        return type(self).fit_features is Probe.fit_features

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit with the constructor's settings, and no search.

        Args:
            X: Features, of shape [rows, width].
            y: Each row's class, of two or more.
            sample_weight: Each row's weight. By default they are equal.
        """
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("A probe needs two classes or more, but y has one.")
        self.__dict__.pop("offset_", None)
        return self.fit_labels(X, Labels.of(codes, weights=sample_weight))

    def fit_labels(self, X: Any, labels: Labels) -> Self:
        with threads.fitting(len(labels)):
            self.fit_head(self.fit_features(X, labels).features(X), labels)
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """The log-odds of the later of two classes, [rows]; or logits, [rows, classes]."""
        return np.asarray(self.head(self.features(X)) + self.offset_)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Probabilities, [rows, classes], in the order of `classes_`."""
        return of_classes(self.classes_.tolist()).probabilities(self.decision_function(X))

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class of each row."""
        return np.asarray(self.classes_[self.predict_proba(X).argmax(axis=1)])

    def fit_features(self, X: Any, labels: Labels) -> Self:
        return self

    def features(self, X: Any) -> Any:
        return np.asarray(X)

    def fit_head(self, Z: Any, labels: Labels) -> None:
        raise NotImplementedError

    def head(self, Z: Any) -> np.ndarray:
        raise NotImplementedError

    def direction(self) -> np.ndarray | None:
        """The scores' slope in the activation, [width] or [classes, width], if it has one."""
        return None

    def candidates(self, rows: int, columns: int) -> list[Candidate]:
        """The settings to try, for training folds of at least this size."""
        return [{}]

    def trials(
        self, Z: Any, labels: Labels, held: Any, candidates: list[Candidate]
    ) -> Iterator[Any]:
        """Each candidate's scores on `held`. Subclasses share work between candidates."""
        for candidate in candidates:
            trial = clone(self).set_params(**candidate)
            trial.fit_head(Z, labels)
            yield trial.head(held)


class Standardised(Probe):
    def fit_features(self, X: Any, labels: Labels) -> Self:
        X = np.asarray(X, dtype=np.float32)
        self.mean_, scale = X.mean(axis=0), X.std(axis=0)
        self.scale_ = np.where(scale > 1e-6 * np.abs(self.mean_), scale, 1).astype(np.float32)
        return self

    def features(self, X: Any) -> np.ndarray:
        return np.asarray((np.asarray(X, dtype=np.float32) - self.mean_) / self.scale_)


def standard_scores(y: np.ndarray) -> tuple[np.ndarray, float, float]:
    """A number in units that penalties and learning rates suit, with its mean and spread."""
    mean, spread = float(y.mean()), float(y.std()) or 1.0
    return (y - mean) / spread, mean, spread


def log_spaced(top: int) -> list[int]:
    """The paper's ten counts from 1 to `top`, truncated as its code does: 100 comes out as 99."""
    return list(map(int, np.unique(np.logspace(0, np.log2(top), num=10, base=2, dtype=int))))
