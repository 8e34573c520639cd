"""`tasks` and `cache`: what is there to use, and what is kept on disk."""

import json
import re
import shutil
from contextlib import suppress
from pathlib import Path

from interp_probe.config import CacheSettings
from interp_probe.results.other import CacheEntry, CacheResult, ListedTask, TasksResult
from interp_probe.support.storage import cache_dir

# INTERP_PROBE_CACHE may name a folder that holds other things, even under the names below. Only
# what is named by a digest is ours.
OURS = re.compile(r"([a-z]+-)?[0-9a-f]{24}(\.json|\.safetensors|\.zip)?|\.[0-9a-f]{32}\.part")
RECOMPUTABLE = {
    "activations": "activations",
    "facts": "model and SAE facts",
    "fits": "fitted probes",
    "runs": "finished runs",
    "cells": "finished sweep cells",
    "training": "unfinished SAE training",
}


def tasks() -> TasksResult:
    from interp_probe.data import benchmark

    loaded = map(benchmark.load, benchmark.catalog())
    return TasksResult(
        tasks=[ListedTask(**vars(t.info), shifted_rows=len(t.shifted or ())) for t in loaded]
    )


def cache(settings: CacheSettings) -> CacheResult:
    root = cache_dir()
    kinds = RECOMPUTABLE | {"replies": "paid LLM replies"}
    freed = 0
    if settings.action == "clear":
        for name in kinds if settings.replies else RECOMPUTABLE:
            for path in _ours(root / name):
                freed += _size(path)
                shutil.rmtree(path) if path.is_dir() else path.unlink()
            with suppress(OSError):
                (root / name).rmdir()
    entries = [CacheEntry(what=_contents(f), bytes=_size(f)) for f in _ours(root / "activations")]
    for name, what in kinds.items():
        if name != "activations" and (size := sum(map(_size, _ours(root / name)))):
            entries.append(CacheEntry(what=what, bytes=size))
    return CacheResult(folder=str(root), entries=entries, freed_bytes=freed)


def _ours(folder: Path) -> list[Path]:
    return [path for path in sorted(folder.glob("*")) if OURS.fullmatch(path.name)]


def _contents(folder: Path) -> str:
    with suppress(OSError, ValueError):
        key = json.loads((folder / "key.json").read_bytes())
        return f"{key['model'].rpartition('@')[0]} at {key['hook']}, {key['dtype']}: {key['view']}"
    return "activations"


def _size(path: Path) -> int:
    total = 0
    for file in filter(Path.is_file, [path, *path.rglob("*")]):
        with suppress(FileNotFoundError):  # a running job has renamed its scratch file
            total += file.stat().st_size
    return total
