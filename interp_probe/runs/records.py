"""Run records: versioned JSON, one to a folder."""

import hashlib
import json
import os
import platform
import shlex
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from interp_probe.config import MOST_BYTES, Settings
from interp_probe.errors import InputError, first_line
from interp_probe.results.base import Header, Result, dump
from interp_probe.support.storage import write_json

FORMAT_VERSION = 1
PACKAGES = ("interp-probe", "torch", "transformers", "sae-lens", "scikit-learn", "xgboost", "numpy")
# Settings that may differ when a run is repeated into the same folder.
INCIDENTAL = {"out", "jobs", "scheduler", "concurrency", "max_cost", "prices", "fail_on"}
INCIDENTAL |= {"reviewed", "cleaned"}  # an audit may go on in its own folder

SOURCES = ("data", "test", "shifted", "corpus", "translations", "activations", "control")

Record = dict[str, Any]  # a run's header and result, as JSON


def header(command: str, settings: Settings) -> Header:
    """What is known before the work starts, so that the hashes are of the files that it reads."""
    from importlib.metadata import version

    return Header(
        format_version=FORMAT_VERSION,
        command=command,
        run_dir=None,
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        seed=getattr(settings, "seed", None),
        settings=plain_settings(settings),
        inputs=_inputs(settings),
        versions={"python": platform.python_version()} | {p: version(p) for p in PACKAGES},
    )


def compose(start: Header, result: Result, folder: Path | None = None) -> Record:
    """An `error` in the result makes a failed run; failed LLM calls make a partial one."""
    status = (
        "failed"
        if result.error
        else "partial"
        if result.llm and result.llm.failures
        else "complete"
    )
    if start.settings.get("dry_run"):
        status, result = "estimate", Result(llm=result.llm)  # the rest came from stand-ins
    found = {key: value for key, value in dump(result).items() if value or key != "error"}
    return {**dump(start), "run_dir": folder and str(folder), "status": status, **found}


def save(start: Header, result: Result, folder: Path) -> Record:
    write_json(folder / "run.json", compose(start, result, folder))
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
    if "reviewed" in plain:
        plain["reviewed"] = [
            str(own) if isinstance(own, str | os.PathLike) else f"<{type(own).__name__}>"
            for own in plain["reviewed"]
        ]
    if isinstance(names := plain.get("text_column"), list) and len(names) < 2:
        plain["text_column"] = names[0] if names else None
    if "methods" in plain:
        plain["methods"] = [own if isinstance(own, str) else repr(own) for own in plain["methods"]]
    if url := plain.get("base_url"):  # a key can hide in a URL's user name or query
        parts = urlsplit(url)
        plain["base_url"] = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
    return plain


def lasting_settings(settings: Settings) -> Record:
    """Those that affect one task's results, for keying work that a later run may take up."""
    return {k: v for k, v in plain_settings(settings).items() if k not in {*INCIDENTAL, "tasks"}}


def command_line(command: str, kind: type[Settings], settings: Settings, changes: Record) -> str:
    """A command of some `kind`, with those options of this run that it takes, and some changes."""
    plain, words = plain_settings(settings), ["interp-probe", command]
    usual = plain_settings(kind(**{"data": plain["data"]}))  # some defaults depend on it
    given = {
        name: plain[name]
        for name in plain
        if name in kind.model_fields and name not in INCIDENTAL
        if name == "data" or plain[name] != usual[name]
    }
    for name, value in (given | changes).items():
        flag = "--" + name.replace("_", "-")
        for own in value if isinstance(value, list) else [value]:
            if own is not None and own is not False:
                words += [flag] if own is True else [flag, str(own)]
    return shlex.join(words)


def _inputs(settings: Settings) -> dict[str, str | None]:
    given = {name: getattr(settings, name, None) for name in SOURCES}
    return {name: _sha256(source) for name, source in given.items() if source is not None}


def _sha256(source: Any) -> str | None:
    """None for all but a plain file: reading a pipe would use it up."""
    with suppress(TypeError, OSError):
        path = Path(source).expanduser()
        if path.is_file() and path.stat().st_size <= MOST_BYTES:
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
    return None


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return str(value)
    return list(value) if isinstance(value, tuple) else value
