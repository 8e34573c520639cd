"""Records the activations of someone else's forward passes, as `generate` makes them."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from tokenizers.decoders import DecodeStream
from transformers import Cache

from interp_probe.data.example import Example
from interp_probe.errors import InputError
from interp_probe.model import hooks, residual
from interp_probe.model.templates import PLACEHOLDER, render


class Tap:
    """Hooks only keep a copy of what passes, so that generating is hardly slowed."""

    def __init__(self, model: Any, tokenizer: Any, names: Sequence[str], legacy: bool):
        model = model.get_base_model() if hasattr(model, "get_base_model") else model  # PEFT's
        blocks = hooks.blocks(model)
        self.network = next(own for own in model.modules() if blocks in own.children())
        self.embedding = model.get_input_embeddings()
        ends = getattr(getattr(model, "generation_config", None), "eos_token_id", None)
        self._ends = list(
            {*np.ravel([] if ends is None else ends), tokenizer.eos_token_id} - {None}
        )
        self.sites = {name: hooks.resolve(model, name, legacy) for name in names}
        self._paused = False
        self._passes: list[dict[str, Any]] = []
        self.rewrites = 0  # how often what had been recorded was replaced
        for name, site in self.sites.items():
            if site.summed:
                self.sites[name] = residual.locate(site, partial(self._call, [0, 1, 2, 3]))

    @contextmanager
    def attached(self) -> Iterator[None]:
        with ExitStack() as self._hooks:
            enter = self._hooks.enter_context
            enter(self.network.register_forward_pre_hook(self._begin, with_kwargs=True))
            for name, site in self.sites.items():
                enter(site.watch(partial(self._keep, name)))
            yield

    def __len__(self) -> int:
        """The size of the latest batch."""
        return len(self._passes[0]["ids"]) if self._passes else 0

    def text(self, row: int) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """One text's ids and activations so far, without padding."""
        done = [own for own in self._passes if own.keys() >= self.sites.keys()]
        if not done:
            return np.zeros(0, int), {}
        ids, real = (torch.cat([own[key][row] for own in done]).cpu() for key in ("ids", "real"))
        # After a text has ended, `generate` pads it, and does not mask that.
        prompt = done[0]["ids"].shape[1]
        if len(ends := np.flatnonzero(np.isin(ids[prompt:], self._ends))):
            real[prompt + ends[0] + 1 :] = False
        values = {name: torch.cat([own[name][row] for own in done]) for name in self.sites}
        return ids[real].numpy(), {
            n: self._array(n, own)[real.numpy()] for n, own in values.items()
        }

    def read(self, ids: Sequence[int]) -> dict[str, np.ndarray]:
        """The activations of some ids, from a pass of our own that is not recorded."""
        found = {}

        def keep(name: str, value: torch.Tensor) -> None:
            found[name] = self._array(name, value.reshape(len(ids), -1))
            if len(found) == len(self.sites):
                raise hooks.Reached

        with ExitStack() as stack, suppress(hooks.Reached):
            for name, site in self.sites.items():
                stack.enter_context(site.watch(partial(keep, name)))
            self._call(ids)
        return found

    def _call(self, ids: Sequence[int]) -> None:
        batch = torch.tensor([list(ids)], device=self.embedding.weight.device)
        with patch.object(self, "_paused", True), torch.no_grad():
            self.network(input_ids=batch, use_cache=False)

    def _array(self, name: str, value: torch.Tensor) -> np.ndarray:
        return np.asarray((value.float() * self.sites[name].scale).cpu().numpy())

    def _begin(self, _: Any, args: Any, kwargs: dict[str, Any]) -> None:
        if self._paused:
            return
        ids = args[0] if args else kwargs.get("input_ids")
        if ids is None:
            raise InputError("`watch` needs to see token ids. Give input_ids, not inputs_embeds.")
        cache = next((own for own in (*args, *kwargs.values()) if isinstance(own, Cache)), None)
        start = 0 if cache is None else int(cache.get_seq_length())
        if not start:
            self._passes, self.rewrites = [], self.rewrites + 1
            if cache is not None:
                self._hooks.enter_context(patch.object(cache, "reorder_cache", _refuse))
        elif not self._passes or start != self._passes[-1]["end"]:
            _refuse()
        mask, width = kwargs.get("attention_mask"), ids.shape[1]
        real = torch.ones_like(ids, dtype=torch.bool)
        if isinstance(mask, dict):  # by kind of attention
            mask = next(iter(mask.values()))
        if mask is not None and mask.ndim == 2:
            real = mask[:, start : start + width].bool()
        elif mask is not None and not start:  # padding is what the last token cannot attend to
            row = mask[:, 0, -1, :width]
            real = row if row.dtype == torch.bool else row == 0
        self._passes.append({"ids": ids.clone(), "real": real, "end": start + width})

    def _keep(self, name: str, value: torch.Tensor) -> None:
        if self._passes and not self._paused:
            latest = self._passes[-1]
            latest.setdefault(name, value.detach().reshape(*latest["ids"].shape, -1).clone())


def _refuse(*_: Any) -> None:
    raise InputError(
        "`watch` follows each text from its first token to its last, so it cannot follow beam "
        "search, assisted decoding, or a cache that was filled before it began. Generate without "
        "those, or score the finished texts with `predict_proba`."
    )


class Turns:
    """Finds a role's words in a chat that exists only as tokens, by the template's markers."""

    def __init__(self, tokenizer: Any, role: str | None):
        """With no `role`, everyone's words are found."""
        self._backend = tokenizer.backend_tokenizer
        role = role and role.casefold()
        turns = ["system"] * (role == "system") + ["user", "assistant"] * 2
        turns += [role] if role and role not in turns else []
        chat = Example([(own, PLACEHOLDER) for own in turns], is_chat=True)
        *markers, tail = render(chat, tokenizer, "", None).text.split(PLACEHOLDER)
        before = dict(zip(turns, markers, strict=True))
        self._openers = {own: marker.removeprefix(tail).lstrip() for own, marker in before.items()}
        opener = "|".join(map(re.escape, [self._openers[role]] if role else self._openers.values()))
        closer = "|".join(map(re.escape, filter(None, [*markers[1:], tail.strip()])))
        self._turn = re.compile(rf"(?s)(?:{opener})(.*?)(?={closer}|\Z)")

    def read(self, ids: np.ndarray, markers: Sequence[int]) -> tuple[str, Any, list[Any]]:
        """The text, its tokens' offsets, and the spans of the turns.

        A text that is no chat is one turn, without `markers` such as BOS.
        """
        stream = DecodeStream(skip_special_tokens=False)
        pieces = [stream.step(self._backend, own) or "" for own in ids.tolist()]
        if not (is_chat := any(own in "".join(pieces) for own in self._openers.values())):
            pieces = [piece * (own not in markers) for own, piece in zip(ids, pieces, strict=True)]
        text, sizes = "".join(pieces), np.array(list(map(len, pieces)), int)
        starts = sizes.cumsum() - sizes
        offsets = np.column_stack([starts, starts + sizes.clip(1)])  # some hold part of a character
        turns = [turn.span(1) for turn in self._turn.finditer(text)]
        return text, offsets, turns if is_chat else [(0, len(text))]
