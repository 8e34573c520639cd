"""Concepts: a topic, source or style that many rows share, and that no one word carries.

A topic is measured by a family of words. A source is one of two clusters that hardly any row lies
between. Neither measure may hold the label itself, or balancing would take the task away too.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np
from sklearn.cluster import KMeans
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import euclidean_distances
from sklearn.preprocessing import normalize

from interp_probe.data.dataset import Dataset
from interp_probe.errors import listed
from interp_probe.latents.likeness import embed
from interp_probe.model.extractor import Extractor
from interp_probe.results.pruning import ConceptKind
from interp_probe.support.words import WORD, tokens

MOST_ROWS = 2000  # that a concept is learned from
MOST_WORDS = 6000
FAMILY_WORDS, SHOWN_WORDS = 8, 5
KIN = 0.3  # the cosine from which a word may join a family
PENALTY, ROUNDS = 10, 8  # of self-training


@dataclass(frozen=True, eq=False)
class Concept:
    kind: ConceptKind
    name: str
    words: Sequence[str]
    measure: Callable[[Dataset], np.ndarray]  # [rows, measures]: what balancing evens out
    score: Callable[[Dataset], np.ndarray]  # above 0 in the rows that have it

    def present(self, rows: Dataset) -> np.ndarray:
        return self.score(rows) > 0


class Space:
    """Some rows' words, meanings and styles, from which concepts are made."""

    def __init__(self, rows: Dataset, encoder: Extractor, model: Extractor):
        self.rows = rows.each_class(max(MOST_ROWS // len(rows.counts), 1))
        self.encoder, self.model = encoder, model
        counts = Counter(word for text in self.rows.examples for word in _words(text))
        self.words = [word for word, count in counts.most_common(MOST_WORDS) if count > 1]
        counter = CountVectorizer(analyzer=_words, vocabulary=self.words or [""])
        # Every candidate is measured on the same few sets of rows.
        self._read = lru_cache(8)(lambda texts: (counter.transform(texts), embed(encoder, texts)))

    def has(self, rows: Dataset) -> Any:
        """Sparse [rows, words]."""
        return self._read(tuple(rows.examples))[0]

    def vectors(self, phrases: Sequence[str]) -> np.ndarray:
        """Less what all words share, so that unrelated ones have a cosine near 0."""
        return np.asarray(normalize(embed(self.encoder, phrases) - self._origin))

    def topic(self, phrase: str, gaps: np.ndarray, name: str | None = None) -> Concept:
        """The phrase, widened by the words near it that have `gaps` (Rocchio's feedback)."""
        (seed,), vectors = self.vectors([phrase]), self._vectors
        weights = np.maximum(vectors @ seed - KIN, 0) * self.telling(gaps)
        family = [i for i in np.argsort(-weights)[:FAMILY_WORDS] if weights[i] > 0]
        centre = np.sqrt(weights[family]) @ vectors[family] if family else seed
        nearness = np.maximum(vectors @ centre, 0)
        words = [self.words[i] for i in family[:SHOWN_WORDS]]
        (meaning,) = embed(self.encoder, [name or ", ".join(words[:3]) or phrase])

        def measure(rows: Dataset) -> np.ndarray:
            nearest = self.has(rows).multiply(nearness).max(axis=1).toarray()
            return np.column_stack([nearest, self.meanings(rows) @ meaning])

        units = 1 / (measure(self.rows).std(axis=0) + 1e-9)
        cut = two_means(measure(self.rows) @ units)
        name = f'"{name}"' if name else f"the topic of {listed(words)}"
        return Concept("topic", name, words, measure, lambda rows: measure(rows) @ units - cut)

    def source(self, start: np.ndarray | None = None) -> tuple[Concept, float] | None:
        """Two clusters, by self-training from the scores `start`, or from k-means.

        No label is used. The figure is the share of the rows that lie between the clusters.
        """
        features, (basis, values, axes) = self._features, self._svd
        if start is None:
            start = KMeans(2, n_init=3, random_state=0).fit_predict(basis[:, :50] * values[:50])
        shrink = values**2 / (values**2 + PENALTY)
        leverage, scores = basis**2 @ shrink, start
        for _ in range(ROUNDS):  # ridge regression, with each row left out in turn
            side = scores > two_means(scores)
            if not 0 < side.sum() < len(side):
                return None
            target = side - side.mean()
            scores = (basis @ (shrink * (target @ basis)) - leverage * target) / (1 - leverage)
        low, high = scores[~side].mean(), scores[side].mean()
        between = float(np.mean(np.abs(scores - (low + high) / 2) < (high - low) / 6))
        marks = [_marks(self.rows.examples, own) for own in (side, ~side)]
        sign = 1 if marks[0].total() >= marks[1].total() else -1
        weights = (values / (values**2 + PENALTY) * (target @ basis)) @ axes

        def score(rows: Dataset) -> np.ndarray:
            return np.asarray(sign * (features(rows) @ weights - (low + high) / 2))

        ours, theirs = (list(own) for own in marks[::sign])
        name = f"the kind of text that has {listed(ours)}" if ours else "one of two kinds of text"
        name += f" (the rest has {listed(theirs[:3])})" * bool(theirs)
        return Concept("source", name, ours, lambda rows: score(rows)[:, None] > 0, score), between

    def clusters(self, count: int) -> list[Concept]:
        """Topics by k-means on the texts' meanings, each named by the words that mark it."""
        centres = (
            KMeans(count, n_init=1, random_state=0).fit(self.meanings(self.rows)).cluster_centers_
        )

        def margin(place: int, rows: Dataset) -> np.ndarray:
            distances = euclidean_distances(self.meanings(rows), centres)
            return np.asarray(np.delete(distances, place, axis=1).min(axis=1) - distances[:, place])

        def topic(place: int) -> Concept:
            score = partial(margin, place)
            words = list(_marks(self.rows.examples, score(self.rows) > 0))
            return Concept(
                "topic",
                f"the topic of {listed(words)}",
                words,
                lambda rows: score(rows)[:, None],
                score,
            )

        return list(map(topic, range(count)))

    def meanings(self, rows: Dataset) -> np.ndarray:
        return np.asarray(self._read(tuple(rows.examples))[1])

    def telling(self, gaps: np.ndarray) -> np.ndarray:
        """Each word's gap, discounted as far as the word is common on both sides."""
        return np.asarray(gaps * np.clip(gaps / (2 * self._rates), 0, 1))

    @cached_property
    def _rates(self) -> np.ndarray:
        return np.asarray(self.has(self.rows).mean(axis=0)).ravel()

    @cached_property
    def _origin(self) -> np.ndarray:
        return np.asarray(embed(self.encoder, self.words).mean(axis=0))

    @cached_property
    def _vectors(self) -> np.ndarray:
        return self.vectors(self.words)

    @cached_property
    def _features(self) -> Callable[[Dataset], np.ndarray]:
        """The encoder's meaning beside the probed model's activations, which also show style."""

        def views(rows: Dataset) -> list[np.ndarray]:
            return [self.meanings(rows), self.model.dense(rows.examples, "mean")]

        moments = [(own.mean(axis=0), own.std(axis=0) + 1e-6) for own in views(self.rows)]

        def features(rows: Dataset) -> np.ndarray:
            pairs = zip(views(rows), moments, strict=True)
            return np.hstack([normalize((own - mean) / sd) for own, (mean, sd) in pairs]) / 2**0.5

        return features

    @cached_property
    def _svd(self) -> Any:
        return np.linalg.svd(self._features(self.rows), full_matrices=False)


def two_means(scores: np.ndarray) -> float:
    """The cut that leaves the least variance on its two sides (Otsu's method)."""
    ordered = np.sort(scores - scores.mean())
    below = np.arange(1, len(ordered))
    place = int(np.argmax(ordered.cumsum()[:-1] ** 2 / (below * below[::-1])))
    return float(ordered[place : place + 2].mean() + scores.mean())


def _words(text: str) -> list[str]:
    return list(dict.fromkeys(word for word in WORD.findall(text.lower()) if word[0].isalpha()))


def _marks(texts: Sequence[str], inside: np.ndarray) -> Counter[str]:
    """The words and marks that are common inside and rare outside."""
    has, names = _table(tuple(texts))
    here, there = (np.asarray(has[own].mean(axis=0)).ravel() for own in (inside, ~inside))
    telling = (here - there) * (here / (here + there)) ** 8
    best = np.argsort(-telling, kind="stable")[:SHOWN_WORDS]
    return Counter({names[i]: telling[i] for i in best if telling[i] > 0})


@lru_cache(maxsize=1)
def _table(texts: tuple[str, ...]) -> tuple[Any, np.ndarray]:
    counter = CountVectorizer(tokenizer=tokens, token_pattern=None, binary=True)
    return counter.fit_transform(texts), counter.get_feature_names_out()
