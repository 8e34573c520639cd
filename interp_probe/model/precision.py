"""Chooses reduced precision only where the hardware is fast at it and the model bears it."""

import gc
from collections.abc import Callable
from contextlib import suppress

import torch

from interp_probe.errors import InterpProbeError
from interp_probe.model.kernels import is_fast_at_bfloat16
from interp_probe.model.model import LanguageModel
from interp_probe.model.sample import SAMPLE_TEXTS

# Mean error of a token's activation, relative to how much tokens differ from each other.
TOLERANCE = 0.025


def settle(build: Callable[[], LanguageModel], dtype: str) -> LanguageModel:
    """A model that is ready to run. `dtype` may be "auto"."""
    model = build()
    if dtype == "auto" and is_fast_at_bfloat16(model.device):
        exact = {hook: model.activations(SAMPLE_TEXTS, hook) for hook in model.sites}
        model.set_precision(torch.bfloat16)
        with suppress(InterpProbeError):  # some models overflow, or do not run at all
            if all(error(model.activations(SAMPLE_TEXTS, h), exact[h]) < TOLERANCE for h in exact):
                return model
        del model
        gc.collect()  # or the device would hold two copies
        model = build()  # rounding the weights cannot be undone
    return model.set_precision(getattr(torch, "float32" if dtype == "auto" else dtype))


def error(rounded: torch.Tensor, exact: torch.Tensor) -> float:
    # A large constant offset must not hide the error, so lengths are taken from the median token.
    spread = (exact - exact.median(dim=0).values).norm(dim=1).median()
    return float((rounded - exact).norm(dim=1).mean() / spread)
