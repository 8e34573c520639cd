"""A control that uses no model: what do the words alone tell?"""

from typing import Any, Self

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
        from sklearn.feature_extraction.text import TfidfVectorizer

        self.vectoriser_ = TfidfVectorizer(
            tokenizer=tokens, token_pattern=None, ngram_range=(1, 2), sublinear_tf=True
        ).fit(X)
        return self

    def features(self, X: Any) -> Any:
        return self.vectoriser_.transform(X)
