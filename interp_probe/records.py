"""Run records: versioned JSON, one to a folder."""

import hashlib
import json
import os
import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from interp_probe.config import RunSettings, Settings
from interp_probe.errors import InputError, first_line
from interp_probe.storage import write_json

FORMAT_VERSION = 1
PACKAGES = ("interp-probe", "torch", "transformers", "sae-lens", "scikit-learn", "xgboost", "numpy")
# Settings that may differ when a run is repeated into the same folder.
INCIDENTAL = {"out", "jobs", "scheduler", "concurrency", "max_cost", "prices", "fail_on"}

SOURCES = ("data", "test", "shifted", "corpus", "translations")
OUTPUTS = [
    *("report.html", "report.md", "probe.safetensors", "cfg.json"),
    *("rows.csv", "scores.csv", "results.csv", "cleaned.jsonl"),
]
UNFINISHED = ".unfinished"  # marks outputs that a killed run left as ours to replace

Record = dict[str, Any]


@contextmanager
def run_folder(command: str, settings: RunSettings) -> Iterator[Path]:
    """Make the folder before any work, and take it away again if a failed run left it empty."""
    folder = settings.out.expanduser() if settings.out else _new_folder(command, settings)
    made = not settings.out or not folder.exists()
    _refuse_to_overwrite(folder, command, settings)
    folder.mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK):
        raise InputError(f"{folder} cannot be written to. Choose another --out.")
    (folder / UNFINISHED).touch()
    try:
        yield folder.resolve()
    finally:
        if (folder / "run.json").exists() or not any((folder / name).exists() for name in OUTPUTS):
            (folder / UNFINISHED).unlink(missing_ok=True)
        if made:
            with suppress(OSError):
                folder.rmdir()


def header(command: str, settings: Settings, folder: Path | None) -> Record:
    from importlib.metadata import version

    return {
        "format_version": FORMAT_VERSION,
        "command": command,
        "run_dir": folder and str(folder),
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "seed": getattr(settings, "seed", None),
        "settings": plain_settings(settings),
        "inputs": _inputs(settings),
        "versions": {"python": platform.python_version()} | {p: version(p) for p in PACKAGES},
    }


def save(command: str, settings: RunSettings, folder: Path, results: Record) -> Record:
    """An `error` in the results makes a failed run; failed LLM calls make a partial one."""
    status = "partial" if results.get("llm", {}).get("failures") else "complete"
    if getattr(settings, "dry_run", False):
        status, results = "estimate", {"llm": results["llm"]}  # the rest came from stand-ins
    record = header(command, settings, folder) | {
        "status": "failed" if "error" in results else status
    }
    write_json(folder / "run.json", record | results)
    return load(folder)


def load(folder: Path) -> Record:
    path = folder.expanduser()
    path = path if path.name == "run.json" else path / "run.json"
    try:
        record: Record = json.loads(path.read_bytes())
        newer = record["format_version"] > FORMAT_VERSION
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise InputError(
            f"{folder} holds no readable run ({first_line(error)}). Give a folder with a run.json."
        ) from error
    if newer:
        raise InputError(
            f"{path} has format {record['format_version']}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade interp-probe."
        )
    return record | {"run_dir": str(path.parent.resolve())}  # the folder may have moved


def plain_settings(settings: Settings) -> Record:
    plain = {name: _plain(value) for name, value in settings}
    for name in SOURCES:
        source = getattr(settings, name, None)
        if source is not None and not isinstance(source, str | os.PathLike):
            plain[name] = f"<{type(source).__name__}>"
    if url := plain.get("base_url"):  # a key can hide in a URL's user name or query
        parts = urlsplit(url)
        plain["base_url"] = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
    return plain


def lasting_settings(settings: Settings) -> Record:
    """Those that affect one task's results, for keying work that a later run may take up."""
    return {k: v for k, v in plain_settings(settings).items() if k not in {*INCIDENTAL, "tasks"}}


def _inputs(settings: Settings) -> dict[str, str | None]:
    """The SHA-256 of each input file; None for an input that is not a file."""
    hashes: dict[str, str | None] = {}
    for name in SOURCES:
        if (source := getattr(settings, name, None)) is not None:
            hashes[name] = None
            with suppress(TypeError, OSError), Path(source).expanduser().open("rb") as file:
                hashes[name] = hashlib.file_digest(file, "sha256").hexdigest()
    return hashes


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return str(value)
    return list(value) if isinstance(value, tuple) else value


def _new_folder(command: str, settings: RunSettings) -> Path:
    subject = re.sub(r"[^\w-]+", "-", getattr(settings, "task", None) or "")[:40]
    stem = "-".join(filter(None, [f"{datetime.now():%Y%m%d-%H%M%S}", command, subject]))
    number = 1
    while True:
        folder = Path("outputs", stem if number == 1 else f"{stem}-{number}")
        with suppress(FileExistsError):
            Path("outputs").mkdir(exist_ok=True)
            folder.mkdir()
            return folder
        if not Path("outputs").is_dir():
            raise InputError("`outputs` is a file here. Choose a folder with --out.")
        number += 1


def _refuse_to_overwrite(folder: Path, command: str, settings: RunSettings) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Give --out a folder.")
    if not (folder / "run.json").exists():
        taken = [name for name in OUTPUTS if (folder / name).exists()]
        if taken and not (folder / UNFINISHED).exists():
            raise InputError(
                f"{folder} has a {taken[0]} that a run might replace. Choose a new --out."
            )
        return
    old = load(folder)
    if old["settings"].get("dry_run"):
        return  # an estimate is not worth keeping
    changed = [
        "--" + name.replace("_", "-")
        for name, value in plain_settings(settings).items()
        if name not in INCIDENTAL and old["settings"].get(name, value) != value
    ]
    inputs = _inputs(settings).items()
    changed += [f"--{name}" for name, now in inputs if not now or old["inputs"].get(name) != now]
    if old["command"] != command or changed:
        other = f"`{old['command']}`" if old["command"] != command else f"other {changed[0]}"
        raise InputError(f"{folder} holds another run ({other}). Choose a new --out.")
