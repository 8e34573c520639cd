"""Groups texts that are near copies of each other, in time that grows with their number."""

import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise, product
from typing import cast

import numpy as np
from scipy import sparse
from scipy.cluster.hierarchy import DisjointSet
from scipy.sparse.csgraph import connected_components

from interp_probe.data.example import Example, is_pair
from interp_probe.support.words import WORD, tokens

LEAST_OVERLAP = 0.7  # the weighted Jaccard index of two texts' words and word pairs
SURE_OVERLAP, LEAST_PECULIAR = 0.9, 6  # with less overlap, sure copies share so many rare ones
LEAST_PART = 0.5  # of a text, for one that it contains whole
# What more texts than this share is a template, or just the language, and weighs ever less.
RARE = 10
MOST_SHARE = 0.1  # of the texts in one group, or small steps would chain them all together
HASHES, BAND_WIDTHS = 20, (2, 3)
NEIGHBOURS = 3  # that a text is compared with, in each bucket
END_CHARACTERS = 1000


def near_groups(texts: Sequence[str], sure: bool = False) -> np.ndarray:
    """For each text, the first one of its group: single linkage, the closest pairs first.

    `sure` leaves apart the texts that may only have been made from one template.
    """
    if sure and texts and all(map(is_pair, texts)):  # one passage may go with many questions
        sides = zip(*(cast(Example, pair).segments for pair in texts), strict=True)
        first, second = (_groups(tuple(text for _, text in side), sure) for side in sides)
        return _firsts(first * len(texts) + second)
    return _groups(tuple(texts), sure).copy()


def linked(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """For each row, the first of those that either grouping ties it to."""
    rows = np.arange(len(a))
    edges = (np.tile(rows, 2), np.concatenate([_firsts(a), _firsts(b)]))
    graph = sparse.coo_array((np.ones(2 * len(a)), edges), shape=(len(a), len(a)))
    return _firsts(connected_components(graph, directed=False)[1])


def _firsts(groups: np.ndarray) -> np.ndarray:
    _, firsts, group = np.unique(groups, return_index=True, return_inverse=True)
    return np.asarray(firsts[group])


@lru_cache(maxsize=6)  # a sweep splits one task many times
def _groups(texts: tuple[str, ...], sure: bool) -> np.ndarray:
    group = np.arange(len(texts))
    if not texts:
        return group
    shingles = _shingles(texts)
    counts = np.bincount(shingles.indices)
    weights = np.minimum(RARE / counts, 1)
    a, b = _candidates(shingles, weights)
    both, sizes, mass = (
        shingles[a].multiply(shingles[b]),
        np.diff(shingles.indptr),
        shingles @ weights,
    )
    overlap = both @ weights / (mass[a] + mass[b] - both @ weights)
    least, most = np.sort([sizes[a], sizes[b]], axis=0)
    contained = (np.diff(both.indptr) == least) & (least >= LEAST_PART * most)
    peculiar = both @ (counts <= RARE // 2) >= LEAST_PECULIAR
    close = np.flatnonzero(
        contained | (overlap >= np.where(peculiar | (not sure), LEAST_OVERLAP, SURE_OVERLAP))
    )

    joined, largest = DisjointSet(np.union1d(a[close], b[close])), max(MOST_SHARE * len(texts), 5)
    for pair in close[np.argsort(-overlap[close], kind="stable")]:
        if joined.subset_size(a[pair]) + joined.subset_size(b[pair]) <= largest:
            joined.merge(a[pair], b[pair])
    for members in joined.subsets():
        group[list(members)] = min(members)
    return group


def _shingles(texts: Sequence[str]) -> sparse.csr_array:
    """[texts, words and word pairs], whatever their case, spacing and punctuation."""
    numbers: dict[object, int] = {}
    ids: list[int] = []
    starts = [0]
    for text in texts:
        ends = text[:END_CHARACTERS] + text[END_CHARACTERS:][-END_CHARACTERS:]
        ends = unicodedata.normalize("NFKC", ends).casefold()
        words = WORD.findall(ends) or tokens(ends)
        own = dict.fromkeys([*words, *pairwise(words)])
        ids += [numbers.setdefault(shingle, len(numbers)) for shingle in own]
        starts.append(len(ids))
    return sparse.csr_array((np.ones(len(ids), np.float32), ids, starts)).sorted_indices()


def _candidates(shingles: sparse.csr_array, weights: np.ndarray) -> np.ndarray:
    """[2, pairs] of texts that agree on a band of weighted MinHash values."""
    rng, count = np.random.default_rng(0), shingles.shape[0]
    draws = (rng.exponential(1 / weights)[shingles.indices] for _ in range(HASHES))
    hashes = np.array([np.minimum.reduceat(draw, shingles.indptr[:-1]) for draw in draws])
    pairs = []
    for start, width in product(range(HASHES), BAND_WIDTHS):
        band = hashes.take(range(start, start + width), axis=0, mode="wrap").prod(axis=0)
        order = np.argsort(band, kind="stable")
        for step in range(1, NEIGHBOURS + 1):
            a, b = order[:-step], order[step:]
            pairs.append((a * count + b)[band[a] == band[b]])
    return np.array(np.divmod(np.unique(np.concatenate(pairs)), count))
