"""Held-out class scores for every text, from several views of it."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import linalg, sparse
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer

from interp_probe.latents.likeness import embedder
from interp_probe.model.extractor import Extractor
from interp_probe.support.words import tokens

ENCODER = "sentence-transformers/all-mpnet-base-v2"
ENCODER_HOOKS = ["blocks.6.hook_resid_post", "blocks.11.hook_resid_post"]
LANDMARKS = 1600
ROWS_AT_ONCE = 4096
PENALTIES = (0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0)
JITTER = 1e-3  # keeps the kernel invertible in float32 when texts are alike
MOST_CHARACTERS = 1500

_eigh = partial(linalg.eigh, driver="evd", check_finite=False)


def views(extractor: Extractor, texts: Sequence[str], quick: bool) -> Iterator[Any]:
    """Matrices with rows of unit length, one at a time, so that they are not all in memory."""
    yield _unit(extractor.dense(texts, "mean"))
    if not quick:
        yield _unit(extractor.dense(texts, "last"))
        device, limit = extractor.runner.device, extractor.runner.max_tokens
        yield _unit(embedder(device, limit).dense(texts, "mean"))
        encoder = Extractor(ENCODER, ENCODER_HOOKS[-1], device=device, max_tokens=limit)
        yield from map(_unit, encoder.layers(texts, ENCODER_HOOKS, "mean"))
    ends = [text[-MOST_CHARACTERS:] for text in texts]
    yield _tfidf(ends, tokenizer=tokens, token_pattern=None, ngram_range=(1, 2))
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

    def held_out(self, y: np.ndarray, classes: int) -> np.ndarray:
        """[rows, classes]: each row's scores as if it had been left out, at the best penalty."""
        targets = np.eye(classes, dtype=np.float32)[y]
        targets -= targets.mean(axis=0)
        coefficients = self.basis.T @ targets
        tables = (
            (self.basis @ (shrink[:, None] * coefficients) - own[:, None] * targets)
            / (1 - own[:, None])
            for shrink, own in zip(self.shrink.T, self.leverage.T, strict=True)
        )
        return min(tables, key=lambda table: float(np.square(table - targets).sum()))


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
