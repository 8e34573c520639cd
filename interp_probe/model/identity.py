"""Whether a model and an SAE are the ones that a saved probe was fitted on."""

import numpy as np

from interp_probe.errors import InputError
from interp_probe.model.extractor import Extractor
from interp_probe.model.sample import WITNESS_TEXT, WITNESS_VALUES
from interp_probe.results.base import Features
from interp_probe.results.probes import Witness

# Relative errors of an activation that rounding accounts for.
FLOAT32_ON_CPU, FLOAT32_ANYWHERE, HALF_PRECISION = 1e-4, 1e-3, 4e-3


def check_sae(extractor: Extractor, saved: Features, as_loaded: str | None) -> None:
    if not extractor.source:
        return
    facts = extractor.source.facts
    known = {saved.sae_fingerprint, as_loaded}
    # Release 0.2.0 hashed a release after arithmetic on the GPU, which leaves only its name.
    unhashed = extractor.runner.legacy and saved.device != "cpu" and not extractor.source.folder
    by_name = unhashed and extractor.source.name == saved.sae
    if not (known & {facts.fingerprint, facts.as_loaded} or by_name):
        raise InputError(
            f"{extractor.source.name} is not the SAE that this probe was fitted on. Give that one "
            "with --sae."
        )


def check_model(extractor: Extractor, saved: Features, witness: Witness, ran: Features) -> None:
    """`ran` holds what "auto" came to when the probe was fitted."""
    facts = extractor.runner.facts
    then, now = np.array(witness.values), np.array(facts["witness"][extractor.hook])
    if not extractor.runner.legacy:
        same_weights = facts["weights"][extractor.hook] == saved.weights
        cause = "its tokenizer or config differs" if same_weights else "its weights differ"
        same = same_weights and is_near(then, now, FLOAT32_ANYWHERE)
    else:
        cause = "its activations differ"
        same_commit = saved.revision and saved.revision == extractor.checkpoint.revision
        same = same_commit or is_near(then, now, _rounding(extractor, ran, now))
    if not same:
        revision = f" (revision {saved.revision})" if saved.revision else ""
        raise InputError(
            f"{extractor.checkpoint} is not the model that this probe was fitted "
            f"on{revision}: "
            f"{cause}. Give that one with --model, or fit the probe again."
        )


def _rounding(extractor: Extractor, ran: Features, exact: np.ndarray) -> float:
    """How far from `exact` a witness of release 0.2.0 may be: it has the precision of its run."""
    if ran.dtype == "float32":
        return FLOAT32_ON_CPU if ran.device == "cpu" else FLOAT32_ANYWHERE
    dtype, runner = "bfloat16" if ran.dtype == "auto" else ran.dtype, extractor.runner
    options = (runner.device, dtype, runner.max_tokens, runner.prepend_bos, runner.legacy)
    rounded = Extractor(extractor.checkpoint, extractor.hook, None, *options).dense([WITNESS_TEXT])
    error = np.linalg.norm(rounded[0, :WITNESS_VALUES] - exact) / np.linalg.norm(exact)
    return HALF_PRECISION + 2 * float(error)  # other hardware rounds as much, but differently


def is_near(then: np.ndarray, now: np.ndarray, tolerance: float) -> bool:
    size = np.linalg.norm(now)
    return len(then) == len(now) and bool(np.linalg.norm(then - now) <= tolerance * size)
