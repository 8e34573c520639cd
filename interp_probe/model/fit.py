"""Stops a run whose SAE does not reconstruct the activations it is given."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from interp_probe.errors import InputError
from interp_probe.model.hub import full_name, is_on_disk

if TYPE_CHECKING:
    from interp_probe.model.sae import Sae

LEAST_EXPLAINED = 0.3
# A neighbouring layer or a related model is reconstructed fairly well, so the error there is
# judged against the error where the SAE was trained. A fine-tuned model gets more room.
MOST_ERROR_AT_OTHER_HOOK = 1.15
MOST_ERROR_IN_OTHER_MODEL = 1.6


def check_fit(
    sae: Sae,
    model: str,
    hook: str,
    sample: np.ndarray,
    own_texts: Callable[[], np.ndarray],
    at_home: Callable[[], np.ndarray],
) -> None:
    """`sample` and `at_home` give activations of general text; `own_texts`, of the user's."""
    facts = sae.facts
    other_model = bool(facts.model) and full_name(facts.model or "") != model
    if other_model:
        cause = f"It was trained on {facts.model}. Leave out --model, or choose another SAE."
    elif facts.hook and facts.hook != hook:
        cause = f"It was trained at {facts.hook}. Leave out --hook, or choose another SAE."
    else:
        cause = (
            "Check its model and hook, and whether it was trained on centred or scaled "
            "activations: a folder copied from a release lacks those settings, so use RELEASE:ID."
        )
    problem = f"The SAE does not reconstruct the activations of {model} at {hook}"
    if sample.shape[1] != sae.d_in:
        raise InputError(f"{problem}: it reads {sae.d_in} values, not {sample.shape[1]}. {cause}")

    explained = sae.variance_explained(sample)
    poor = f"{problem}: the reconstruction explains {max(explained, 0):.0%} of their variance"
    # An SAE that was trained on a narrow domain may fit only text like the user's.
    if explained < LEAST_EXPLAINED and sae.variance_explained(own_texts()) < LEAST_EXPLAINED:
        raise InputError(f"{poor}. {cause}")
    # The comparison is not worth downloading a second model for.
    if facts.hook and (is_on_disk(facts.model or "") if other_model else facts.hook != hook):
        expected = sae.variance_explained(at_home())
        room = MOST_ERROR_IN_OTHER_MODEL if other_model else MOST_ERROR_AT_OTHER_HOOK
        if 1 - explained > room * (1 - expected) + 1e-3:
            raise InputError(f"{poor}, against {expected:.0%} where it was trained. {cause}")
