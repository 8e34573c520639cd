"""Texts, a model and an SAE in; cached features out. A warm call loads neither."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from interp_probe.errors import InputError
from interp_probe.model import hub, rows
from interp_probe.model.fit import check_fit
from interp_probe.model.runner import Job, Runner
from interp_probe.model.sae_source import SaeSource
from interp_probe.model.sample import SAMPLE_TEXTS
from interp_probe.model.store import LAYOUT, Row, Store
from interp_probe.model.trace import Trace, make_traces
from interp_probe.results.base import CutTexts, Features
from interp_probe.support.progress import track
from interp_probe.support.storage import digest, remember

if TYPE_CHECKING:
    from interp_probe.model.sae import Sae

PROMOTED_TOKENS = 8
ENCODE_ROWS = 4096
TOKEN_ARRAYS = ("offsets", "counts", "ids", "values")
ONE_TOKEN = ("last", "cls")  # the poolings that need no other token's latents


class Extractor:
    """The features of one model at one hook. The SAE's own settings fill in what is not given."""

    def __init__(
        self,
        model: str | hub.Checkpoint | None = None,
        hook: str | None = None,
        sae: str | None = None,
        device: str = "auto",
        dtype: str = "auto",
        max_tokens: int | None = 1024,
        prepend_bos: bool = True,
        legacy: bool = False,
        role: str | None = None,
        revision: str | None = None,
        adapter: str | None = None,
    ):
        """With no `max_tokens`, texts are read whole.

        `legacy` reads texts as release 0.2.0 did, for the probes that it fitted.
        """
        self.source = (
            SaeSource(sae, device, model if isinstance(model, str) else None) if sae else None
        )
        facts = self.source.facts if self.source else None
        if facts:
            model, hook = model or facts.model, hook or facts.hook
        if not model or (facts and not hook):
            lacking = "hook" if model else "model"
            raise InputError(f"The SAE does not say which {lacking} it reads. Give --{lacking}.")
        self.checkpoint = hub.locate(model, revision, adapter) if isinstance(model, str) else model
        self.hook = hook or self.checkpoint.default_hook
        prepend_bos = facts.prepend_bos if facts else prepend_bos
        self._options = (device, dtype, max_tokens, prepend_bos, legacy, role)
        self.runner = Runner(self.checkpoint, [self.hook], *self._options)
        self._stores: dict[str, Store] = {}
        self._checked = legacy  # the SAE passed when the probe was fitted

    @property
    def width(self) -> int:
        return self._source.facts.width

    @property
    def neuronpedia_id(self) -> str | None:
        return self._source.facts.neuronpedia_id

    @property
    def identity(self) -> str:
        """Changes with the model's files, the hook or the SAE."""
        return digest(self.checkpoint.stamp, self.hook, self.source and repr(self.source.facts))

    def cut_texts(self, texts: Sequence[str]) -> CutTexts:
        runner = self.runner
        return CutTexts(cut=runner.count_cut(texts), of=len(texts), tokens=runner.token_limit)

    def at(self, hooks: Sequence[str]) -> list[Extractor]:
        """The same model at other hooks, with no SAE. This one serves at its own."""
        return [
            self if hook == self.hook else Extractor(self.checkpoint, hook, None, *self._options)
            for hook in hooks
        ]

    @property
    def info(self) -> Features:
        return Features(
            model=self.checkpoint.name,
            revision=self.checkpoint.revision,
            adapter=self.checkpoint.adapter_name,
            files=digest(self.checkpoint.stamp),
            weights=self.runner.facts["weights"][self.hook],
            hook=self.hook,
            sae=self.source.name if self.source else None,
            sae_fingerprint=self.source.facts.fingerprint if self.source else None,
            max_tokens=self.runner.max_tokens,
            prepend_bos=self.runner.prepend_bos,
            role=self.runner.role,
            device=self.runner.hardware["device"],
            dtype=self.runner.hardware["dtype"],
        )

    def features(self, kind: str, texts: Sequence[str], pool: str) -> Any:
        """What a probe of some kind reads: "dense", "latents", "sequences" or "texts"."""
        if kind == "texts":
            return np.fromiter(texts, object)
        if kind == "sequences":
            return self.sequences(texts)
        return self.latents(texts, pool) if kind == "latents" else self.dense(texts, pool)

    def dense(self, texts: Sequence[str], pool: str = "last") -> np.ndarray:
        """[texts, model width]"""
        return np.stack(self._run(texts, view_of(pool)).read(texts, [pool], np.asarray))

    def layers(self, texts: Sequence[str], hooks: Sequence[str], pool: str) -> list[np.ndarray]:
        """`dense` at several hooks, from one forward pass."""
        share_model(extractors := self.at(hooks))
        read_once([(extractor, view_of(pool)) for extractor in extractors], texts)
        return [extractor.dense(texts, pool) for extractor in extractors]

    def sequences(self, texts: Sequence[str]) -> np.ndarray:
        """An array that holds, for each text, the activations of its last tokens."""
        found = np.empty(len(texts), dtype=object)
        for i, row in enumerate(self._run(texts, "sequence").read(texts, ["values"], np.asarray)):
            found[i] = row
        return found

    def latents(self, texts: Sequence[str], pool: str = "last") -> sparse.csr_array:
        """Sparse [texts, SAE width]."""
        store = self._store(f"latents {pool}")
        if missing := store.missing(texts):
            self._check(missing)
            self._run(missing, view_of(pool, "latents"))
            with store.writer() as add:
                for start in range(0, len(missing), ENCODE_ROWS):
                    some = missing[start : start + ENCODE_ROWS]
                    for text, row in zip(some, self._pooled_latents(some, pool), strict=True):
                        add(text, row)
        ids, values = zip(*store.read(texts, ["ids", "values"], lambda *row: row), strict=True)
        starts = np.cumsum([0, *map(len, ids)])
        arrays = (np.concatenate(values), np.concatenate(ids), starts)
        return sparse.csr_array(arrays, shape=(len(texts), self.width))

    def check_latents(self, latents: Sequence[int]) -> None:
        if outside := [latent for latent in latents if not 0 <= latent < self.width]:
            raise InputError(
                f"There is no latent {outside[0]}: ids run from 0 to {self.width - 1}."
            )

    def traced_latents(self, texts: Sequence[str], pool: str, traced: Sequence[str]) -> Any:
        """`latents`, for a caller that will want traces of some texts next: each is run once."""
        self._run(traced, "latents")
        return self.latents(texts, pool)

    def traces(self, texts: Sequence[str], latents: Sequence[int]) -> list[Trace]:
        """Each latent's activation on every token."""
        column = np.full(self.width, -1)
        column[list(latents)] = np.arange(len(latents))

        def select(*arrays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            offsets, counts, ids, values = arrays
            wanted = np.flatnonzero(column[ids] >= 0)
            tokens = counts.cumsum().searchsorted(wanted, "right")
            table = np.zeros((len(counts), len(latents)), np.float32)
            table[tokens, column[ids[wanted]]] = values[wanted]
            return offsets, table

        found = self._run(texts, "latents").read(texts, TOKEN_ARRAYS, select)
        return make_traces(self.runner.rendered(texts), found)

    def codes(self, texts: Sequence[str]) -> list[tuple[np.ndarray, sparse.csr_array]]:
        """For each text, its tokens' offsets, and all their latents as sparse [tokens, width]."""

        def table(*arrays: np.ndarray) -> tuple[np.ndarray, sparse.csr_array]:
            offsets, counts, ids, values = arrays
            parts = (values, ids, np.append(0, counts.cumsum()))
            return offsets, sparse.csr_array(parts, shape=(len(counts), self.width))

        return self._run(texts, "latents").read(texts, TOKEN_ARRAYS, table)

    def projection(self, texts: Sequence[str], direction: np.ndarray, zero: float = 0) -> Trace:
        """Each token's activation along a direction, measured from `zero`."""
        found = self._run(texts, "sequence").read(
            texts,
            ["offsets", "values"],
            lambda at, values: (at, values @ direction[:, None] - zero),
        )
        return make_traces(self.runner.rendered(texts), found)[0]

    def promoted(self, latents: Sequence[int]) -> list[list[str]]:
        """The next tokens that each latent's decoder direction makes likelier."""

        def compute() -> list[list[str]]:
            from interp_probe.model.vocabulary import promoted_tokens

            directions = self._source.sae.directions(list(latents))
            return promoted_tokens(self.checkpoint, directions, PROMOTED_TOKENS)

        if not self._in_stream:
            return [[] for _ in latents]
        key = (LAYOUT, self.checkpoint.stamp, self._source.facts.fingerprint, list(latents))
        return remember("promoted", key, compute)

    @property
    def _source(self) -> SaeSource:
        if self.source is None:
            raise InputError(
                f"This needs an SAE for {self.checkpoint.name}. Give --sae or --preset, or make "
                "one with `interp-probe train-sae`."
            )
        return self.source

    @property
    def _in_stream(self) -> bool:
        """Whether the hook reads the residual stream, or something that is added to it."""
        return not self.hook.endswith(("hook_z", "hook_post", ".input"))

    @cached_property
    def _centred(self) -> bool:
        # TransformerLens centres only models whose norms subtract the mean anyway.
        wanted = self._source.facts.centred and self._in_stream
        return wanted and "rms_norm_eps" not in self.checkpoint.config

    def _for_sae(self, activations: np.ndarray) -> np.ndarray:
        return (
            activations - activations.mean(axis=1, keepdims=True) if self._centred else activations
        )

    def _check(self, texts: Sequence[str]) -> Sae:
        def tokens(extractor: Extractor, some: Sequence[str]) -> np.ndarray:
            return self._for_sae(np.concatenate(extractor.sequences(some).tolist()))

        def at_home() -> np.ndarray:
            facts = self._source.facts
            model = facts.model or self.checkpoint.name
            return tokens(
                Extractor(model, facts.hook, self._source.name, *self._options[:3]), SAMPLE_TEXTS
            )

        sae = self._source.sae
        if not self._checked:
            with track("Checking that the SAE fits the model"):
                sample, name = tokens(self, SAMPLE_TEXTS), str(self.checkpoint)
                check_fit(sae, name, self.hook, sample, lambda: tokens(self, texts[:64]), at_home)
            self._checked = True
        return sae

    def _store(self, view: str) -> Store:
        if view not in self._stores:
            key = {}
            if view.startswith("latents"):
                facts = self._source.facts
                key = {"sae": facts.fingerprint + facts.architecture, "centred": self._centred}
            self._stores[view] = self.runner.store(self.hook, view, **key)
        return self._stores[view]

    def _job(self, view: str) -> Job:
        cut = rows.latents(self.encode) if view == "latents" else rows.CUTS[view]
        return Job([self.hook], self._store(view), cut)

    def _run(self, texts: Sequence[str], view: str) -> Store:
        """The store of a view that comes straight from the model, with these texts in it."""
        read_once([(self, view)], texts)
        return self._store(view)

    def encode(self, activations: np.ndarray) -> sparse.csr_array:
        """The SAE's latents for [tokens, width] activations."""
        return self._source.sae.encode(self._for_sae(activations))

    def _pooled_latents(self, texts: list[str], pool: str) -> list[Row]:
        if pool not in ONE_TOKEN:
            names = ["counts", "ids", "values"]
            return self._store("latents").read(
                texts, names, lambda *row: rows.pool_sparse(pool, *row)
            )
        last = self.dense(texts, pool)
        codes = self.encode(last)
        # A text with no tokens has no latents, whatever the SAE makes of zeros.
        return [rows.sparse_rows(codes, i, i + int(row.any())) for i, row in enumerate(last)]


def view_of(pool: str, kind: str = "dense") -> str:
    """What the model must leave in the store, for features of this kind and pooling."""
    if kind == "latents" and pool not in ONE_TOKEN:
        return "latents"
    return "cls" if pool == "cls" else "pooled"


def share_model(extractors: Sequence[Extractor]) -> None:
    """Let one copy of a model serve all those that read it alike."""
    alike = defaultdict(list)
    for extractor in extractors:
        alike[extractor.checkpoint, extractor._options].append(extractor)
    for (checkpoint, options), group in alike.items():
        hooks = list(dict.fromkeys(extractor.hook for extractor in group))
        able = (own.runner for own in group if set(hooks) <= set(own.runner.hooks))
        runner = next(able, None) or Runner(checkpoint, hooks, *options)
        for extractor in group:
            if extractor.runner is not runner:
                extractor.runner, extractor._stores = runner, {}


def read_once(wanted: Sequence[tuple[Extractor, str]], texts: Sequence[str]) -> None:
    """Fill the stores of these views, in one forward pass for the extractors of each model."""
    for runner in dict.fromkeys(extractor.runner for extractor, _ in wanted):
        missing: dict[str, None] = {}
        jobs: dict[Path, Job] = {}
        for extractor, view in wanted:
            if extractor.runner is runner and (lacking := extractor._store(view).missing(texts)):
                if view == "latents":
                    extractor._check(lacking)
                missing |= dict.fromkeys(lacking)
                # Pooled rows cost nothing more, and nearly every study wants them next.
                jobs |= {job.store.folder: job for job in map(extractor._job, (view, "pooled"))}
        runner.fill(list(jobs.values()), list(missing))
