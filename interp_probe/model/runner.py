"""A model that is loaded only when a value is missing from the store."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import cached_property, partial
from itertools import batched
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from interp_probe.data.example import Example
from interp_probe.errors import InputError, InterpProbeError, counted
from interp_probe.model.hub import Checkpoint
from interp_probe.model.machine import machine
from interp_probe.model.rows import CUTS, Cut
from interp_probe.model.store import LAYOUT, Store
from interp_probe.support.progress import track
from interp_probe.support.storage import forget, remember

if TYPE_CHECKING:
    from interp_probe.model.model import LanguageModel

TEXTS_AT_ONCE = 512
MOST_TEXT_BYTES = 400_000  # of a text that is read whole: about 100,000 tokens of English


class Job(NamedTuple):
    """Rows for a store to gain from a forward pass."""

    hooks: Sequence[str]
    store: Store
    cut: Cut


class Runner:
    def __init__(
        self,
        checkpoint: Checkpoint,
        hooks: Sequence[str],
        device: str = "auto",
        dtype: str = "auto",
        max_tokens: int | None = 1024,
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
        self._sizes: dict[str, tuple[int, int]] = {}
        self._reading = {  # all that affects the tokens of a text that fits the model
            "model": checkpoint.stamp,
            "bos": prepend_bos,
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

    @cached_property
    def token_limit(self) -> int:
        """The most tokens in one pass, BOS included: `max_tokens`, or the model's own limit."""
        return remember("limit", self._limited, lambda: self.model.tokenizer.max_tokens)

    def store(self, hook: str, view: str, **more: Any) -> Store:
        """A text that fits in one pass has one row, whatever `max_tokens` is."""

        def tags(texts: Sequence[str]) -> list[str]:
            sizes, limit = self._measured(texts), self.token_limit
            tag = f"{'last' if self.max_tokens else 'windows of'} {limit}"
            return [tag * (size > limit) for size, _ in sizes]

        return Store(tags, **self._reading, hook=hook, **self.hardware, view=view, **more)

    @property
    def model(self) -> LanguageModel:
        hardware = self.hardware
        model = self._model or self._load(hardware["dtype"])
        if model.device.type != hardware["device"]:  # in a way that only torch can see
            forget("model", self._asked)
            raise InterpProbeError("The available devices have changed. Run the command again.")
        return model

    def fill(self, jobs: Sequence[Job], texts: list[str]) -> None:
        """Run the texts once, and add to each job's store the rows that it lacks."""
        if not texts:
            return
        model = self.model
        if any(job.cut is CUTS["cls"] for job in jobs) and not model.tokenizer.has_cls:
            raise InputError(
                f"{self.checkpoint.name} has no CLS token: only encoders such as BERT do. Use "
                "--pool last, mean or max."
            )
        lacking = [set(job.store.missing(texts)) for job in jobs]
        with ExitStack() as stack:
            step = f"Running the model on {counted(len(texts), 'text', 'texts')}"
            advance = stack.enter_context(track(step, sum(map(len, texts))))
            writers = [stack.enter_context(job.store.writer()) for job in jobs]
            for batch in model.run(texts, advance, {h for job in jobs for h in job.hooks}):
                offsets = [text.offsets for text in batch.encoded]
                for job, add, wanted in zip(jobs, writers, lacking, strict=True):
                    values = batch.cls if job.cut is CUTS["cls"] else batch.activations
                    rows = job.cut(offsets, *(values[hook].cpu().numpy() for hook in job.hooks))
                    for number, row in zip(batch.rows, rows, strict=True):
                        if texts[number] in wanted:
                            add(texts[number], row)

    def count_cut(self, texts: Sequence[str]) -> int:
        """How many of these texts, repeats counted, lose their start to `token_limit`."""
        if self.max_tokens is None:
            return 0
        return sum(size > self.token_limit for size, _ in self._measured(texts))

    def lengths(self, texts: Sequence[str]) -> np.ndarray:
        """How many tokens of each text are pooled, at most."""
        kept = np.array([kept for _, kept in self._measured(texts)], int)
        return kept.clip(max=self.token_limit) if self.max_tokens else kept

    def rendered(self, texts: Sequence[str]) -> list[str]:
        """Each text as the model reads it: a chat in its template, say."""
        own = [text for text in texts if isinstance(text, Example)]
        self._tokenise(self._layouts.missing(own))
        found = iter(self._layouts.read(own, ["text"], lambda raw: raw.tobytes().decode()))
        return [next(found) if isinstance(text, Example) else text for text in texts]

    def _measured(self, texts: Sequence[str]) -> list[tuple[int, int]]:
        if new := [text for text in texts if text not in self._sizes]:
            longest = max(new, key=lambda text: len(text.encode()))
            if self.max_tokens is None and (size := len(longest.encode())) > MOST_TEXT_BYTES:
                raise InputError(
                    f"The text that begins {longest[:40]!a} has {size:,} bytes, and the limit is "
                    f"{MOST_TEXT_BYTES:,}. Split it, or read only the end of each text with "
                    "--max-tokens."
                )
            self._tokenise(self._counts.missing(new))
            sizes = self._counts.read(new, ["size"], lambda size: (int(size[0]), int(size[1])))
            self._sizes |= zip(new, sizes, strict=True)
        return [self._sizes[text] for text in texts]

    def _tokenise(self, texts: list[str]) -> None:
        """Keeps what tokenising shows, so that a warm run needs no tokenizer."""
        with self._counts.writer() as add_count, self._layouts.writer() as add_layout:
            for some in batched(texts, TEXTS_AT_ONCE, strict=False):
                for text, own in zip(some, self.model.tokenizer.encode(list(some)), strict=True):
                    add_count(text, {"size": np.array(own.size)})
                    if isinstance(text, Example):
                        add_layout(text, {"text": np.frombuffer(own.text.encode(), np.uint8)})

    @cached_property
    def _counts(self) -> Store:
        return Store(**self._reading, hook="its input", dtype="counts", view="lengths")

    @cached_property
    def _layouts(self) -> Store:
        return Store(**self._reading, hook="its input", dtype="text", view="chats and pairs")

    @property
    def _limited(self) -> tuple[Any, ...]:
        return LAYOUT, self._reading, self.max_tokens

    @cached_property
    def _asked(self) -> tuple[Any, ...]:
        return *self._limited, self.hooks, self.device, self.dtype, machine()

    def _load(self, dtype: str) -> LanguageModel:
        with track(f"Loading {self.checkpoint.name}"):
            from interp_probe.model import devices, precision
            from interp_probe.model.model import LanguageModel

            reading = (self.prepend_bos, self.max_tokens, self.legacy, self.role)
            build = partial(LanguageModel, self.checkpoint, self.hooks, *reading, self.device)
            with devices.fitting_on(devices.choose_device(self.device)):
                self._model = model = precision.settle(build, dtype)
        remember("limit", self._limited, lambda: model.tokenizer.max_tokens)
        return model
