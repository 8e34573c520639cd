"""Puts a network on its devices in its checkpoint's precision, and lets it compute in float32."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn

from interp_probe.config import EVERY_GPU
from interp_probe.errors import InputError, InterpProbeError, is_out_of_memory

MOST_WIDENED_VALUES = 2**28  # 1 GB in float32; larger blocks are converted only while they run


def choose_devices(names: str) -> list[torch.device]:
    """`names` is "auto", `EVERY_GPU`, or devices with commas between them."""
    if names == EVERY_GPU:
        names = ",".join(f"cuda:{i}" for i in range(torch.cuda.device_count())) or "auto"
    return [_device(name.strip()) for name in names.split(",")]


def choose_device(names: str) -> torch.device:
    """Where everything but a model's blocks runs."""
    return choose_devices(names)[0]


def _device(name: str) -> torch.device:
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
    raise InputError(f"The device {name!r} is not available here. Choose from {usable}.")


def move(network: nn.Module, blocks: nn.ModuleList, devices: Sequence[torch.device]) -> None:
    """The blocks' matrices keep their precision. All else becomes float32, once it has arrived.

    transformers maps a checkpoint's file into memory, so the host holds no copy of it.
    """
    places = deal(len(blocks), devices, _free_memory(devices))
    owners = {part: at for b, at in zip(blocks, places, strict=True) for part in b.modules()}
    for part in network.modules():
        device = owners.get(part, devices[0])
        for weight in part.parameters(recurse=False):
            weight.data = weight.data.to(device)
            if part not in owners or weight.ndim < 2:
                weight.data = _wide(weight.data)
        for name, buffer in part.named_buffers(recurse=False):
            setattr(part, name, _wide(buffer.to(device)))
    for block, device in zip(blocks, places, strict=True):
        if device != devices[0]:
            from accelerate.hooks import AlignDevicesHook, add_hook_to_module

            add_hook_to_module(block, AlignDevicesHook(device, io_same_device=True))


def deal[T](count: int, devices: Sequence[T], room: Sequence[float]) -> list[T]:
    """A device for each of `count` blocks, in order, and in proportion to its room."""
    ends = np.cumsum(room) / sum(room)
    return [devices[int(np.searchsorted(ends, (i + 0.5) / count))] for i in range(count)]


def _free_memory(devices: Sequence[torch.device]) -> list[float]:
    if any(device.type != "cuda" for device in devices):
        return [1] * len(devices)
    return [torch.cuda.mem_get_info(device)[0] for device in devices]


def is_large(blocks: nn.ModuleList) -> bool:
    """Whether a float32 copy of the blocks would be too dear."""
    return sum(map(torch.numel, _narrow(blocks))) > MOST_WIDENED_VALUES


def in_float32(blocks: nn.ModuleList, spared: Collection[nn.Module] = ()) -> ExitStack:
    """Until this is closed, a block's weights are float32 for as long as that block runs."""
    stack = ExitStack()
    for block in blocks:
        if stored := [(weight, weight.data) for weight in _narrow(block, spared)]:
            widen, restore = (partial(_assign, stored, wide) for wide in (True, False))
            stack.enter_context(block.register_forward_pre_hook(widen))
            stack.enter_context(block.register_forward_hook(restore, always_call=True))
    return stack


def _assign(stored: list[tuple[nn.Parameter, torch.Tensor]], wide: bool, *_: Any) -> None:
    for weight, values in stored:
        weight.data = values.float() if wide else values


def _narrow(module: nn.Module, spared: Collection[nn.Module] = ()) -> list[nn.Parameter]:
    weights = (w for part in module.modules() if part not in spared for w in part.parameters(False))
    return [w for w in weights if w.is_floating_point() and w.dtype != torch.float32]


def _wide(values: torch.Tensor) -> torch.Tensor:
    return values.float() if values.is_floating_point() else values


@contextmanager
def fitting_on(device: torch.device) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        raise InterpProbeError(
            f"The model does not fit on {device}. Spread it over several GPUs with --device-map "
            "auto, choose an earlier --hook, or use --device cpu."
        ) from error
