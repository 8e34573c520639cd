"""From a TransformerLens hook name, or a module path, to a place in a transformers model."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from torch.utils._pytree import tree_leaves
from torch.utils.hooks import RemovableHandle

from interp_probe.errors import InputError, suggest

# These are found by the residual sums. Their entries below serve only probes of release 0.2.0.
SUMMED = ("hook_resid_mid", "hook_attn_out", "hook_mlp_out")
# For each hook inside a block: the modules that may carry it, most specific first, and the side.
INSIDE_BLOCK = {
    "hook_resid_pre": ([""], "input"),
    "hook_resid_post": ([""], "output"),
    "hook_resid_mid": (["pre_feedforward_layernorm", "ln_2", "post_attention_layernorm"], "input"),
    "hook_attn_out": (["attn", "self_attn", "attention"], "output"),
    "hook_mlp_out": (["post_feedforward_layernorm", "mlp"], "output"),
    "attn.hook_z": (["attn.c_proj", "self_attn.o_proj", "attention.dense"], "input"),
    "mlp.hook_post": (["mlp.c_proj", "mlp.down_proj", "mlp.dense_4h_to_h"], "input"),
}


class Reached(Exception):
    """Ends a forward pass once every hook has fired."""


@dataclass(frozen=True)
class Site:
    module: nn.Module
    side: str  # "input" or "output"
    block: int | None  # the last block that has to run; None if all may
    scale: float = 1  # Granite, for one, scales what it adds to the stream
    summed: str | None = None  # the hook that `residual.locate` has yet to find in this block

    def watch(self, receive: Callable[[Any], None]) -> RemovableHandle:
        """`receive` gets the first tensor that passes, or None."""

        def first(*values: Any) -> None:
            receive(next((value for value in tree_leaves(values) if torch.is_tensor(value)), None))

        if self.side == "output":
            return self.module.register_forward_hook(lambda module, args, output: first(output))
        return self.module.register_forward_pre_hook(
            lambda module, args, kwargs: first(args, kwargs.get("hidden_states"), kwargs),
            with_kwargs=True,
        )


def blocks(model: Any) -> nn.ModuleList:
    """The stack of blocks: the first list as long as the model is deep whose members hold norms."""
    config = model.config.get_text_config() if hasattr(model, "config") else None
    depth = getattr(config, "num_hidden_layers", None)
    for name, module in model.named_modules():
        if (
            isinstance(module, nn.ModuleList)
            and len(module) == depth
            and not re.search("vision|visual|audio", name)
            and any("Norm" in type(part).__name__ for part in list(module[0].modules())[1:])
        ):
            return module
    raise InputError(f"No stack of blocks was found in {type(model).__name__}. Use another model.")


def resolve(model: Any, hook: str, legacy: bool = False) -> Site:
    if hook == "hook_embed":
        return Site(model.get_input_embeddings(), "output", 0)
    if match := re.fullmatch(r"blocks\.(\d+)\.(.*hook_\w+)", hook):
        return _inside_block(model, int(match[1]), match[2], legacy)
    return _by_path(model, hook)


def _inside_block(model: Any, layer: int, name: str, legacy: bool) -> Site:
    stack = blocks(model)
    if layer >= len(stack):
        raise InputError(f"This model has blocks 0 to {len(stack) - 1}. Choose one for --hook.")
    if name not in INSIDE_BLOCK:
        raise InputError(f"Unknown hook {name!r}. Use {', '.join(INSIDE_BLOCK)} or a module path.")
    if name in SUMMED and not legacy:
        return Site(stack[layer], "output", layer, summed=name)
    modules = dict(stack[layer].named_modules())
    paths, side = INSIDE_BLOCK[name]
    if name == "hook_attn_out" and "post_feedforward_layernorm" in modules:
        paths = ["post_attention_layernorm"]
    for path in paths:
        if path in modules:
            return Site(modules[path], side, layer)
    raise InputError(f"{type(model).__name__} has no {name}. Give --hook a module path instead.")


def _by_path(model: Any, hook: str) -> Site:
    modules = dict(model.base_model.named_modules()) | dict(model.named_modules())
    # Multimodal checkpoints nest the text model one level deeper than their SAEs say.
    modules |= {name.replace("language_model.", ""): module for name, module in modules.items()}
    path, side = hook, "output"
    if hook not in modules and hook.endswith((".input", ".output")):
        path, side = hook.rsplit(".", 1)
    if not path or path not in modules:
        raise InputError(
            f"The model has no module {hook!r}.{suggest(hook, modules)} "
            "--hook takes a module path or a name like blocks.3.hook_resid_post."
        )
    module = modules[path]
    owners = (i for i, block in enumerate(blocks(model)) if module in block.modules())
    return Site(module, side, next(owners, None))
