"""Sparse probes on chosen latents, validated without the leak that choosing them would cause."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from interp_probe.data.dataset import Labels
from interp_probe.data.folds import strict_folds
from interp_probe.probes import search
from interp_probe.probes.kept import fit_once
from interp_probe.probes.linear import SparseProbe
from interp_probe.probes.ranking import columns, rank_latents
from interp_probe.support.stats import Estimate


class Refits:
    def __init__(
        self, X: Any, train: Labels, protocol: str, seed: int, forced: Collection[int] = ()
    ):
        """`X` is sparse [rows, latents]. `forced` latents were named, and not found by rank."""
        self.rows, self.X = X, X.tocsc()  # it is read a few latents at a time
        self.train, self.protocol, self.seed, self.forced = train, protocol, seed, set(forced)
        self.ranking: list[int] = rank_latents(X, train).tolist()
        self._validated: dict[frozenset[int], search.Fitted] = {}
        self._fits: dict[tuple[int, ...], search.Fitted] = {}

    def fit(self, latents: Sequence[int]) -> search.Fitted:
        key = tuple(sorted(latents))
        if key not in self._fits:
            probe = SparseProbe(len(key), latents=list(key))
            if self.protocol == "paper":
                self._fits[key] = fit_once(probe, self.X, self.train, "paper", self.seed)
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
        if (key := frozenset(latents)) in self._validated:
            return self._validated[key]
        wanted = key - self.forced
        depth = max((i + 1 for i, latent in enumerate(self.ranking) if latent in wanted), default=0)
        passed = list(set(self.ranking[:depth]).difference(latents))
        tops = [own[~np.isin(own, passed)][: len(wanted)] for own in self._fold_rankings]
        pool = np.unique(np.concatenate([list(latents), *tops]))
        probe = SparseProbe(len(latents), normalise=False)
        fitted = fit_once(probe, columns(self.X, pool), self.train, "strict", self.seed)
        return self._validated.setdefault(key, fitted)

    def loss(self, whole: Sequence[int], some: Sequence[int]) -> Estimate | None:
        """The validation AUC that is lost by keeping only `some`, paired on the same rows."""
        before, after = (self.validate(own).contributions for own in (whole, some))
        return None if before is None or after is None else self.train.estimate(before - after)

    def weights(self, latents: Sequence[int]) -> dict[int, tuple[float, float]]:
        """Each latent's weight, and its difference of means, for the class where that is widest."""
        probe, train = self.fit(latents).probe, self.train
        gaps = self.X[:, probe.latents_].T @ train.target.ranking_weights(train.y, train.weights)
        widest = np.arange(len(gaps)), np.abs(gaps).argmax(axis=1)
        pairs = zip(
            probe.coef_.reshape(gaps.shape)[widest].tolist(), gaps[widest].tolist(), strict=True
        )
        return dict(zip(probe.latents_.tolist(), pairs, strict=True))

    def agreement(self, latents: Sequence[int]) -> dict[int, float]:
        """1 where a latent's weight says what it says alone, -1 where it opposes, 0 for none."""
        probe = self.fit(latents).probe
        used = probe.latents_[probe.coef_.reshape(len(latents), -1).any(axis=1)]
        weights = self.weights(latents).items()
        return {i: (-1 if weight * gap < 0 else 1) * (i in used) for i, (weight, gap) in weights}

    @cached_property
    def _fold_rankings(self) -> list[np.ndarray]:
        folds = strict_folds(self.train, self.seed)
        return [rank_latents(self.rows[rows], self.train.take(rows)) for rows, _ in folds]
