"""From the tokens of a text to the row that is stored for it."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from interp_probe.model.store import Row

SEQUENCE_TOKENS = 256  # multi-token probes read this many, from the end

Encode = Callable[[np.ndarray], sparse.csr_array]


def cut_batch(
    view: str,
    activations: np.ndarray,
    offsets: list[np.ndarray],
    encode: Encode,
) -> list[Row]:
    """One row for each text of a batch, in the view "pooled", "cls", "sequence" or "latents"."""
    if view == "cls":
        return [{"cls": row} for row in activations]
    bounds = np.cumsum([0, *map(len, offsets)]).tolist()
    spans = list(zip(bounds, bounds[1:], offsets, strict=False))
    if view == "pooled":
        return [pool_dense(activations[start:end]) for start, end, _ in spans]
    if view == "sequence":
        last = slice(-SEQUENCE_TOKENS, None)
        return [{"offsets": at[last], "values": activations[a:b][last]} for a, b, at in spans]
    codes = encode(activations)
    return [{"offsets": at} | sparse_rows(codes, start, end) for start, end, at in spans]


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
