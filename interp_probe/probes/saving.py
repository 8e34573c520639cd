"""A fitted probe as one safetensors file."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from interp_probe.errors import InputError, first_line
from interp_probe.probes.base import Probe
from interp_probe.probes.linear import LogisticProbe, PCAProbe, SparseProbe
from interp_probe.probes.mlp import MLPProbe
from interp_probe.probes.neighbours import KNNProbe
from interp_probe.probes.sequence import AttentionProbe, ConcatProbe
from interp_probe.probes.trees import XGBoostProbe
from interp_probe.support.storage import atomic

# These names are in users' files: keep them if a class is renamed.
KINDS: dict[str, type[Probe]] = {
    "logistic": LogisticProbe,
    "pca": PCAProbe,
    "knn": KNNProbe,
    "xgboost": XGBoostProbe,
    "mlp": MLPProbe,
    "sae": SparseProbe,
    "attention": AttentionProbe,
    "concat": ConcatProbe,
}


def save_probe(probe: Probe, path: Path, about: dict[str, Any]) -> None:
    kind = next(name for name, kind in KINDS.items() if type(probe) is kind)
    learned = {name: value for name, value in vars(probe).items() if name.endswith("_")}
    tensors = {name: np.ascontiguousarray(value) for name, value in learned.items()}
    header = {"kind": kind, "settings": probe.get_params(), **about}
    with atomic(path) as scratch:
        scratch.write_bytes(save(tensors, {"probe": json.dumps(header)}))


def load_probe(path: Path) -> tuple[Probe, dict[str, Any]]:
    try:
        with safe_open(path, "numpy") as file:
            about = json.loads(file.metadata()["probe"])
            probe = KINDS[about["kind"]](**about["settings"])
            probe.__dict__.update({name: file.get_tensor(name) for name in file.keys()})  # noqa: SIM118
    except (OSError, SafetensorError, LookupError, TypeError) as error:
        raise InputError(
            f"{path} is not a saved probe ({first_line(error)}). Run `probe` or `prune` again."
        ) from error
    return probe, about
