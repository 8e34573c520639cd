"""Find what a probe has learned, why it fails under shift, and what is wrong with its dataset."""

from interp_probe.api.commands import (
    audit,
    cache,
    diagnose,
    explain,
    investigate,
    predict,
    probe,
    prune,
    report,
    survey,
    sweep,
    tasks,
    train_sae,
)
from interp_probe.api.library import Model, load
from interp_probe.api.runs import Run
from interp_probe.errors import InputError, InterpProbeError, Unfinished

__all__ = [
    "InputError",
    "InterpProbeError",
    "Model",
    "Run",
    "Unfinished",
    "audit",
    "cache",
    "diagnose",
    "explain",
    "investigate",
    "load",
    "predict",
    "probe",
    "prune",
    "report",
    "survey",
    "sweep",
    "tasks",
    "train_sae",
]
