"""A model that is loaded only when a value is missing from the store."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from interp_probe.data.example import Example
from interp_probe.errors import InputError, InterpProbeError, counted
from interp_probe.model.hub import Checkpoint
from interp_probe.model.machine import machine
from interp_probe.model.rows import Encode, cut_batch
from interp_probe.model.store import LAYOUT, Store
from interp_probe.model.tokens import Encoded
from interp_probe.support.progress import track
from interp_probe.support.storage import forget, remember

if TYPE_CHECKING:
    from interp_probe.model.model import LanguageModel

TEXTS_AT_ONCE = 512


class Runner:
    def __init__(
        self,
        checkpoint: Checkpoint,
        hooks: Sequence[str],
        device: str = "auto",
        dtype: str = "auto",
        max_tokens: int = 1024,
        prepend_bos: bool = True,
        legacy: bool = False,
        role: str | None = None,
    ):
        self.checkpoint = checkpoint
        self.hooks = list(hooks)
        self.device = device
        self.dtype = dtype
        self.max_tokens = max_tokens
        self.prepend_bos = prepend_bos
        self.legacy = legacy
        self.role = role
        self._model: LanguageModel | None = None
        self._reading = {  # all that affects which tokens the model reads
            "model": checkpoint.stamp,
            "bos": prepend_bos,
            "max_tokens": max_tokens,
            "legacy": legacy,
        } | ({"role": role.casefold()} if role else {})

    @cached_property
    def facts(self) -> dict[str, Any]:
        """What "auto" comes to on this machine and, by hook, what the model is known by."""

        def decide() -> dict[str, Any]:
            model = self._load(self.dtype)
            dtype = str(model.dtype).removeprefix("torch.")
            return {
                "hardware": {"device": model.device.type, "dtype": dtype},
                "weights": model.fingerprints,
                "witness": model.witnesses,
            }

        return remember("model", self._asked, decide)

    @property
    def hardware(self) -> dict[str, str]:
        return dict(self.facts["hardware"])

    @property
    def token_limit(self) -> int:
        return remember("limit", (LAYOUT, self._reading), lambda: self.model.tokenizer.max_tokens)

    def key(self, hook: str) -> dict[str, Any]:
        """All that affects the activations at a hook, but the text."""
        return {**self._reading, "hook": hook, **self.hardware}

    @property
    def model(self) -> LanguageModel:
        hardware = self.hardware
        model = self._model or self._load(hardware["dtype"])
        if model.device.type != hardware["device"]:  # in a way that only torch can see
            forget("model", self._asked)
            raise InterpProbeError("The available devices have changed. Run the command again.")
        return model

    def fill(self, stores: dict[tuple[str, str], Store], texts: list[str], encode: Encode) -> None:
        """Run the texts once, and add to each store, by its hook and view, the rows it lacks."""
        if not texts:
            return
        model = self.model
        if any(view == "cls" for _, view in stores) and not model.tokenizer.has_cls:
            raise InputError(
                f"{self.checkpoint.name} has no CLS token: only encoders such as BERT do. Use "
                "--pool last, mean or max."
            )
        lacking = {place: set(store.missing(texts)) for place, store in stores.items()}
        with ExitStack() as stack:
            step = f"Running the model on {counted(len(texts), 'text', 'texts')}"
            advance = stack.enter_context(track(step, sum(map(len, texts))))
            writers = {place: stack.enter_context(s.writer()) for place, s in stores.items()}
            note = stack.enter_context(self._noting(texts))
            for batch in model.run(texts, advance, {hook for hook, _ in stores}):
                for number, text in zip(batch.rows, batch.encoded, strict=True):
                    note(texts[number], text)
                offsets = [text.offsets for text in batch.encoded]
                for (hook, view), add in writers.items():
                    values = batch.cls if view == "cls" else batch.activations
                    rows = cut_batch(view, values[hook].cpu().numpy(), offsets, encode)
                    for number, row in zip(batch.rows, rows, strict=True):
                        if texts[number] in lacking[hook, view]:
                            add(texts[number], row)

    def count_cut(self, texts: Sequence[str]) -> int:
        self._tokenise(self._cuts.missing(texts))
        return sum(self._cuts.read(texts, ["cut"], np.ndarray.item))

    def rendered(self, texts: Sequence[str]) -> list[str]:
        """Each text as the model reads it: a chat in its template, say."""
        own = [text for text in texts if isinstance(text, Example)]
        self._tokenise(self._layouts.missing(own))
        found = iter(self._layouts.read(own, ["text"], lambda raw: raw.tobytes().decode()))
        return [next(found) if isinstance(text, Example) else text for text in texts]

    def _tokenise(self, texts: list[str]) -> None:
        """For texts that `fill` has not seen, and that need not be run."""
        with self._noting(texts) as note:
            for start in range(0, len(texts), TEXTS_AT_ONCE):
                some = texts[start : start + TEXTS_AT_ONCE]
                for text, encoded in zip(some, self.model.tokenizer.encode(some), strict=True):
                    note(text, encoded)

    @contextmanager
    def _noting(self, texts: list[str]) -> Iterator[Callable[[str, Encoded], None]]:
        """Keeps what tokenising showed, so that a warm run needs no tokenizer."""
        unmeasured = set(self._cuts.missing(texts))
        unrendered = set(self._layouts.missing([t for t in texts if isinstance(t, Example)]))

        def note(text: str, encoded: Encoded) -> None:
            if text in unmeasured:
                add_cut(text, {"cut": np.array([encoded.cut])})
            if text in unrendered:
                add_layout(text, {"text": np.frombuffer(encoded.text.encode(), np.uint8)})

        with self._cuts.writer() as add_cut, self._layouts.writer() as add_layout:
            yield note

    @cached_property
    def _cuts(self) -> Store:
        return Store(**self._reading, hook="its input", dtype="bool", view="cut")

    @cached_property
    def _layouts(self) -> Store:
        return Store(**self._reading, hook="its input", dtype="text", view="chats and pairs")

    @cached_property
    def _asked(self) -> tuple[Any, ...]:
        return LAYOUT, self._reading, self.hooks, self.device, self.dtype, machine()

    def _load(self, dtype: str) -> LanguageModel:
        with track(f"Loading {self.checkpoint.name}"):
            from interp_probe.model import precision
            from interp_probe.model.model import LanguageModel, choose_device

            self._model = model = precision.place(
                lambda: LanguageModel(
                    self.checkpoint,
                    self.hooks,
                    self.prepend_bos,
                    self.max_tokens,
                    self.legacy,
                    self.role,
                ),
                choose_device(self.device),
                dtype,
            )
        remember("limit", (LAYOUT, self._reading), lambda: model.tokenizer.max_tokens)
        return model
