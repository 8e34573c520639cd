"""Finds the layer and the pooling that a probe should read, from one forward pass."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from interp_probe.analyses.reading import Source
from interp_probe.config import ProbeSettings
from interp_probe.data.dataset import Dataset
from interp_probe.data.folds import Fold, strict_folds
from interp_probe.model.extractor import Extractor, read_once, view_of
from interp_probe.probes import kept, stack
from interp_probe.probes.search import Fitted
from interp_probe.support import threads
from interp_probe.support.progress import track

POOLS = ("last", "mean", "max")
BLOCKS = 4  # tried by default, from the first to the model's usual one


@dataclass(frozen=True)
class Choice:
    source: Source
    rivals: dict[int, Source]  # by fold, what would have been chosen in its place without that fold


@dataclass(frozen=True)
class Search:
    fits: dict[Source, stack.ViewFit]
    eligible: list[Source]  # the others serve only an SAE, or the table of layers
    train: Dataset
    folds: list[Fold]

    def best(self, at: Extractor | None = None) -> Choice:
        among = [own for own in self.fits if own.extractor is at] if at else self.eligible
        *by_fold, best = stack.best_views([self.fits[own] for own in among], self.train, self.folds)
        return Choice(among[best], {fold: among[i] for fold, i in enumerate(by_fold) if i != best})

    def stacked(self, among: Sequence[Source]) -> tuple[Fitted, tuple[Source, ...]]:
        fitted, used = stack.stack([self.fits[own] for own in among], self.train, self.folds)
        return fitted, tuple(among[i] for i in used)


def block_of(extractor: Extractor) -> int:
    number = re.search(r"\d+", extractor.hook)
    return int(number[0]) if number else 0


def asked(settings: ProbeSettings, first: Extractor) -> list[Extractor]:
    """One extractor for each block of `--layers`."""
    numbers = [number for number in settings.layers if number != "all"]
    return _after(first, range(first.checkpoint.depth) if "all" in settings.layers else numbers)


def usual(first: Extractor) -> list[Extractor]:
    """Shallowest first. None is deeper than the usual hook, so they cost no more."""
    blocks = np.ceil(np.linspace(0, block_of(first), BLOCKS)[:-1]).astype(int)
    return [*_after(first, [block for block in blocks if block < block_of(first)]), first]


def search(
    settings: ProbeSettings,
    layers: Sequence[Extractor],
    shown: Sequence[Extractor],
    saes: Sequence[Extractor],
    train: Dataset,
    later: list[str],
) -> Search | None:
    """Among `layers`; those `shown` are only measured. None if there is no choice to make.

    All the extractors must share their model. Texts that are wanted `later` join the same pass.
    """
    pools = [settings.pool] if settings.pool else POOLS
    every = list(dict.fromkeys([*layers, *saes, *shown]))
    folds = strict_folds(train, settings.seed)
    if not folds or (len(every) * len(pools) == 1 and not settings.layers):
        return None
    wanted = [(own, view_of(pools[0])) for own in every]
    read_once(
        wanted + [(own, view_of(pools[-1], "latents")) for own in saes], train.examples + later
    )

    def fit(source: Source) -> stack.ViewFit:
        X = source.extractor.dense(train.examples, source.pool)
        key = (X, kept.of_labels(train), settings.seed)
        found = kept.arrays(key, lambda: vars(stack.fit_view(X, train, folds)))
        advance(1)
        return stack.ViewFit(**found)

    def at_hook(own: Extractor) -> list[stack.ViewFit]:  # a store serves one thread at a time
        return [fit(Source(own, pool)) for pool in pools]

    sources = [Source(own, pool) for own in every for pool in pools]
    with (
        track("Trying layers and poolings", len(sources)) as advance,
        threads.fitting(len(train)),
    ):
        fits = [fit for own in threads.each(at_hook, every, len(train)) for fit in own]
    eligible = [own for own in sources if own.extractor in layers]
    return Search(dict(zip(sources, fits, strict=True)), eligible, train, folds)


def _after(first: Extractor, blocks: Sequence[int]) -> list[Extractor]:
    return first.at([f"blocks.{block}.hook_resid_post" for block in sorted(set(blocks))])
