"""Puts a PEFT adapter on a model. It is not merged, which would round a small update away."""

import warnings
from typing import Any

import peft
from torch import nn

from interp_probe.errors import InputError, first_line
from interp_probe.model.hub import Checkpoint

WRAPPER = "base_model.model."  # what PEFT puts before each key


def attach(model: Any, adapter: Checkpoint) -> None:
    remedy = "Check that it is for this model, or merge it and save the whole model."
    try:
        config = peft.PeftConfig.from_pretrained(str(adapter.folder))
        if config.is_prompt_learning or getattr(config, "alora_invocation_tokens", None):
            raise InputError(
                f"The adapter {adapter} works through the prompt, which is not supported. Use one "
                "that changes weights, such as LoRA."
            )
        on_disk = (adapter.folder / "adapter_model.safetensors").exists()
        source = str(adapter.folder) if on_disk else adapter.repository
        weights = peft.load_peft_weights(source, "cpu", revision=adapter.revision)
        with warnings.catch_warnings(action="ignore"):  # what matters of them is checked below
            host = peft.inject_adapter_in_model(config, _host(model, list(weights)))
            for name, weight in host.named_parameters():
                if ".default" in name:
                    weight.data = weight.data.float()  # as PEFT keeps its own
            missing = peft.set_peft_model_state_dict(host, weights).missing_keys
    except InputError:
        raise
    except Exception as error:  # each of PEFT's methods fails in its own way
        raise InputError(
            f"The adapter {adapter} could not be loaded: {first_line(error)}\n{remedy}"
        ) from error
    # PEFT would leave these at their first values, and so run the base model in silence.
    if absent := [key for key in missing if ".default" in key]:
        raise InputError(f"The adapter {adapter} lacks {absent[0]}. {remedy}")


def _host(model: Any, keys: list[str]) -> nn.Module:
    """The module that the adapter's keys start from: it may have been trained under any head."""
    prefix = model.base_model_prefix
    if not any(key.removeprefix(WRAPPER).startswith(f"{prefix}.") for key in keys):
        return model.base_model
    return model if model.base_model is not model else nn.ModuleDict({prefix: model})
