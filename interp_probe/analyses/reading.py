"""What a probe reads of a text, and its scores on texts of any length."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import joblib
import numpy as np

from interp_probe.data.passages import combined, passages
from interp_probe.data.targets import Target
from interp_probe.model import rows
from interp_probe.model.extractor import Extractor, read_once, view_of
from interp_probe.model.runner import Job, Runner
from interp_probe.probes.base import Probe
from interp_probe.probes.tokens import TokenScorer
from interp_probe.results.probes import View, Window


class Source(NamedTuple):
    extractor: Extractor
    pool: str


@dataclass(frozen=True)
class Reading:
    """Several sources share one model, and their dense rows lie side by side."""

    kind: str  # "dense", "latents", "sequences" or "texts"
    sources: tuple[Source, ...]

    @property
    def views(self) -> list[View]:
        return [View(hook=extractor.hook, pool=pool) for extractor, pool in self.sources]

    @property
    def extractor(self) -> Extractor:
        """The deepest, whose activations depend on all the weights that the others' do."""
        return self.sources[-1].extractor

    @property
    def runner(self) -> Runner:
        return self.extractor.runner

    def features(self, texts: Sequence[str]) -> Any:
        if len(self.sources) == 1:
            return self.extractor.features(self.kind, texts, self.sources[0].pool)
        read_once([(extractor, view_of(pool)) for extractor, pool in self.sources], texts)
        return np.hstack([extractor.dense(texts, pool) for extractor, pool in self.sources])

    def scorer(self, probe: Probe) -> TokenScorer:
        return TokenScorer(probe, self.kind, [own.pool for own in self.sources])

    def tokens(self, activations: np.ndarray) -> Any:
        return self.extractor.encode(activations) if self.kind == "latents" else activations

    def too_long(self, texts: Sequence[str], window: Window | None) -> np.ndarray:
        """Whether each text is to be scored in passages."""
        return self.runner.lengths(texts) > window.beyond if window else np.zeros(len(texts), bool)

    def passages(self, texts: Sequence[str], window: Window | None) -> list[list[str]]:
        return [
            passages(text, window, self.runner.role) if window and long else [text]
            for text, long in zip(texts, self.too_long(texts, window), strict=True)
        ]

    def token_scores(self, probe: Probe, texts: Sequence[str]) -> list[tuple[Any, Any]]:
        """Each text's tokens: their offsets, and their scores alone. The texts must have some."""
        scorer, hooks = self.scorer(probe), [view.hook for view in self.views]
        cut = rows.each_text(lambda at, *tokens: {"offsets": at, "scores": scorer.alone(tokens)})
        key = joblib.hash([scorer, hooks, self.extractor.info.sae_fingerprint])
        store = self.runner.store(hooks[-1], "a probe's token scores", of=key)
        job = Job(hooks, store, lambda offsets, *arrays: cut(offsets, *map(self.tokens, arrays)))
        self.runner.fill([job], store.missing(texts))
        return store.read(texts, ["offsets", "scores"], lambda *arrays: arrays)


def by_text(scores: np.ndarray, groups: Sequence[Sequence[str]]) -> list[np.ndarray]:
    """The scores of all passages, parted by their text."""
    return np.split(scores, np.cumsum(list(map(len, groups)))[:-1])


def text_scores(scores: np.ndarray, groups: Sequence[Sequence[str]], target: Target) -> np.ndarray:
    """One score for each text, from those of all passages."""
    if len(scores) == len(groups):
        return scores
    return np.array(
        [combined(own, target) if own[1:].size else own[0] for own in by_text(scores, groups)]
    )
