"""Applies a fitted probe to one text's tokens: as they arrive, or each alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from interp_probe.config import SEQUENCE_TOKENS
from interp_probe.probes.base import Probe
from interp_probe.probes.ranking import columns

TOKENS_AT_ONCE = 256


@dataclass(frozen=True)
class TokenScorer:
    """Its methods take one [tokens, width] array for each of `pools`, sparse if of latents."""

    probe: Probe
    reads: str
    pools: Sequence[str]

    def running(self, tokens: Sequence[Any], start: int = 0) -> np.ndarray:
        """The text's score as it stands after each token, from the one at `start` on."""
        return self._scores(tokens, start, alone=False)

    def alone(self, tokens: Sequence[Any]) -> np.ndarray:
        """Each token's score, as if it were the only one."""
        if self.reads == "dense":  # a maximum is blind to the values that fall short
            tokens = [
                np.maximum(own, np.median(own, axis=0)) if pool == "max" else own
                for own, pool in zip(tokens, self.pools, strict=True)
            ]
        return self._scores(tokens, 0, alone=True)

    def _scores(self, tokens: Sequence[Any], start: int, alone: bool) -> np.ndarray:
        pools, total = ["last"] * len(tokens) if alone else self.pools, tokens[0].shape[0]
        X: Any
        if self.reads == "sequences":
            most = 1 if alone else SEQUENCE_TOKENS
            X = [tokens[0][max(end - most, 0) : end] for end in range(start + 1, total + 1)]
        elif self.reads == "latents":  # only the probe's own latents are ever dense
            latents = self.probe.latents_
            own = sparse.csr_array(_so_far(columns(tokens[0], latents), pools[0])[start:])
            shape = (total - start, tokens[0].shape[1])
            X = sparse.csr_array((own.data, latents[own.indices], own.indptr), shape)
        else:
            X = np.hstack([own[start:] for own in map(_so_far, tokens, pools, strict=True)])
        blocks = (X[i : i + TOKENS_AT_ONCE] for i in range(0, total - start, TOKENS_AT_ONCE))
        return np.concatenate([self.probe.decision_function(block) for block in blocks])


def _so_far(values: np.ndarray, pool: str) -> np.ndarray:
    """For each token, it and all before it, pooled."""
    if pool == "mean":
        sums = values.cumsum(axis=0, dtype=float)
        return np.asarray(sums / np.arange(1, len(sums) + 1)[:, None], np.float32)
    return np.maximum.accumulate(values) if pool == "max" else values
