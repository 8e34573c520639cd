"""A control that uses no model: what do the words alone tell?"""

from typing import Any, Self

import numpy as np

from interp_probe.probes.base import Candidate, Probe
from interp_probe.support.words import tokens


class TfidfProbe(Probe):
    """L2 logistic regression on TF-IDF of words, punctuation and pairs of them. X holds texts."""

    def __init__(self, C: float = 1.0):
        self.C = C

    def fit_features(self, X: Any, y: np.ndarray) -> Self:
        from sklearn.feature_extraction.text import TfidfVectorizer

        self.vectoriser_ = TfidfVectorizer(
            tokenizer=tokens, token_pattern=None, ngram_range=(1, 2), sublinear_tf=True
        ).fit(X)
        return self

    def features(self, X: Any) -> Any:
        return self.vectoriser_.transform(X)

    def fit_head(self, Z: Any, y: np.ndarray) -> None:
        from sklearn.linear_model import LogisticRegression

        # The dual form suits many more columns than rows.
        self.model_ = LogisticRegression(
            C=self.C, solver="liblinear", dual=True, max_iter=2000, tol=1e-2, random_state=0
        ).fit(Z, y)

    def head(self, Z: Any) -> np.ndarray:
        return np.asarray(self.model_.decision_function(Z))

    def candidates(self, rows: int, columns: int) -> list[Candidate]:
        return [{"C": C} for C in (100.0, 10.0, 1.0)]
