"""From the tokens of one text to one row."""

import numpy as np

from interp_probe.activations.store import Row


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
