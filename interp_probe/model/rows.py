"""From the tokens of a text to the row that is stored for it."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from interp_probe.config import SEQUENCE_TOKENS
from interp_probe.model.store import Row

# One row for each text of a batch, from their offsets and each hook's [tokens, width] array.
Cut = Callable[..., list[Row]]


def each_text(make: Callable[..., Row]) -> Cut:
    """`make` gets one text's offsets, and its tokens at each hook."""

    def cut(offsets: list[np.ndarray], *arrays: Any) -> list[Row]:
        ends = np.cumsum(list(map(len, offsets))).tolist()
        return [
            make(at, *(tokens[end - len(at) : end] for tokens in arrays))
            for end, at in zip(ends, offsets, strict=True)
        ]

    return cut


def latents(encode: Callable[[np.ndarray], sparse.csr_array]) -> Cut:
    cut = each_text(lambda at, codes: {"offsets": at} | sparse_rows(codes, 0, len(at)))
    return lambda offsets, activations: cut(offsets, encode(activations))


CUTS: dict[str, Cut] = {
    "cls": lambda _, firsts: [{"cls": row} for row in firsts],
    "pooled": each_text(lambda _, tokens: pool_dense(tokens)),
    "sequence": each_text(
        lambda at, tokens: {"offsets": at[-SEQUENCE_TOKENS:], "values": tokens[-SEQUENCE_TOKENS:]}
    ),
}


def sparse_rows(codes: sparse.csr_array, start: int, end: int) -> Row:
    starts = codes.indptr[start : end + 1]
    own = slice(starts[0], starts[-1])
    return {
        "counts": np.diff(starts).astype(np.int32),
        "ids": codes.indices[own].astype(np.int32),
        "values": codes.data[own],
    }


def pool_dense(tokens: np.ndarray) -> Row:
    """Every pooling of a [tokens, width] array. A text with no tokens gives zeros."""
    if not len(tokens):
        tokens = np.zeros((1, tokens.shape[1]), np.float32)
    return {"last": tokens[-1].copy(), "mean": tokens.mean(axis=0), "max": tokens.max(axis=0)}


def pool_sparse(pool: str, counts: np.ndarray, ids: np.ndarray, values: np.ndarray) -> Row:
    """The mean or maximum of each latent, where token t has `counts[t]` of the ids and values."""
    latents, place, active = np.unique(ids, return_inverse=True, return_counts=True)
    if pool == "mean":
        pooled = np.bincount(place, values, len(latents)) / max(len(counts), 1)
    else:
        # A signed latent's maximum is negative only if it is never silent.
        pooled = np.where(active == len(counts), -np.inf, 0).astype(np.float32)
        np.maximum.at(pooled, place, values)
    return {"ids": latents[pooled != 0], "values": pooled[pooled != 0].astype(np.float32)}
