"""A fitted probe as one safetensors file."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from interp_probe.errors import InputError, first_line
from interp_probe.probes.base import Probe
from interp_probe.probes.registry import PROBES
from interp_probe.support.storage import atomic


def learned(probe: Probe) -> dict[str, Any]:
    return {name: value for name, value in vars(probe).items() if name.endswith("_")}


def save_probe(probe: Probe, kind: str, path: Path, about: dict[str, Any]) -> None:
    tensors = {name: np.ascontiguousarray(value) for name, value in learned(probe).items()}
    header = about | {"kind": kind, "settings": probe.get_params()}
    with atomic(path) as scratch:
        scratch.write_bytes(save(tensors, {"probe": json.dumps(header)}))


def load_probe(path: Path) -> tuple[Probe, dict[str, Any]]:
    try:
        with safe_open(path, "numpy") as file:
            about = json.loads(file.metadata()["probe"])
            probe = PROBES[about["kind"]].build(**about["settings"])
            probe.__dict__.update({name: file.get_tensor(name) for name in file.keys()})  # noqa: SIM118
    except (OSError, SafetensorError, LookupError, TypeError) as error:
        raise InputError(
            f"{path} is not a saved probe ({first_line(error)}). Run `probe` or `prune` again."
        ) from error
    return probe, about
