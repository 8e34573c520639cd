"""Keeps finished fits in the cache, so that neither a rerun nor a kill repeats one."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import joblib
import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save
from sklearn.base import clone

from interp_probe.data.dataset import Labels
from interp_probe.probes import search
from interp_probe.probes.base import Probe
from interp_probe.probes.saving import learned
from interp_probe.support.storage import atomic, cache_dir, code_stamp, digest

Arrays = dict[str, np.ndarray]


def arrays(key: Any, compute: Callable[[], Arrays]) -> Arrays:
    """`key` holds all the inputs. The code that works on them is added to it."""
    path = cache_dir() / "fits" / f"{digest(code_stamp(), joblib.hash(key))}.safetensors"
    with suppress(FileNotFoundError, SafetensorError):  # a damaged file is as good as none
        return load_file(path)
    found = {name: np.array(value, order="C") for name, value in compute().items()}
    with suppress(OSError), atomic(path) as scratch:  # a warm cache may be shared read-only
        scratch.write_bytes(save(found))
    return found


def of_labels(labels: Labels) -> tuple[Any, ...]:
    return labels.y, labels.groups, labels.weights, labels.target.kind, len(labels.target.classes)


def fit_once(
    probe: Probe,
    X: Any,
    labels: Labels,
    protocol: str = "strict",
    seed: int = 42,
    rivals: Mapping[int, Any] | None = None,
) -> search.Fitted:
    """`search.fit`. A probe from other code is not kept, since that code may change."""
    ours = type(probe).__module__.startswith(f"{__package__}.")
    if not ours or hasattr(probe, "estimator"):
        return search.fit(probe, X, labels, protocol, seed, rivals)

    def compute() -> Arrays:
        fitted = search.fit(probe, X, labels, protocol, seed, rivals)
        facts = json.dumps([fitted.choice, fitted.validation]).encode()
        rows = {"contributions": fitted.contributions, "scores": fitted.scores}
        known = {name: own for name, own in rows.items() if own is not None}
        return learned(fitted.probe) | known | {"facts": np.frombuffer(facts, np.uint8)}

    settings = (type(probe).__name__, probe.get_params(), protocol, seed)
    found = arrays((settings, X, of_labels(labels), rivals), compute)
    choice, validation = json.loads(found.pop("facts").tobytes())
    rows = found.pop("contributions", None), found.pop("scores", None)
    final = clone(probe).set_params(**choice)
    final.__dict__.update(found)
    return search.Fitted(final, choice, validation, *rows)
