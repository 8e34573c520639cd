"""Sparse probes on chosen latents, validated without the leak that choosing them would cause."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from interp_probe.data.dataset import Labels
from interp_probe.data.folds import strict_folds
from interp_probe.probes import search
from interp_probe.probes.linear import SparseProbe
from interp_probe.probes.ranking import columns, rank_latents


class Refits:
    def __init__(
        self, X: Any, train: Labels, protocol: str, seed: int, forced: Collection[int] = ()
    ):
        """`X` is sparse [rows, latents]. `forced` latents were named, and not found by rank."""
        self.rows, self.X = X, X.tocsc()  # it is read a few latents at a time
        self.train, self.protocol, self.seed, self.forced = train, protocol, seed, set(forced)
        self.ranking: list[int] = rank_latents(X, train).tolist()
        self._fits: dict[tuple[int, ...], search.Fitted] = {}

    def fit(self, latents: Sequence[int]) -> search.Fitted:
        key = tuple(sorted(latents))
        if key not in self._fits:
            probe = SparseProbe(len(key), latents=list(key))
            if self.protocol == "paper":
                self._fits[key] = search.fit(probe, self.X, self.train, "paper", self.seed)
            else:
                validated = self.validate(key)
                probe.set_params(**validated.choice).fit_labels(self.X, self.train)
                probe.classes_, probe.offset_ = validated.probe.classes_, validated.probe.offset_
                self._fits[key] = replace(validated, probe=probe)
        return self._fits[key]

    def validate(self, latents: Collection[int]) -> search.Fitted:
        """Nested validation: each fold takes as many latents, by its own ranking.

        The latents were ranked with every row's label, so on noise they would validate well. A
        fold is told only which ones were passed over.
        """
        wanted = set(latents) - self.forced
        depth = max((i + 1 for i, latent in enumerate(self.ranking) if latent in wanted), default=0)
        passed = list(set(self.ranking[:depth]).difference(latents))
        tops = [own[~np.isin(own, passed)][: len(wanted)] for own in self._fold_rankings]
        pool = np.unique(np.concatenate([list(latents), *tops]))
        probe = SparseProbe(len(latents), normalise=False)
        return search.fit(probe, columns(self.X, pool), self.train, "strict", self.seed)

    @cached_property
    def _fold_rankings(self) -> list[np.ndarray]:
        folds = strict_folds(self.train, self.seed)
        return [rank_latents(self.rows[rows], self.train.take(rows)) for rows, _ in folds]
