"""Texts to token ids, with exactly one BOS and each token's place in its text."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Encoded:
    ids: np.ndarray  # what the model reads
    kept: np.ndarray  # positions of the text's own tokens: no BOS, wherever it stands
    offsets: np.ndarray  # [kept, 2]: each one's start and end, in characters


class Tokenizer:
    def __init__(self, backend: Any, causal: bool, prepend_bos: bool, max_tokens: int):
        self.backend = backend
        self.max_tokens = max_tokens
        self.prefix: list[int] = []
        self.suffix: list[int] = []
        if not causal:
            sample = backend("a", return_special_tokens_mask=True)
            own = np.flatnonzero(np.array(sample["special_tokens_mask"]) == 0)
            self.prefix = sample["input_ids"][: own[0]]
            self.suffix = sample["input_ids"][own[-1] + 1 :]
        elif prepend_bos and backend.bos_token_id is not None:
            self.prefix = [backend.bos_token_id]
        # Their activations are outliers that would swamp pooling and examples.
        self.markers = {*self.prefix, *self.suffix, backend.bos_token_id} - {None}

    def encode(self, texts: list[str]) -> list[Encoded]:
        """Long texts lose their start, since probes read the end."""
        batch = self.backend(
            texts,
            add_special_tokens=False,
            return_offsets_mapping=True,
            return_attention_mask=False,
            verbose=False,
        )
        room = max(self.max_tokens - len(self.prefix) - len(self.suffix), 1)
        encoded = []
        for ids, offsets in zip(batch["input_ids"], batch["offset_mapping"], strict=True):
            own_bos = len(self.prefix) if ids[: len(self.prefix)] == self.prefix else 0
            ids, offsets = ids[own_bos:][-room:], offsets[own_bos:][-room:]
            kept = np.array([i for i, id_ in enumerate(ids) if id_ not in self.markers], np.int64)
            encoded.append(
                Encoded(
                    np.array(self.prefix + ids + self.suffix or [0], np.int64),
                    kept + len(self.prefix),
                    np.array(offsets, np.int32).reshape(-1, 2)[kept],
                )
            )
        return encoded
