"""Held-out class scores for every text, from several views of it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np
from scipy import linalg, sparse
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer

from interp_probe.checks.data import AuditData
from interp_probe.checks.encoders import MIDDLE_HOOK
from interp_probe.probes import kept
from interp_probe.support import threads
from interp_probe.support.progress import track
from interp_probe.support.words import tokens

NEIGHBOURS, MOST_NEIGHBOURS = 15, 10_000  # and the texts that they are sought among
LANDMARKS = 1600
ROWS_AT_ONCE = 4096
PENALTIES = (0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0)
JITTER = 1e-3  # keeps the kernel invertible in float32 when texts are alike
MOST_CHARACTERS = 1500

_eigh = partial(linalg.eigh, driver="evd", check_finite=False)


def views(data: AuditData, texts: Sequence[str]) -> Iterator[Any]:
    """Matrices with rows of unit length, one at a time, so that they are not all in memory."""
    yield _unit(data.extractor.dense(texts, "mean"))
    if not data.settings.quick:
        yield _unit(data.extractor.dense(texts, "last"))
        yield from map(_unit, data.encoder.layers(texts, [MIDDLE_HOOK, data.encoder.hook], "mean"))
        if data.small_encoder is not data.encoder:
            yield _unit(data.small_encoder.dense(texts, "mean"))
    yield _tfidf(list(texts), tokenizer=tokens, token_pattern=None, ngram_range=(1, 2))
    ends = [text[-MOST_CHARACTERS:] for text in texts]  # spelling and style need no more
    yield _tfidf(ends, analyzer="char_wb", ngram_range=(2, 5), lowercase=False)


class KernelRidge:
    """Kernel ridge regression whose leave-one-out predictions, for any targets, cost no refit.

    Past `LANDMARKS` rows the kernel is approximated from that many, so time grows with the rows.
    """

    def __init__(self, X: Any):
        kernel = _kernel(X[:LANDMARKS])
        likeness = kernel(X[:LANDMARKS])
        likeness.flat[:: len(likeness) + 1] += JITTER
        if X.shape[0] <= LANDMARKS:
            values, vectors = _eigh(likeness)
            self.basis = vectors * np.sqrt(values.clip(0))
        else:
            whiten = linalg.lapack.strtri(linalg.cholesky(likeness))[0]
            self.basis = np.empty((X.shape[0], LANDMARKS), np.float32)
            parts = [slice(i, i + ROWS_AT_ONCE) for i in range(0, X.shape[0], ROWS_AT_ONCE)]
            for part in parts:
                self.basis[part] = kernel(X[part]) @ whiten
            values, vectors = _eigh(self.basis.T @ self.basis)
            for part in parts:
                self.basis[part] @= vectors
        self.shrink = (1 / (values[:, None] + PENALTIES)).astype(np.float32)
        blocks = np.array_split(self.basis, len(self.basis) // ROWS_AT_ONCE + 1)
        self.leverage = np.concatenate([np.square(block) @ self.shrink for block in blocks])

    def held_out(self, targets: np.ndarray, groups: np.ndarray | None = None) -> np.ndarray:
        """Each row's [rows, outputs] scores as if it, or its group, had been left out.

        The penalty is the best one for leaving one row out.
        """
        targets = (targets - targets.mean(axis=0)).astype(np.float32)
        products = self.basis.T @ targets
        fits = [self.basis @ (shrink[:, None] * products) for shrink in self.shrink.T]
        tables = [
            (fit - own[:, None] * targets) / (1 - own[:, None])
            for fit, own in zip(fits, self.leverage.T, strict=True)
        ]
        best = int(np.argmin([np.square(table - targets).sum() for table in tables]))
        table, shrink = tables[best], self.shrink[:, best]
        for rows in _members(groups):
            own = self.basis[rows]
            if len(rows) <= len(shrink):  # Woodbury's identity, in the group's own dimensions
                kept = np.eye(len(rows)) - (own * shrink) @ own.T
                table[rows] = targets[rows] - np.linalg.solve(
                    kept, targets[rows] - fits[best][rows]
                )
            else:
                rest = (np.diag(1 / shrink) - own.T @ own, products - own.T @ targets[rows])
                table[rows] = own @ np.linalg.solve(*rest)
        return np.asarray(table)


def held_out_views(data: AuditData, texts: list[str], targets: Sequence[np.ndarray]) -> np.ndarray:
    """[targets, views, texts, outputs]. The costly part is shared between the targets."""
    groups = data.distinct.groups if data.task.columns.group else None

    def fit(view: Any) -> kept.Arrays:
        slow = len(texts) >= threads.LARGE_ROWS
        with track("Scoring labels from another view of the text") if slow else nullcontext():
            ridge = KernelRidge(view)
        return {"scores": np.array([ridge.held_out(own, groups) for own in targets])}

    def held_out(view: Any) -> Any:
        return kept.arrays((view, targets, groups), partial(fit, view))["scores"]

    tables = list(threads.each(held_out, views(data, texts), len(texts)))
    nearest = neighbours(_unit(data.encoder.dense(texts, "mean")), groups)
    tables.append([own[nearest].mean(axis=1) - own.mean(axis=0) for own in targets])
    return np.array(tables).swapaxes(0, 1)


def neighbours(X: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """[rows, `NEIGHBOURS`]: each row's nearest, outside its own group."""
    groups, found = np.arange(len(X)) if groups is None else groups, []
    count = max(min(NEIGHBOURS, len(X) // 4), 1)
    for start in range(0, len(X), LANDMARKS):
        own = slice(start, start + LANDMARKS)
        likeness = X[own] @ X[:MOST_NEIGHBOURS].T
        likeness[groups[own, None] == groups[:MOST_NEIGHBOURS]] = -np.inf
        found.append(np.argpartition(likeness, -count, axis=1)[:, -count:].copy())
    return np.concatenate(found)


def _members(groups: np.ndarray | None) -> list[np.ndarray]:
    """The rows of each group that has several."""
    if groups is None:
        return []
    order = np.argsort(groups, kind="stable")
    return [
        own for own in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1) if len(own) > 1
    ]


def _kernel(landmarks: Any) -> Callable[[Any], np.ndarray]:
    """Likeness to each landmark: the cosine for words, and a bell curve in it for activations."""
    if sparse.issparse(landmarks):
        columns = landmarks.T.tocsr()
        return lambda X: np.asarray((X @ columns).toarray())
    return lambda X: np.asarray(np.exp(X @ landmarks.T - 1))


def _unit(X: np.ndarray) -> np.ndarray:
    X = (X - X.mean(axis=0)) / (X.std(axis=0) + 1e-6)
    return np.asarray(X / (np.linalg.norm(X, axis=1, keepdims=True) + 1e-6))


def _tfidf(texts: list[str], **options: Any) -> Any:
    counts = HashingVectorizer(
        alternate_sign=False, norm=None, dtype=np.float32, **options
    ).transform(texts)
    return TfidfTransformer(sublinear_tf=True).fit_transform(counts).astype(np.float32)
