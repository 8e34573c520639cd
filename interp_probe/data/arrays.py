"""Activations and labels that were saved as arrays."""

import io
from typing import Any

import numpy as np

from interp_probe.data.objects import Table, from_object
from interp_probe.errors import InputError

ENDINGS = (".npy", ".npz", ".safetensors")


def from_arrays(name: str, raw: bytes, ending: str) -> Table:
    """Each array is a column. The one with two dimensions is the activations, whatever its name."""
    arrays: dict[str, Any]
    if ending == ".safetensors":
        from safetensors.torch import load  # NumPy has no bfloat16

        arrays = load(raw)
    else:
        loaded = np.load(io.BytesIO(raw), allow_pickle=False)
        arrays = {"label": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    arrays = {key: value for key, value in arrays.items() if value.ndim}
    wide = [key for key, value in arrays.items() if value.ndim > 1]
    if "activations" not in arrays and len(wide) > 1:
        raise InputError(f"{name} holds the matrices {wide}. Name one of them `activations`.")
    names = dict.fromkeys(wide[:1] * ("activations" not in arrays), "activations")
    names |= {"y": "label"} if "label" not in arrays else {}
    return from_object(name, {names.get(key, key): value for key, value in arrays.items()})
