"""Find what a probe has learned, why it fails under shift, and what is wrong with its dataset."""

from interp_probe.api import (
    Run,
    audit,
    cache,
    diagnose,
    explain,
    predict,
    probe,
    prune,
    report,
    survey,
    sweep,
    tasks,
    train_sae,
)
from interp_probe.errors import InputError, InterpProbeError, Unfinished

__all__ = [
    "InputError",
    "InterpProbeError",
    "Run",
    "Unfinished",
    "audit",
    "cache",
    "diagnose",
    "explain",
    "predict",
    "probe",
    "prune",
    "report",
    "survey",
    "sweep",
    "tasks",
    "train_sae",
]
