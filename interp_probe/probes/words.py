"""A control that uses no model: what do the words alone tell?"""

import json
from typing import Any, Self

import numpy as np

from interp_probe.data.dataset import Labels
from interp_probe.probes.linear import LinearProbe
from interp_probe.probes.paths import sparse_path
from interp_probe.support.words import tokens


class TfidfProbe(LinearProbe):
    """An L2 linear model on TF-IDF of words, punctuation and pairs of them. X holds texts."""

    solve = staticmethod(sparse_path)
    grid = [100.0, 10.0, 1.0]

    def __init__(self, C: float = 1.0):
        self.C = C

    def fit_features(self, X: Any, labels: Labels) -> Self:
        self._vectoriser = _vectoriser().fit(X)
        terms = json.dumps(self._vectoriser.get_feature_names_out().tolist())
        self.terms_, self.idf_ = np.frombuffer(terms.encode(), np.uint8), self._vectoriser.idf_
        return self

    @property
    def terms(self) -> list[str]:
        return list(json.loads(self.terms_.tobytes()))

    def features(self, X: Any) -> Any:
        if not hasattr(self, "_vectoriser"):  # only its arrays are kept
            self._vectoriser = _vectoriser(vocabulary=self.terms)
            self._vectoriser.idf_ = self.idf_
        return self._vectoriser.transform(X)


def _vectoriser(**options: Any) -> Any:
    from sklearn.feature_extraction.text import TfidfVectorizer

    return TfidfVectorizer(
        tokenizer=tokens, token_pattern=None, ngram_range=(1, 2), sublinear_tf=True, **options
    )
