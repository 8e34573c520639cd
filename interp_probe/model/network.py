"""Loads a checkpoint's network and tokenizer, and knows what the checkpoint lacked."""

from collections.abc import Collection
from typing import Any

import transformers

from interp_probe.errors import InputError, first_line
from interp_probe.model.hub import Checkpoint

LENGTH_FIELDS = ("max_position_embeddings", "max_encoder_position_embeddings", "max_seq_len")


class Network:
    """A transformers model, in its checkpoint's precision."""

    def __init__(self, checkpoint: Checkpoint, legacy: bool = False):
        config = checkpoint.load(transformers.AutoConfig)
        kind = type(config)
        self.is_decoder = kind in transformers.MODEL_FOR_CAUSAL_LM_MAPPING and (
            kind not in transformers.MODEL_FOR_MASKED_LM_MAPPING
        )
        if not legacy and kind in transformers.MODEL_FOR_CAUSAL_LM_MAPPING:
            # Families such as BERT and Pegasus are in the mapping for their decoder variants.
            self.is_decoder |= getattr(config, "is_decoder", False)
            self.is_decoder &= not config.is_encoder_decoder
        options: dict[str, Any] = {"output_loading_info": True, "ignore_mismatched_sizes": True}
        if getattr(config.get_text_config(), "attn_logit_softcapping", None):
            options["attn_implementation"] = "eager"  # the fused kernels drop the cap
        loader = transformers.AutoModelForCausalLM if self.is_decoder else transformers.AutoModel
        self.whole, report = checkpoint.load(loader, **options)
        if checkpoint.adapter:
            from interp_probe.model.adapters import attach

            attach(self.whole, checkpoint.adapter)
        self.whole.eval().requires_grad_(False)
        self.module = self.whole.get_encoder() if config.is_encoder_decoder else self.whole
        self._name = checkpoint.name
        self._unloaded = {*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])}
        self._unexpected = sorted(report["unexpected_keys"])

    def random(self, tensors: Collection[int]) -> list[str]:
        """The names of those tensors, given by `id`, that transformers had to make up."""
        state = self.whole.state_dict(keep_vars=True)
        made_up = (name for name in state if name.replace(".base_layer", "") in self._unloaded)
        return [name for name in made_up if id(state[name]) in tensors]

    def require(self, tensors: Collection[int]) -> None:
        if names := self.random(tensors):
            others = f" and {len(names) - 1} more" if names[1:] else ""
            stray = "".join(f" It has unknown keys, such as {key}." for key in self._unexpected[:1])
            raise InputError(
                f"{self._name} lacks weights that this hook needs, or holds them in another shape: "
                f"{names[0]}{others} would be random.{stray} Save the plain model again with "
                "save_pretrained, without a wrapper such as torch.compile's, DDP's or PEFT's."
            )


def most_tokens(module: Any) -> int | None:
    """How many positions the model has, if it says."""
    config = module.config.get_text_config()
    stated = (getattr(config, name, None) or 0 for name in LENGTH_FIELDS)
    positions = next((number for number in stated if number > 0), None)
    for name, table in module.named_modules():
        # RoBERTa's family numbers its positions from one past the padding id.
        padding = getattr(table, "padding_idx", None) if "position" in name else None
        if padding is not None and len(getattr(table, "weight", ())) == positions:
            return int(positions - padding - 1)
    return positions


def load_tokenizer(checkpoint: Checkpoint) -> Any:
    if checkpoint.adapter and (checkpoint.adapter.folder / "tokenizer.json").exists():
        checkpoint = checkpoint.adapter
    remedy = "Save the model's own tokenizer there, with tokenizer.save_pretrained."
    try:
        backend = checkpoint.load(transformers.AutoTokenizer)
    except InputError as error:
        if checkpoint.revision:
            raise
        cause = first_line(error.__cause__ or error)
        raise InputError(
            f"{checkpoint.name} has no tokenizer that loads: {cause}\n{remedy}"
        ) from error
    # Where its files are missing, transformers builds a tokenizer of special tokens and a space.
    if len(backend) - len(backend.all_special_ids) <= 2:
        raise InputError(f"{checkpoint.name} has no tokenizer. {remedy}")
    if not getattr(backend, "is_fast", False):
        raise InputError(
            f"The tokenizer of {checkpoint.name} does not say where in a text each token is. "
            "Use a model with a fast tokenizer, which comes as tokenizer.json."
        )
    return backend
