"""A run's folder: new, or the one that --out names, and never another run's."""

import itertools
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from pathlib import Path

from interp_probe.errors import InputError
from interp_probe.results.base import Header
from interp_probe.runs import records

PAGE_ROWS = "review.json"  # the rows that an audit's page offers for review
OUTPUTS = [
    *("report.html", "report.md", "probe.safetensors", "cfg.json", "sae_weights.safetensors"),
    *("rows.csv", "scores.csv", "results.csv", "cleaned.jsonl", "rewrites.csv", PAGE_ROWS),
]
UNFINISHED = ".unfinished"  # marks outputs that a killed run left as ours to replace
LOCK = ".running"


@contextmanager
def claim(out: Path | None, start: Header) -> Iterator[Path]:
    """Make the folder before any work, and take it away again if a failed run left it empty."""
    folder = out.expanduser() if out else _new(start)
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Give --out a folder.")
    with ExitStack() as stack:
        if not out or not folder.exists():
            stack.callback(_remove_if_empty, folder)
        folder.mkdir(parents=True, exist_ok=True)
        if not os.access(folder, os.W_OK):
            raise InputError(f"{folder} cannot be written to. Choose another --out.")
        if out:
            stack.enter_context(_alone_in(folder))
        _refuse_to_overwrite(folder, start)
        (folder / UNFINISHED).touch()
        stack.callback(_unmark, folder)
        yield folder.resolve()


def _new(start: Header) -> Path:
    subject = re.sub(r"[^\w-]+", "-", str(start.settings.get("task") or ""))[:40]
    stem = "-".join(filter(None, [f"{datetime.now():%Y%m%d-%H%M%S}", start.command, subject]))
    root = Path("outputs")
    if os.path.lexists(root) and not root.is_dir():
        raise InputError("`outputs` is a file here. Choose a folder with --out.")
    root.mkdir(exist_ok=True)
    for number in itertools.count(1):
        folder = root / (stem if number == 1 else f"{stem}-{number}")
        with suppress(FileExistsError):
            folder.mkdir()
            break
    return folder


@contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    from filelock import FileLock, Timeout

    try:
        held = FileLock(folder / LOCK).acquire(blocking=False)
    except Timeout:
        raise InputError(f"Another run is writing to {folder}. Choose a new --out.") from None
    try:
        with held:
            yield
    finally:
        (folder / LOCK).unlink(missing_ok=True)


def _refuse_to_overwrite(folder: Path, start: Header) -> None:
    if not (folder / "run.json").exists():
        if (taken := _outputs(folder)) and not (folder / UNFINISHED).exists():
            raise InputError(
                f"{folder} has a {taken[0]} that a run might replace. Choose a new --out."
            )
        return
    old = records.load(folder)
    if old["settings"].get("dry_run"):
        return  # an estimate is not worth keeping
    changed = [
        "--" + name.replace("_", "-")
        for name, value in start.settings.items()
        if name not in records.INCIDENTAL and old["settings"].get(name, value) != value
    ]
    inputs = start.inputs.items()
    changed += [f"--{name}" for name, now in inputs if not now or old["inputs"].get(name) != now]
    if old["command"] != start.command:
        raise InputError(f"{folder} holds another run (`{old['command']}`). Choose a new --out.")
    if changed:
        raise InputError(f"{folder} holds another run (other {changed[0]}). Choose a new --out.")


def _outputs(folder: Path) -> list[str]:
    return [name for name in OUTPUTS if (folder / name).exists()]


def _unmark(folder: Path) -> None:
    if (folder / "run.json").exists() or not _outputs(folder):
        (folder / UNFINISHED).unlink(missing_ok=True)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
