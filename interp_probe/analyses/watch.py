"""A saved probe beside a live model."""

import sys
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
import torch

from interp_probe.analyses.reading import Reading
from interp_probe.data import passages
from interp_probe.data.targets import Number, Target
from interp_probe.errors import InputError
from interp_probe.model.identity import FLOAT32_ANYWHERE, is_near
from interp_probe.model.live import Tap, Turns
from interp_probe.model.tokens import Tokenizer, within
from interp_probe.probes.base import Probe
from interp_probe.results.probes import ProbeHeader

ROUNDED_MODEL = 0.1  # the relative error of an activation, in a model of half precision

_checked: WeakKeyDictionary[Any, list[float]] = WeakKeyDictionary()  # each model's last witness


class Watch(Sequence[np.ndarray]):
    """For each text of the latest batch, the probe's probability after each token that it pools.

    It can be read while the model generates, from a stopping criterion for one, or afterwards.
    For many classes an array is [tokens, classes], and for a number it holds the predictions.
    """

    def __init__(
        self,
        header: ProbeHeader,
        reading: Reading,
        probe: Probe,
        target: Target,
        model: Any,
        tokenizer: Any,
        any_weights: bool,
    ):
        saved, runner = header.features, reading.runner
        assert saved and header.witness
        if not (hasattr(model, "can_generate") and model.can_generate()):
            raise InputError("`watch` needs a transformers model that generates text.")
        if model.config.is_encoder_decoder:
            raise InputError("`watch` needs a decoder-only model. Use `predict_proba` instead.")
        if model.training:
            raise InputError("The model is in training mode, with dropout. Call model.eval().")
        self._reading, self._scorer = reading, reading.scorer(probe)
        self._target, self._window, self._role = target, header.window, saved.role
        self._tap = Tap(model, tokenizer, [view.hook for view in reading.views], runner.legacy)
        self._tokens = Tokenizer(
            tokenizer,
            True,
            True,
            saved.prepend_bos,
            saved.max_tokens or sys.maxsize,
            runner.legacy,
            saved.role,
        )
        self._turns = Turns(tokenizer, saved.role)
        self._passages: dict[str, np.ndarray] = {}
        self._known: dict[int, tuple[int, np.ndarray, np.ndarray]] = {}
        if not any_weights and _checked.get(model) != header.witness.values:
            self._check(header, model)
            _checked[model] = header.witness.values

    def __enter__(self) -> Self:
        self._stack = ExitStack()
        self._stack.enter_context(self._tap.attached())
        return self

    def __exit__(self, *error: Any) -> None:
        self._stack.close()

    def __len__(self) -> int:
        return len(self._tap)

    def __getitem__(self, row: Any) -> Any:
        if isinstance(row, slice):
            return [self[own] for own in range(len(self))[row]]
        scores, target = self._scores(range(len(self))[row])[1], self._target
        if isinstance(target, Number) or not len(scores):
            return scores
        chances = target.probabilities(scores)
        return chances[:, 1] if target.kind == "binary" else chances

    def tokens(self, row: int) -> list[str]:
        """The tokens that one text's scores are for."""
        return [self._tokens.backend.decode([own]) for own in self._scores(row)[0].tolist()]

    def __repr__(self) -> str:
        return f"Watch({self[:]})"

    def _scores(self, row: int) -> tuple[np.ndarray, np.ndarray]:
        """The pooled ids, and raw scores. Those that were worked out before are kept."""
        (ids, values), prefix = self._tap.text(row), self._tokens.prefix
        if len(ids) and ids[: len(prefix)].tolist() != prefix:
            # The probe was fitted on texts that start with BOS, and without it all values differ.
            ids = np.array([*prefix, *ids])
            values = self._tap.read(ids.tolist())
        text, offsets, turns = self._turns.read(ids, self._tokens.markers)
        kept = ~np.isin(ids, self._tokens.markers) & within(offsets, turns if self._role else None)
        kept[: int(self._tokens.sink)] = False
        ids, places = ids[kept], np.flatnonzero(kept)[: self._window and self._window.beyond]
        batch, known, scores = self._known.get(row, (0, ids[:0], np.zeros(0)))
        same = batch == self._tap.rewrites and np.array_equal(known, ids[: len(known)])
        if (start := len(known) * same) < len(places):
            new = self._running(values, places, start)
            scores = np.concatenate([scores, new]) if start else new
        scores = scores[: len(places)]
        self._known[row] = (self._tap.rewrites, ids[: len(places)], scores)
        if len(ids) > len(places):
            later = self._by_passage(text, turns, offsets[kept][len(places) :, 1])
            scores = np.concatenate([scores, later])
        return ids, scores

    def _running(self, values: dict[str, np.ndarray], places: np.ndarray, start: int) -> np.ndarray:
        tokens = [self._reading.tokens(values[own.hook][places]) for own in self._reading.views]
        return self._scorer.running(tokens, start)

    def _by_passage(self, text: str, turns: list[tuple[int, int]], ends: np.ndarray) -> np.ndarray:
        """A long text's score at these characters, from the passages finished by then."""
        assert self._window
        spans = [
            (start + a, start + b)
            for start, end in turns
            for a, b in passages.spans(text[start:end], self._window)
        ]
        each = np.array([self._passage(text[start:end]) for start, end in spans])
        finished = np.searchsorted([end for _, end in spans], ends, "right").clip(1)
        return np.array([passages.combined(each[:count], self._target) for count in finished])

    def _passage(self, text: str) -> np.ndarray:
        assert self._window
        if text not in self._passages:
            (own,) = self._tokens.encode([passages.shaped(text, self._window, self._role)])
            values = self._tap.read(own.ids.tolist())
            self._passages[text] = self._running(values, own.kept, len(own.kept) - 1)[0]
        return self._passages[text]

    def _check(self, header: ProbeHeader, model: Any) -> None:
        assert header.features and header.witness
        (text,), then = self._tokens.encode([header.witness.text]), np.array(header.witness.values)
        now = self._tap.read(text.ids.tolist())[header.features.hook][text.kept[-1], : len(then)]
        tolerance = FLOAT32_ANYWHERE if model.dtype == torch.float32 else ROUNDED_MODEL
        if not is_near(now, then, tolerance):
            raise InputError(
                f"This is not the model that the probe was fitted on, {header.features.model}: its "
                "activations differ. Give that one or, for a fine-tuned or quantised copy, "
                "any_weights=True."
            )
