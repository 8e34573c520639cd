"""Faster forms of the operations that take nearly all of a model's time."""

import platform
from collections.abc import Callable, Collection
from functools import cache
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from interp_probe.model import prefixes

# Activation classes in transformers, and oneDNN's name for the same function.
GELUS = {"NewGELUActivation": "tanh", "GELUTanh": "tanh", "GELUActivation": "none"}
# A projection, and the activation that is applied to nothing but its output.
FUSABLE = [("c_fc", "act"), ("dense_h_to_4h", "act"), ("dense", "intermediate_act_fn")]
MOST_COPIED_VALUES = 2**25  # oneDNN copies the weights, which a very wide SAE has no room for
BAND = 128


def has_onednn(device: torch.device) -> bool:
    """On x86, oneDNN multiplies float32 matrices up to twice as fast as torch's default."""
    x86 = platform.machine().lower() in ("x86_64", "amd64")
    return device.type == "cpu" and x86 and _onednn_works()


@cache
def _onednn_works() -> bool:
    """Its operators are private to torch, so they are held against plain ones before any use."""
    x, weight = torch.arange(-32.0, 32).reshape(8, 8).sin(), torch.arange(32.0).reshape(4, 8).cos()
    try:
        layer = PackedLinear(weight, x[0, :4], torch.float32)
        layer.gelu = "tanh"
        expected = nn.functional.gelu(x @ weight.T + x[0, :4], approximate="tanh")
        pairs = [(layer(x), expected), (_product(x, weight.T), x @ weight.T)]
        return all(torch.allclose(*pair, atol=1e-4) for pair in pairs)
    except Exception:  # a missing operator, or one that takes other arguments
        return False


def _product(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    return torch.ops.mkldnn._linear_pointwise(x, y.T, None, "none", [], "")


def is_fast_at_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return has_onednn(device) and getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()


class PackedLinear(nn.Module):
    """A linear layer whose weights are laid out for oneDNN once, not on every call."""

    def __init__(self, weight: torch.Tensor, bias: torch.Tensor | None, dtype: torch.dtype):
        super().__init__()
        self.dtype = dtype
        self.weight = torch.ops.mkldnn._reorder_linear_weight(weight.to(dtype).contiguous(), 1024)
        self.bias = None if bias is None else bias.to(dtype)
        self.gelu: str | None = None

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return prefixes.once_each(self._project, x)

    def _project(self, x: torch.Tensor) -> torch.Tensor:
        then: tuple[Any, ...] = ("gelu", [], self.gelu) if self.gelu else ("none", [], "")
        return torch.ops.mkldnn._linear_pointwise(x.to(self.dtype), self.weight, self.bias, *then)


def speed_up(
    blocks: nn.Module,
    dtype: torch.dtype,
    hooked: Collection[nn.Module],
    borrowed: Collection[nn.Module],
) -> set[nn.Module]:
    """Put the blocks' projections in `dtype`, and return those that are still the same modules.

    The residual stream and norms stay in float32. Modules in `hooked` keep their identity and their
    outputs. Those in `borrowed`, whose weights other modules read, are left as they are.
    """
    converted = set()
    for parent in list(blocks.modules()):
        for name, child in list(parent.named_children()):
            weight = _projection(child)
            if weight is None or child in borrowed:
                continue
            if _packs(weight.device, dtype) and child not in hooked:
                bias = None if child.bias is None else torch.as_tensor(child.bias).detach()
                setattr(parent, name, PackedLinear(weight.detach(), bias, dtype))
            else:
                converted.add(child.to(dtype))
        for linear_name, activation_name in FUSABLE:
            linear = getattr(parent, linear_name, None)
            activation = getattr(parent, activation_name, None)
            form = GELUS.get(type(activation).__name__)
            if not form or activation in hooked:
                continue
            # In float32, oneDNN's own GELU takes three times as long as torch's.
            if isinstance(linear, PackedLinear) and dtype != torch.float32:
                linear.gelu = form
                setattr(parent, activation_name, nn.Identity())
            else:
                setattr(parent, activation_name, nn.GELU(form))
    return converted


def _packs(device: torch.device, dtype: torch.dtype) -> bool:
    fast = dtype == torch.float32 or (dtype == torch.bfloat16 and is_fast_at_bfloat16(device))
    return fast and has_onednn(device)


def _projection(module: Any) -> torch.Tensor | None:
    """The [out, in] weight of a plain linear layer. GPT-2 stores its own transposed."""
    if type(module) is nn.Linear:
        return module.weight
    return module.weight.T if type(module).__name__ == "Conv1D" else None


class FastKernels(TorchFunctionMode):
    """Sends two slow CPU operations through oneDNN, inside code that is not ours to change."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if func is torch.Tensor.matmul and all(_plain_matrix(arg) for arg in args):
            return _product(*args)
        if func is nn.functional.scaled_dot_product_attention and _plain_attention(args, kwargs):
            return _causal_attention(*args, scale=kwargs.get("scale"))
        return func(*args, **kwargs)


def _plain_matrix(x: torch.Tensor) -> bool:
    dense = x.layout == torch.strided and x.ndim == 2 and 0 < x.numel() <= MOST_COPIED_VALUES
    return dense and x.dtype == torch.float32 and has_onednn(x.device)


def _plain_attention(args: Any, kwargs: dict[str, Any]) -> bool:
    unmasked = len(args) == 3 and kwargs.get("is_causal") and kwargs.get("attn_mask") is None
    query, key, value = args[:3]
    fast = value.dtype == torch.bfloat16 and has_onednn(value.device)
    return bool(unmasked and fast and query.shape == key.shape == value.shape)


def _causal_attention(
    query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, *, scale: float | None
) -> torch.Tensor:
    """A band of queries at a time, each reading only the keys before its end.

    torch's own fused kernel gains nothing from bfloat16 instructions; plain products do.
    """
    shape, length = query.shape, query.shape[2]
    query = query * (scale or shape[3] ** -0.5)
    query, key, value = (x.flatten(0, 1).bfloat16() for x in (query, key, value))
    key = key.transpose(1, 2).contiguous()
    future = torch.full((BAND, BAND), -torch.inf, dtype=torch.bfloat16).triu(1)
    bands = []
    for start in range(0, length, BAND):
        end = min(start + BAND, length)
        scores = torch.bmm(query[:, start:end], key[:, :, :end])
        scores[:, :, start:] += future[: end - start, : end - start]
        bands.append(torch.bmm(scores.softmax(dim=-1), value[:, :end]))
    return torch.cat(bands, dim=1).view(shape)
