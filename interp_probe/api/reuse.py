"""Gives a run's result again, when nothing that it came from has changed."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

from interp_probe.errors import InterpProbeError
from interp_probe.model.machine import machine
from interp_probe.model.opening import open_extractor
from interp_probe.results.base import Header, dump
from interp_probe.runs import records
from interp_probe.runs.folders import OUTPUTS
from interp_probe.support.progress import notice
from interp_probe.support.storage import atomic, cache_dir, code_stamp, digest, write_json

# The other commands run code that users can register, or read their own folder.
COMMANDS = ("prune", "diagnose", "explain", "survey", "investigate")
# Each of these brings in something that can change while the settings stay the same.
OUTSIDE = ("llm", "ranker", "neuronpedia", "classifier", "prediction_column", "dry_run")
ENTRY = "entry.json"


def restore(start: Header, settings: Any, folder: Path) -> records.Record | None:
    """Writes the earlier run's files, all but its reports, under this run's header."""
    if not (path := _path(start, settings)):
        return None
    # A damaged entry is as good as none, and a model that has gone is for the run to report.
    with suppress(OSError, BadZipFile, InterpProbeError), ZipFile(path) as stored:
        entry = json.loads(stored.read(ENTRY))
        if entry["model"] == open_extractor(settings).identity:
            notice("Nothing has changed since an earlier run, so its result comes from the cache.")
            stored.extractall(folder, set(stored.namelist()) - {ENTRY})
            write_json(
                folder / "run.json", entry["record"] | dump(start) | {"run_dir": str(folder)}
            )
            return records.load(folder)
    return None


def keep(start: Header, settings: Any, folder: Path, record: records.Record) -> None:
    if record["status"] != "complete" or not (path := _path(start, settings)):
        return
    entry = {"model": open_extractor(settings).identity, "record": record}
    # A warm cache may be shared read-only.
    with suppress(OSError), atomic(path) as scratch, ZipFile(scratch, "w") as stored:
        stored.writestr(ENTRY, json.dumps(entry))
        for name in OUTPUTS:
            if not name.startswith("report.") and (folder / name).exists():
                stored.write(folder / name, name)


def _path(start: Header, settings: Any) -> Path | None:
    hashed = all(start.inputs.values())  # a pipe, a folder or a Python object has no hash
    if start.command not in COMMANDS or not hashed or any(map(start.settings.get, OUTSIDE)):
        return None
    given = sorted(settings.model_fields_set - records.INCIDENTAL)
    asked = (start.command, records.lasting_settings(settings), given, start.inputs)
    return cache_dir() / "runs" / f"{digest(asked, start.versions, code_stamp(), machine())}.zip"
