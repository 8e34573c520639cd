"""Runs a Hugging Face model as far as its hooks, in length-sorted batches."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
import transformers

from interp_probe.errors import InputError, InterpProbeError, first_line, is_out_of_memory
from interp_probe.model import devices, hooks, kernels, prefixes, residual, weights
from interp_probe.model.hub import Checkpoint, quiet_transformers
from interp_probe.model.network import Network, load_tokenizer, most_tokens
from interp_probe.model.sample import WITNESS_TEXT, WITNESS_VALUES
from interp_probe.model.tokens import Encoded, Tokenizer
from interp_probe.support.storage import remember

# Small enough for a CPU's cache; large enough to fill a GPU.
BATCH_TOKENS = {"cpu": 1024, "mps": 8192, "cuda": 16384}
# Tokenising everything at once would hold every long text's offsets in memory.
CHUNK_CHARACTERS = 2_000_000
LONGEST_WINDOW = 4096  # attention takes quadratic time, so longer texts are read in parts
TRIAL_TOKENS = 6
ROUNDING = 1e-5  # relative differences within this come of float32 alone


@dataclass(frozen=True)
class Batch:
    rows: list[int]  # which of the texts these are
    encoded: list[Encoded]
    activations: dict[str, torch.Tensor]  # by hook: [kept tokens of all the texts, width]
    cls: dict[str, torch.Tensor]  # by hook: [texts, width], or no rows if there is no such token

    @property
    def lengths(self) -> list[int]:
        return [len(text.kept) for text in self.encoded]


class LanguageModel:
    """Computes in float32 until `set_precision` readies it for the real work.

    What an architecture does is found by short trial runs, and not looked up by its name.
    With no `max_tokens`, texts are read whole, in windows.
    `legacy` reads as release 0.2.0 did, faults included, for the probes that it fitted.
    """

    def __init__(
        self,
        checkpoint: Checkpoint,
        hook_names: Sequence[str],
        prepend_bos: bool = True,
        max_tokens: int | None = 1024,
        legacy: bool = False,
        role: str | None = None,
        device: str = "cpu",
    ):
        places = devices.choose_devices(device)
        backend, loaded = load_tokenizer(checkpoint), Network(checkpoint, legacy)
        self.sites = {name: hooks.resolve(loaded.module, name, legacy) for name in hook_names}
        self.blocks = hooks.blocks(loaded.module)
        needed = [site.block for site in self.sites.values() if site.block is not None]
        if len(needed) == len(self.sites):
            del self.blocks[max(needed) + 1 :]  # never run, so never held in memory
        self.network = loaded.module.base_model
        self.device, self.dtype = places[0], torch.float32
        devices.move(self.network, self.blocks, places)
        self._widening = devices.in_float32(self.blocks)
        self.is_decoder = loaded.is_decoder
        self._time_first: dict[str, bool] = {}

        try:
            self._vocabulary = len(self.network.get_input_embeddings().weight)
            self.causal, self.pads = (self.is_decoder, True) if legacy else self._try_padding()
        except Exception as error:  # each architecture that wants more than text has its own way
            if is_out_of_memory(error):
                raise
            raise InputError(
                f"{checkpoint.name} does not run on text alone: {first_line(error)}\n"
                "Give --model a language model."
            ) from error
        # A legacy model is taken for causal on trust. Only oneDNN's layers can share prefixes.
        self._shares = self.causal and not legacy and kernels.has_onednn(self.device)
        self._positions = int(min(most_tokens(self.network) or math.inf, backend.model_max_length))
        limit, whole = min(max_tokens or LONGEST_WINDOW, self._positions), max_tokens is None
        self.tokenizer = Tokenizer(
            backend, self.is_decoder, self.causal, prepend_bos, limit, legacy, role, whole
        )

        sample = self.tokenizer.encode([WITNESS_TEXT])
        ids = torch.from_numpy(sample[0].ids)[None]
        for name, site in self.sites.items():
            if site.summed:
                self.sites[name] = residual.locate(site, partial(self._trial, site, ids))
        with weights.Usage(self.network, self.blocks, self.sites) as usage:
            for name, value in self._read(self.sites, ids, torch.ones_like(ids)).items():
                self._time_first[name] = value.shape[:2] == ids.T.shape  # as in XLNet
        loaded.require(set().union(*usage.before.values()))
        self._borrowed = usage.borrowed
        key = (checkpoint.stamp, list(hook_names), legacy, transformers.__version__)
        self.fingerprints: dict[str, str] = remember("weights", key, usage.fingerprints)
        self.witnesses = {
            name: value[: len(sample[0].kept)][-1:, :WITNESS_VALUES].flatten().tolist()
            for name, value in self._forward(sample).items()
        }

    def set_precision(self, dtype: torch.dtype) -> LanguageModel:
        self.dtype, large = dtype, devices.is_large(self.blocks)
        if dtype == torch.float32 and large:
            return self
        self._widening.close()
        hooked = [site.module for site in self.sites.values()]
        done = kernels.speed_up(self.blocks, dtype, hooked, self._borrowed)
        self._widening = devices.in_float32(self.blocks, done)
        return self

    def run(
        self,
        texts: Sequence[str],
        advance: Callable[[int], None] = lambda characters: None,
        names: Collection[str] = (),
    ) -> Iterator[Batch]:
        """Activations of every text, in batches of similar length and in no set order.

        `names` are the hooks to read, if not all of them.
        """
        for chunk in _chunks(texts):
            encoded = self.tokenizer.encode([texts[row] for row in chunk])
            short = []
            for row, text in zip(chunk, encoded, strict=True):
                if len(text.ids) <= self.tokenizer.max_tokens:
                    short.append((row, text))
                else:
                    yield self._in_windows(row, text, names)
                    advance(len(texts[row]))
            for batch in self._batches(dict(short), names):
                yield batch
                advance(sum(len(texts[row]) for row in batch.rows))

    def _in_windows(self, row: int, text: Encoded, names: Collection[str]) -> Batch:
        """One long text, as if it had been read at once. Its CLS token is its windows' mean."""
        windows = dict(enumerate(self.tokenizer.windows(text)))
        tokens: dict[str, dict[int, torch.Tensor]] = defaultdict(dict)
        firsts = defaultdict(list)
        for batch in self._batches(windows, names):
            for name, values in batch.activations.items():
                tokens[name] |= zip(batch.rows, values.split(batch.lengths), strict=True)
                firsts[name].append(batch.cls[name])
        joined = {name: torch.cat([own[i] for i in windows]) for name, own in tokens.items()}
        cls = {name: torch.cat(own).mean(dim=0, keepdim=True) for name, own in firsts.items()}
        return Batch([row], [text], joined, cls if self.tokenizer.has_cls else {})

    def _batches(self, encoded: dict[int, Encoded], names: Collection[str]) -> Iterator[Batch]:
        budget = BATCH_TOKENS[self.device.type]
        order = {row: (self._padded(text), text.ids.tobytes()) for row, text in encoded.items()}
        waiting = sorted(encoded, key=order.__getitem__)
        while waiting:
            length = self._padded(encoded[waiting[-1]])
            last = reversed(waiting[-max(budget // length, 1) :])
            rows = [row for row in last if self._padded(encoded[row]) == length]
            group = [encoded[row] for row in rows]
            try:
                activations = self._forward(group, names)
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    if self.dtype == torch.float32:
                        raise
                    raise InputError(
                        f"The model does not run in {self.dtype}: {first_line(error)}\n"
                        "Use --dtype float32."
                    ) from error
                if len(rows) == 1:
                    raise InterpProbeError(
                        f"One text does not fit in the memory of {self.device}. "
                        "Lower --max-tokens, or try --dtype bfloat16."
                    ) from error
                budget //= 2
                continue
            del waiting[-len(rows) :]
            kept = sum(len(text.kept) for text in group)
            tokens = {name: value[:kept] for name, value in activations.items()}
            yield Batch(rows, group, tokens, {n: v[kept:] for n, v in activations.items()})

    def activations(self, texts: Sequence[str], hook: str) -> torch.Tensor:
        """Every token's activation in one matrix, for callers that need not know whose it is."""
        return torch.cat([batch.activations[hook] for batch in self.run(texts)])

    def _padded(self, text: Encoded) -> int:
        """Within an eighth of the text's length, and set by it alone.

        Rounding depends on the padding, so padding to the batch's longest text would let a value
        depend on what else happened to be run with it.
        """
        step = 2 ** max(len(text.ids).bit_length() - 4, 0) if self.pads else 1
        return min(-(-len(text.ids) // step) * step, max(self._positions, len(text.ids)))

    def _try_padding(self) -> tuple[bool, bool]:
        """Whether the model is causal, and whether padding leaves a text's values as they are."""
        first = hooks.Site(self.blocks[0], "output", 0)
        ids = (torch.arange(2 * TRIAL_TOKENS)[None] * 7 + 5) % self._vocabulary
        mask = (torch.arange(2 * TRIAL_TOKENS)[None] < TRIAL_TOKENS).long()

        def same(*outputs: torch.Tensor) -> bool:
            a, b = (output.flatten(0, -2)[:TRIAL_TOKENS] for output in outputs)
            return bool((a - b).norm() <= ROUNDING * a.norm())

        self.causal = False  # so that the mask is passed
        if self.is_decoder and same(self._trial(first, ids), self._trial(first, ids * mask)):
            return True, True
        # Convolutions and Fourier transforms reach past a mask, and some masks turn causal.
        alone = self._trial(first, ids[:, :TRIAL_TOKENS])
        return False, same(alone, self._trial(first, ids * mask, mask))

    def _trial(self, site: hooks.Site, ids: torch.Tensor, mask: Any = None) -> torch.Tensor:
        name = f"blocks.{site.block}"
        return self._read({name: site}, ids, torch.ones_like(ids) if mask is None else mask)[name]

    def _forward(
        self, group: list[Encoded], names: Collection[str] = ()
    ) -> dict[str, torch.Tensor]:
        ids = torch.zeros((len(group), self._padded(group[0])), dtype=torch.long)
        mask, types = torch.zeros_like(ids), torch.zeros_like(ids)
        for row, text in enumerate(group):
            ids[row, : len(text.ids)], mask[row, : len(text.ids)] = torch.from_numpy(text.ids), 1
            if text.second is not None:
                types[row, text.second : len(text.ids)] = 1
        starts = range(0, ids.numel(), ids.shape[1])
        kept = torch.cat([torch.from_numpy(t.kept + s) for t, s in zip(group, starts, strict=True)])
        if self.tokenizer.has_cls:  # these go last, apart from the texts' own tokens
            kept = torch.cat([kept, torch.tensor(starts)])

        def take(name: str, value: torch.Tensor) -> torch.Tensor:
            value = value.transpose(0, 1) if self._time_first[name] else value
            if value.ndim == 3 and not self.is_decoder:
                value = value[:, : ids.shape[1]]  # Longformer adds padding of its own
            if ids.shape != value.shape[:2] and (ids.numel(),) != value.shape[:-1]:
                raise InputError(
                    f"{name} does not hold one vector for each token of each text. Give --hook "
                    "the path of a module that does."
                )
            rows = value.reshape(ids.numel(), -1).index_select(0, kept.to(value.device))
            rows = rows.to(self.device, torch.float32)
            if not rows.sum().isfinite():
                raise InterpProbeError(f"Activations at {name} overflowed. Use --dtype float32.")
            return rows if self.sites[name].scale == 1 else rows * self.sites[name].scale

        sites = {name: self.sites[name] for name in names or self.sites}
        with prefixes.shared(ids, mask) if self._shares else nullcontext():
            return self._read(sites, ids, mask, take, types if types.any() else None)

    @torch.no_grad()
    def _read(
        self,
        sites: dict[str, hooks.Site],
        ids: torch.Tensor,
        mask: torch.Tensor,
        take: Callable[[str, torch.Tensor], torch.Tensor] = lambda name, value: value.clone(),
        types: torch.Tensor | None = None,
    ) -> dict[str, torch.Tensor]:
        """Run the network until every site has been passed."""
        if ids.max() >= self._vocabulary:
            raise InputError(
                f"The tokenizer gives the id {int(ids.max())}, but the model has embeddings for "
                f"{self._vocabulary}. Save the model's own tokenizer in its folder."
            )
        options: dict[str, Any] = {"use_cache": False} if self.is_decoder else {}
        if not self.causal:  # padding goes on the right, where a causal model cannot see it
            options["attention_mask"] = mask.to(self.device)
        if types is not None:
            options["token_type_ids"] = types.to(self.device)
        found: dict[str, torch.Tensor] = {}

        def keep(name: str, value: torch.Tensor | None) -> None:
            if value is not None and name not in found:
                found[name] = take(name, value)
            if len(found) == len(sites):
                raise hooks.Reached

        with ExitStack() as stack, suppress(hooks.Reached):
            stack.enter_context(quiet_transformers())
            if self.dtype != torch.float32:
                stack.enter_context(torch.autocast(self.device.type, self.dtype))
                stack.enter_context(kernels.FastKernels())
            for name, site in sites.items():
                stack.enter_context(site.watch(partial(keep, name)))
            self.network(input_ids=ids.to(self.device), **options)
        if idle := sites.keys() - found.keys():
            raise InputError(
                f"The module {min(idle)!r} does not run on text. Choose another --hook."
            )
        return found


def _chunks(texts: Sequence[str]) -> Iterator[list[int]]:
    chunk: list[int] = []
    characters = 0
    for row in sorted(range(len(texts)), key=lambda row: -len(texts[row])):
        chunk.append(row)
        characters += len(texts[row])
        if characters > CHUNK_CHARACTERS:
            yield chunk
            chunk, characters = [], 0
    if chunk:
        yield chunk
