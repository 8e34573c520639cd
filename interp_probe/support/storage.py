"""Where things are kept, what they are keyed on, and how they are written safely."""

import hashlib
import json
import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import platformdirs


def cache_dir() -> Path:
    chosen = os.environ.get("INTERP_PROBE_CACHE")
    return Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("interp-probe")


def digest(*parts: Any) -> str:
    """A short, stable name for JSON-like values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:24]


@cache
def code_stamp() -> str:
    """Changes with this package's source, or with a library that it fits probes by."""
    from importlib.metadata import version

    sources = sorted(
        own for kind in ("*.py", "*.toml") for own in Path(__file__).parents[1].rglob(kind)
    )
    code = hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()
    return digest(code, list(map(version, ["numpy", "scipy", "scikit-learn"])))


def folder_stamp(folder: Path) -> str:
    """Changes when any file in the folder does, without reading gigabytes of weights."""
    stats = {path.name: path.stat() for path in folder.iterdir() if path.is_file()}
    files = {name: (stat.st_size, stat.st_mtime_ns) for name, stat in stats.items()}
    return digest(str(folder.resolve()), files)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` once the block has finished without error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=1, allow_nan=False) + "\n")


def remember[T](kind: str, key: Any, compute: Callable[[], T]) -> T:
    """Keep a small JSON value in the cache, so that a warm run need not load a model for it."""
    path = _fact(kind, key)
    with suppress(FileNotFoundError, ValueError):  # a damaged file is as good as none
        stored: T = json.loads(path.read_bytes())
        return stored
    value = compute()
    with suppress(OSError):  # a warm cache may be shared read-only
        write_json(path, value)
    return value


def forget(kind: str, key: Any) -> None:
    _fact(kind, key).unlink(missing_ok=True)


def _fact(kind: str, key: Any) -> Path:
    return cache_dir() / "facts" / f"{kind}-{digest(key)}.json"
