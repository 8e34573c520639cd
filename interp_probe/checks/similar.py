"""Groups texts that are nearly the same, in time that grows with their number."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import HashingVectorizer

LEAST_OVERLAP = 0.8  # of two texts' words and word pairs, whatever their case and punctuation
BANDS = 12
HASHES_A_BAND = 3
MOST_CHARACTERS = 2000


def near_groups(texts: Sequence[str]) -> np.ndarray:
    """For each text, the first one of its group. Candidates come from MinHash, and are checked."""
    shingles = HashingVectorizer(
        token_pattern=r"\w+", ngram_range=(1, 2), n_features=2**30, binary=True, norm=None
    ).transform(text[:MOST_CHARACTERS] for text in texts)
    worded = np.flatnonzero(np.diff(shingles.indptr))
    group = np.arange(len(texts))
    if not len(worded):
        return group
    ids, rng = shingles.indices.astype(np.uint64), np.random.default_rng(0)
    for _ in range(BANDS):
        signature = np.zeros(len(worded), np.uint64)
        for multiplier in rng.integers(2**63, size=HASHES_A_BAND, dtype=np.uint64):
            signature ^= np.minimum.reduceat(ids * (2 * multiplier + 1), shingles.indptr[worded])
        _, first, bucket = np.unique(signature, return_index=True, return_inverse=True)
        later = first[bucket] != np.arange(len(worded))
        rows, others = worded[later], worded[first[bucket]][later]
        close = _are_close(shingles, rows, others)
        group[rows[close]] = np.minimum(group[rows[close]], others[close])
    while (group != group[group]).any():
        group = group[group]
    # Small steps can chain unlike texts together, as in data made from a template.
    every = np.arange(len(texts))
    return np.where(_are_close(shingles, every, group), group, every)


def _are_close(shingles: Any, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    sizes = np.diff(shingles.indptr)
    shared = np.asarray(shingles[rows].multiply(shingles[others]).sum(axis=1)).ravel()
    return np.asarray(shared >= LEAST_OVERLAP * (sizes[rows] + sizes[others] - shared))
