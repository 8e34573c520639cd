"""A Hugging Face text classifier, run with its own head and its own way of cutting long texts."""

from collections.abc import Sequence
from contextlib import nullcontext
from functools import lru_cache
from typing import Any, cast

import numpy as np

from interp_probe.data.example import Example, as_lines, is_pair
from interp_probe.errors import InputError
from interp_probe.model import hub
from interp_probe.model.store import Store
from interp_probe.support.progress import hidden, track

BATCH_TEXTS = 16
SHOWN_TEXTS = 64  # fewer take too little time to be worth a line


class Classifier:
    def __init__(self, name: str, device: str, dtype: str, max_tokens: int):
        """A `dtype` of "auto" is bfloat16 where that is fast."""
        self.checkpoint, self._options = hub.locate(name), (device, dtype, max_tokens)
        key = {"model": self.checkpoint.stamp, "hook": "its head", "view": "logits"}
        self._store = Store(**key, device=device, dtype=dtype, max_tokens=max_tokens)
        config = self.checkpoint.config
        names = config.get("id2label") or {code: f"LABEL_{code}" for code in range(2)}
        self.labels: list[str] = [names[code] for code in sorted(names, key=int)]
        self.exclusive = (
            len(names) > 1 and config.get("problem_type") != "multi_label_classification"
        )

    def logits(self, texts: Sequence[str]) -> np.ndarray:
        """[texts, labels]"""
        if missing := sorted(self._store.missing(texts), key=len):
            tokenizer, model, most = _load(self.checkpoint, *self._options)
            size = (
                BATCH_TEXTS if tokenizer.pad_token and model.config.pad_token_id is not None else 1
            )
            progress = track(f"Running {self.checkpoint.name}", len(missing))
            options = {"padding": size > 1, "truncation": True, "max_length": most}
            with (
                hidden() if len(missing) < SHOWN_TEXTS else nullcontext(),
                progress as advance,
                self._store.writer() as add,
            ):
                for start in range(0, len(missing), size):
                    some = missing[start : start + size]
                    batch = tokenizer(list(map(_input, some)), return_tensors="pt", **options)
                    found = model(**batch.to(model.device)).logits.float().cpu().numpy()
                    for text, row in zip(some, found, strict=True):
                        add(text, {"logits": row})
                    advance(len(some))
        return np.array(self._store.read(texts, ["logits"], np.asarray), float).reshape(
            -1, len(self.labels)
        )


def _input(text: str) -> str | tuple[str, ...]:
    return (
        tuple(own for _, own in cast(Example, text).segments) if is_pair(text) else as_lines(text)
    )


@lru_cache(maxsize=2)
def _load(
    checkpoint: hub.Checkpoint, device: str, dtype: str, max_tokens: int
) -> tuple[Any, Any, int]:
    with track(f"Loading {checkpoint.name}"):
        import torch
        import transformers

        from interp_probe.model.devices import choose_device
        from interp_probe.model.kernels import is_fast_at_bfloat16
        from interp_probe.model.network import load_tokenizer, most_tokens

        loader, place = transformers.AutoModelForSequenceClassification, choose_device(device)
        model, report = checkpoint.load(loader, output_loading_info=True)
        if missing := sorted(report["missing_keys"]):
            raise InputError(
                f"{checkpoint.name} has no trained head for classifying texts: {missing[0]} would "
                "be random. Give --classifier a fine-tuned model, or probe this one with --model."
            )
        if dtype == "auto":
            dtype = "bfloat16" if is_fast_at_bfloat16(place) else "float32"
        model.to(place, getattr(torch, dtype)).requires_grad_(False)
        return load_tokenizer(checkpoint), model, min(max_tokens, most_tokens(model) or max_tokens)
