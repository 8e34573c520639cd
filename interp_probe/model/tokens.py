"""Texts to token ids, with at most one BOS and each token's place in its text."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from interp_probe.model.templates import render


@dataclass(frozen=True)
class Encoded:
    ids: np.ndarray  # what the model reads
    kept: np.ndarray  # positions of the text's own tokens: no BOS, wherever it stands
    offsets: np.ndarray  # [kept, 2]: each one's start and end, in characters
    cut: bool  # the text was too long, and lost its start
    text: str  # as the model reads it, which is what the offsets count in
    second: int | None = None  # the first position of the second token type


class Tokenizer:
    def __init__(
        self,
        backend: Any,
        decoder: bool,
        causal: bool,
        prepend_bos: bool,
        max_tokens: int,
        legacy: bool = False,
        role: str | None = None,
    ):
        """A `decoder` that is not `causal` has been made bidirectional, as EmbeddingGemma has."""
        self.backend = backend
        self.max_tokens = max_tokens
        self.causal, self.role = causal, role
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
        self.has_cls = not decoder and bool(self.prefix)
        self.separator, self.typed = ("", False) if decoder else self._pair_format()

    def _pair_format(self) -> tuple[str, bool]:
        """What stands between the sides of a pair, and whether the second has its own type."""
        pair = self.backend("a", "b", return_special_tokens_mask=True)
        own = np.flatnonzero(np.array(pair["special_tokens_mask"]) == 0).tolist() or [0]
        between = [pair["input_ids"][i] for i in range(own[0], own[-1]) if i not in own]
        separator = "".join(self.backend.convert_ids_to_tokens(between))
        return separator, 1 in pair.get("token_type_ids", ())

    def encode(self, texts: list[str]) -> list[Encoded]:
        """Long texts lose their start, since probes read the end."""
        rendered = [render(text, self.backend, self.separator, self.role) for text in texts]
        batch = self.backend(
            [own.text for own in rendered],
            add_special_tokens=False,
            return_offsets_mapping=True,
            return_attention_mask=False,
            verbose=False,
        )
        room = max(self.max_tokens - len(self.prefix) - len(self.suffix), 1)
        encoded = []
        for ids, places, text in zip(
            batch["input_ids"], batch["offset_mapping"], rendered, strict=True
        ):
            offsets = np.array(places, np.int32).reshape(-1, 2)
            wanted = np.full(len(ids), text.spans is None)
            for start, end in text.spans or ():
                wanted |= (offsets[:, 1] > start) & (offsets[:, 0] < end) & (start < end)
            if wanted.any() and (self.causal or len(ids) > room):
                ids = ids[: np.flatnonzero(wanted)[-1] + 1]  # what follows the role takes no room
            own_bos = len(self.prefix) if ids[: len(self.prefix)] == self.prefix else 0
            cut = len(ids) - own_bos > room
            read = slice(max(own_bos, len(ids) - room), len(ids))
            ids, offsets, wanted = ids[read], offsets[read], wanted[read]
            prefix = self.prefix
            if self.sink and not prefix and len(ids) == 1:
                # Nothing would be left of this text, so the end of a document takes the sink.
                eos = self.backend.eos_token_id
                prefix = ids if eos is None else [eos]
            wanted[: int(self.sink and not prefix)] = False
            kept = np.flatnonzero(wanted & np.array([i not in self.markers for i in ids], bool))
            second = None
            if self.typed and text.second is not None:
                second = len(prefix) + int(np.count_nonzero(offsets[:, 0] < text.second))
            whole = np.array(prefix + ids + self.suffix or [0], np.int64)
            encoded.append(
                Encoded(whole, kept + len(prefix), offsets[kept], cut, text.text, second)
            )
        return encoded
