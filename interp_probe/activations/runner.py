"""A model that is loaded only when a value is missing from the store."""

import os
import platform
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cached_property
from typing import TYPE_CHECKING, Any

from interp_probe.activations.hub import Checkpoint
from interp_probe.activations.rows import Encode, cut_batch
from interp_probe.activations.store import Store
from interp_probe.errors import counted
from interp_probe.progress import track
from interp_probe.storage import remember

if TYPE_CHECKING:
    from interp_probe.activations.model import LanguageModel


class Runner:
    def __init__(
        self,
        checkpoint: Checkpoint,
        hooks: Sequence[str],
        device: str = "auto",
        dtype: str = "auto",
        max_tokens: int = 1024,
        prepend_bos: bool = True,
    ):
        self.checkpoint = checkpoint
        self.hooks = list(hooks)
        self.device = device
        self.dtype = dtype
        self.max_tokens = max_tokens
        self.prepend_bos = prepend_bos
        self._model: LanguageModel | None = None

    @cached_property
    def hardware(self) -> dict[str, str]:
        """What "auto" comes to for this model on this machine."""

        def decide() -> dict[str, str]:
            model = self._load(self.dtype)
            return {"device": model.device.type, "dtype": str(model.dtype).removeprefix("torch.")}

        machine = (platform.node(), os.environ.get("CUDA_VISIBLE_DEVICES"))
        asked = (self.checkpoint.stamp, self.hooks, self.device, self.dtype, machine)
        return remember("hardware", asked, decide)

    def key(self, hook: str) -> dict[str, Any]:
        """All that affects the activations at a hook, but the text."""
        return {
            "model": self.checkpoint.stamp,
            "hook": hook,
            "bos": self.prepend_bos,
            "max_tokens": self.max_tokens,
            **self.hardware,
        }

    @property
    def model(self) -> "LanguageModel":
        dtype = self.hardware["dtype"]
        return self._model or self._load(dtype)

    def fill(self, stores: dict[tuple[str, str], Store], texts: list[str], encode: Encode) -> None:
        """Run the texts once, and add to each store, by its hook and view, the rows it lacks."""
        if not texts:
            return
        model = self.model
        lacking = {place: set(store.missing(texts)) for place, store in stores.items()}
        with ExitStack() as stack:
            step = f"Running the model on {counted(len(texts), 'text', 'texts')}"
            advance = stack.enter_context(track(step, sum(map(len, texts))))
            writers = {place: stack.enter_context(s.writer()) for place, s in stores.items()}
            for batch in model.run(texts, advance):
                offsets = [text.offsets for text in batch.encoded]
                for (hook, view), add in writers.items():
                    rows = cut_batch(view, batch.activations[hook].cpu().numpy(), offsets, encode)
                    for number, row in zip(batch.rows, rows, strict=True):
                        if texts[number] in lacking[hook, view]:
                            add(texts[number], row)

    def _load(self, dtype: str) -> "LanguageModel":
        with track(f"Loading {self.checkpoint.name}"):
            from interp_probe.activations import precision
            from interp_probe.activations.model import LanguageModel, choose_device

            self._model = precision.place(
                lambda: LanguageModel(
                    self.checkpoint, self.hooks, self.prepend_bos, self.max_tokens
                ),
                choose_device(self.device),
                dtype,
            )
        return self._model
