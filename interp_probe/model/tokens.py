"""Texts to token ids, with at most one BOS and each token's place in its text."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from interp_probe.model.templates import render

OVERLAP = 8  # a window starts with this fraction of the one before, as context


@dataclass(frozen=True)
class Encoded:
    ids: np.ndarray  # what the model reads
    kept: np.ndarray  # positions of the text's own tokens: no BOS, wherever it stands
    offsets: np.ndarray  # [kept, 2]: each one's start and end, in characters
    size: tuple[int, int]  # how many ids, and how many kept, before any cut
    text: str  # as the model reads it, which is what the offsets count in
    second: int | None = None  # the first position of the second token type


def within(offsets: np.ndarray, spans: list[tuple[int, int]] | None) -> np.ndarray:
    """Whether each token overlaps one of the spans. With None, all do."""
    wanted = np.full(len(offsets), spans is None)
    for start, end in spans or ():
        wanted |= (offsets[:, 1] > start) & (offsets[:, 0] < end) & (start < end)
    return wanted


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
        whole: bool = False,
    ):
        """A `decoder` that is not `causal` has been made bidirectional, as EmbeddingGemma has.

        A text of over `max_tokens` loses its start, unless it is to be read `whole`, in `windows`.
        """
        self.backend = backend
        self.max_tokens, self.whole = max_tokens, whole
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
        self.markers = list({*self.prefix, *self.suffix, backend.bos_token_id} - {None})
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
        rendered = [render(text, self.backend, self.separator, self.role) for text in texts]
        batch = self.backend(
            [own.text for own in rendered],
            add_special_tokens=False,
            return_offsets_mapping=True,
            return_attention_mask=False,
            verbose=False,
        )
        frame = len(self.prefix) + len(self.suffix)
        room, encoded = max(self.max_tokens - frame, 1), []
        for ids, places, text in zip(
            batch["input_ids"], batch["offset_mapping"], rendered, strict=True
        ):
            offsets = np.array(places, np.int32).reshape(-1, 2)
            wanted = within(offsets, text.spans)
            own_bos = len(self.prefix) if ids[: len(self.prefix)] == self.prefix else 0
            # What follows the role takes no room. A causal model has no use for it at all.
            spoken = int(np.flatnonzero(wanted)[-1]) + 1 if wanted.any() else len(ids)
            end = spoken if self.causal else len(ids)
            wanted &= ~np.isin(ids, self.markers)
            size = (int(end - own_bos + frame), int(wanted.sum()))
            cut = end - own_bos > room and not self.whole
            read = slice(max(own_bos, spoken - room), spoken) if cut else slice(own_bos, end)
            ids, offsets, wanted = ids[read], offsets[read], wanted[read]
            prefix = self.prefix
            if self.sink and not prefix and len(ids) == 1:
                # Nothing would be left of this text, so the end of a document takes the sink.
                eos = self.backend.eos_token_id
                prefix = ids if eos is None else [eos]
            wanted[: int(self.sink and not prefix)] = False
            kept = np.flatnonzero(wanted)
            second = None
            if self.typed and text.second is not None:
                second = len(prefix) + int(np.count_nonzero(offsets[:, 0] < text.second))
            whole = np.array(prefix + ids + self.suffix or [0], np.int64)
            encoded.append(
                Encoded(whole, kept + len(prefix), offsets[kept], size, text.text, second)
            )
        return encoded

    def windows(self, text: Encoded) -> list[Encoded]:
        """Overlapping parts that each fit the model. Every kept token is kept in exactly one."""
        head = len(self.prefix)
        body = text.ids[head : len(text.ids) - len(self.suffix)]
        room = max(self.max_tokens - head - len(self.suffix), 2)
        context, parts = max(room // OVERLAP, 1), []
        for start in range(0, len(body) - context, room - context):
            kept = text.kept - start
            own = (kept >= head + (context if start else 0)) & (kept < head + room)
            ids = np.array([*self.prefix, *body[start : start + room], *self.suffix], np.int64)
            second = None if text.second is None else max(text.second - start, head)
            parts.append(
                replace(text, ids=ids, kept=kept[own], offsets=text.offsets[own], second=second)
            )
        return [part for part in parts if len(part.kept)] or parts[:1]
