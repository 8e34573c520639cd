"""`tasks` and `cache`: what is there to use, and what is kept on disk."""

import json
import shutil
from contextlib import suppress
from pathlib import Path

from interp_probe.config import CacheSettings
from interp_probe.records import Record
from interp_probe.storage import cache_dir

# Only these are ever deleted: INTERP_PROBE_CACHE may name a folder that holds other things.
RECOMPUTABLE = {
    "activations": "activations",
    "facts": "model and SAE facts",
    "cells": "finished sweep cells",
    "training": "unfinished SAE training",
}


def tasks() -> Record:
    from interp_probe.data import benchmark

    loaded = map(benchmark.load, benchmark.catalog())
    return {"tasks": [t.to_record() | {"shifted_rows": len(t.shifted or [])} for t in loaded]}


def cache(settings: CacheSettings) -> Record:
    root = cache_dir()
    kinds = RECOMPUTABLE | {"replies": "paid LLM replies"}
    freed = 0
    if settings.action == "clear":
        for name in kinds if settings.replies else RECOMPUTABLE:
            freed += _size(root / name)
            if (root / name).exists():
                shutil.rmtree(root / name)
    entries = []
    for folder in sorted(root.glob("activations/*")):
        entries.append({"what": _contents(folder), "bytes": _size(folder)})
    for name, what in kinds.items():
        if name != "activations" and (size := _size(root / name)):
            entries.append({"what": what, "bytes": size})
    return {"folder": str(root), "entries": entries, "freed_bytes": freed}


def _contents(folder: Path) -> str:
    with suppress(OSError, ValueError):
        key = json.loads((folder / "key.json").read_bytes())
        return f"{key['model'].rpartition('@')[0]} at {key['hook']}, {key['dtype']}: {key['view']}"
    return "activations"


def _size(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
