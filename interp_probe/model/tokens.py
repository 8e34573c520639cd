"""Texts to token ids, with at most one BOS and each token's place in its text."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Encoded:
    ids: np.ndarray  # what the model reads
    kept: np.ndarray  # positions of the text's own tokens: no BOS, wherever it stands
    offsets: np.ndarray  # [kept, 2]: each one's start and end, in characters
    cut: bool  # the text was too long, and lost its start


class Tokenizer:
    def __init__(
        self,
        backend: Any,
        decoder: bool,
        causal: bool,
        prepend_bos: bool,
        max_tokens: int,
        legacy: bool = False,
    ):
        """A `decoder` that is not `causal` has been made bidirectional, as EmbeddingGemma has."""
        self.backend = backend
        self.max_tokens = max_tokens
        sample = backend("a", return_special_tokens_mask=True)
        own = np.flatnonzero(np.array(sample["special_tokens_mask"]) == 0)
        self.prefix: list[int] = sample["input_ids"][: own[0]] if len(own) else []
        self.suffix: list[int] = sample["input_ids"][own[-1] + 1 :] if len(own) else []
        if causal or (decoder and not self.prefix + self.suffix):
            without_bos = [] if legacy else self.prefix
            start = without_bos if backend.bos_token_id is None else [backend.bos_token_id]
            self.prefix, self.suffix = start if prepend_bos else [], []
        # Their activations are outliers that would swamp pooling and examples.
        self.markers = {*self.prefix, *self.suffix, backend.bos_token_id} - {None}
        # So are those of a decoder's first position, its attention sink, whatever stands there.
        self.sink = decoder and not legacy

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
            cut = len(ids) - own_bos > room
            ids, offsets = ids[own_bos:][-room:], offsets[own_bos:][-room:]
            prefix = self.prefix
            if self.sink and not prefix and len(ids) == 1:
                # Nothing would be left of this text, so the end of a document takes the sink.
                eos = self.backend.eos_token_id
                prefix = ids if eos is None else [eos]
            own = range(int(self.sink and not prefix), len(ids))
            kept = np.array([i for i in own if ids[i] not in self.markers], np.int64)
            encoded.append(
                Encoded(
                    np.array(prefix + ids + self.suffix or [0], np.int64),
                    kept + len(prefix),
                    np.array(offsets, np.int32).reshape(-1, 2)[kept],
                    cut,
                )
            )
        return encoded
