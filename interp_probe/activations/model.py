"""Runs a Hugging Face model as far as its hooks, in length-sorted batches."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
import transformers

from interp_probe.activations import hooks, kernels
from interp_probe.activations.hub import Checkpoint, quiet_transformers
from interp_probe.activations.tokens import Encoded, Tokenizer
from interp_probe.errors import InputError, InterpProbeError, is_out_of_memory

# Small enough for a CPU's cache; large enough to fill a GPU.
BATCH_TOKENS = {"cpu": 1024, "mps": 8192, "cuda": 16384}
# Tokenising everything at once would hold every long text's offsets in memory.
CHUNK_CHARACTERS = 2_000_000


@dataclass(frozen=True)
class Batch:
    rows: list[int]  # which of the texts these are
    encoded: list[Encoded]
    activations: dict[str, torch.Tensor]  # by hook: [kept tokens of all the texts, width]

    @property
    def lengths(self) -> list[int]:
        return [len(text.kept) for text in self.encoded]


class _Reached(Exception):
    """Ends a forward pass once every hook has fired."""


def choose_device(name: str) -> torch.device:
    available = {
        "cuda": torch.cuda.is_available(),
        "mps": torch.backends.mps.is_available(),
        "cpu": True,
    }
    if name == "auto":
        name = next(kind for kind, there in available.items() if there)
    with suppress(RuntimeError):
        device = torch.device(name)
        absent = device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count()
        if available.get(device.type) and not absent:
            return device
    usable = ", ".join(kind for kind, there in available.items() if there)
    raise InputError(f"The device {name!r} is not available here. --device takes {usable}.")


def load_network(checkpoint: Checkpoint) -> tuple[Any, bool]:
    """The model in its checkpoint's precision, and whether it is causal."""
    config = checkpoint.load(transformers.AutoConfig)
    causal = (
        type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
        and type(config) not in transformers.MODEL_FOR_MASKED_LM_MAPPING
    )
    options = {}
    if getattr(config.get_text_config(), "attn_logit_softcapping", None):
        options["attn_implementation"] = "eager"  # the fused kernels drop the cap
    loader = transformers.AutoModelForCausalLM if causal else transformers.AutoModel
    network = checkpoint.load(loader, **options).eval().requires_grad_(False)
    return (network.get_encoder() if config.is_encoder_decoder else network), causal


class LanguageModel:
    """Starts in float32 on the CPU; `place` moves it to where, and how, it will run."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        hook_names: Sequence[str],
        prepend_bos: bool = True,
        max_tokens: int = 1024,
    ):
        network, self.causal = load_network(checkpoint)
        self.sites = {name: hooks.resolve(network, name) for name in hook_names}
        self.blocks = hooks.blocks(network)
        needed = [site.block for site in self.sites.values() if site.block is not None]
        if len(needed) == len(self.sites):
            del self.blocks[max(needed) + 1 :]  # never run, so never held in memory
        self.network = network.base_model.float()

        backend = checkpoint.load(transformers.AutoTokenizer)
        positions = getattr(network.config.get_text_config(), "max_position_embeddings", max_tokens)
        limit = min(max_tokens, positions, backend.model_max_length)
        self.tokenizer = Tokenizer(backend, self.causal, prepend_bos, limit)
        self.device, self.dtype = torch.device("cpu"), torch.float32

    def place(self, device: torch.device, dtype: torch.dtype) -> "LanguageModel":
        kernels.speed_up(self.blocks, device, dtype, [site.module for site in self.sites.values()])
        try:
            self.network.to(device)
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            raise InterpProbeError(
                f"The model does not fit on {device}. Try --dtype bfloat16 or --device cpu."
            ) from error
        self.device, self.dtype = device, dtype
        return self

    def run(
        self, texts: Sequence[str], advance: Callable[[int], None] = lambda characters: None
    ) -> Iterator[Batch]:
        """Activations of every text, in batches of similar length and in no set order."""
        budget = BATCH_TOKENS[self.device.type]
        for chunk in _chunks(texts):
            encoded = dict(
                zip(chunk, self.tokenizer.encode([texts[i] for i in chunk]), strict=True)
            )
            waiting = sorted(chunk, key=lambda row: len(encoded[row].ids))
            while waiting:
                length = self._padded(encoded[waiting[-1]])
                last = reversed(waiting[-max(budget // length, 1) :])
                rows = [row for row in last if self._padded(encoded[row]) == length]
                group = [encoded[row] for row in rows]
                try:
                    activations = self._forward(group)
                except RuntimeError as error:
                    if not is_out_of_memory(error):
                        raise
                    if len(rows) == 1:
                        raise InterpProbeError(
                            f"One text does not fit in the memory of {self.device}. "
                            "Lower --max-tokens, or try --dtype bfloat16."
                        ) from error
                    budget //= 2
                    continue
                del waiting[-len(rows) :]
                yield Batch(rows, group, activations)
                advance(sum(len(texts[row]) for row in rows))

    def activations(self, texts: Sequence[str], hook: str) -> torch.Tensor:
        """Every token's activation in one matrix, for callers that need not know whose it is."""
        return torch.cat([batch.activations[hook] for batch in self.run(texts)])

    def _padded(self, text: Encoded) -> int:
        """Within an eighth of the text's length, and set by it alone.

        Rounding depends on the padding, so padding to the batch's longest text would let a value
        depend on what else happened to be run with it.
        """
        step = 2 ** max(len(text.ids).bit_length() - 4, 0)
        return min(-(-len(text.ids) // step) * step, max(self.tokenizer.max_tokens, len(text.ids)))

    @torch.no_grad()
    def _forward(self, group: list[Encoded]) -> dict[str, torch.Tensor]:
        ids = torch.zeros((len(group), self._padded(group[0])), dtype=torch.long)
        mask = torch.zeros_like(ids)
        for row, text in enumerate(group):
            ids[row, : len(text.ids)], mask[row, : len(text.ids)] = torch.from_numpy(text.ids), 1
        # Padding goes on the right, where a causal model cannot see it and needs no mask.
        options = {"use_cache": False} if self.causal else {"attention_mask": mask.to(self.device)}
        starts = range(0, ids.numel(), ids.shape[1])
        kept = torch.cat([torch.from_numpy(t.kept + s) for t, s in zip(group, starts, strict=True)])
        found: dict[str, torch.Tensor] = {}

        def keep(name: str, value: Any) -> None:
            value = value[0] if isinstance(value, tuple) else value
            found[name] = (
                value.reshape(ids.numel(), -1).index_select(0, kept.to(self.device)).float()
            )
            if len(found) == len(self.sites):
                raise _Reached

        with ExitStack() as stack, suppress(_Reached):
            stack.enter_context(quiet_transformers())
            if self.dtype != torch.float32:
                stack.enter_context(torch.autocast(self.device.type, self.dtype))
                stack.enter_context(kernels.FastKernels())
            for name, site in self.sites.items():
                stack.enter_context(site.watch(partial(keep, name)))
            self.network(input_ids=ids.to(self.device), **options)
        for name in self.sites:
            if name not in found:
                raise InputError(
                    f"The module {name!r} does not run on text. Choose another --hook."
                )
            if not found[name].sum().isfinite():
                raise InterpProbeError(f"Activations at {name} overflowed. Use --dtype float32.")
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
