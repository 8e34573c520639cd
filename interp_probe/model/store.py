"""Arrays computed from texts, kept on disk in shards that never change once written.

A shard appears by an atomic rename under a name of its own, so a killed run keeps what it had
finished, and any number of processes can share a store without locks.
"""

import hashlib
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from interp_probe.data.example import Example
from interp_probe.errors import InterpProbeError
from interp_probe.support.storage import atomic, cache_dir, digest, write_json

Row = dict[str, np.ndarray]
Tags = Callable[[Sequence[str]], list[str]]

LAYOUT = 2  # part of every key: raise it when the same settings would give other values
SHARD_BYTES = 32_000_000
SHARD_SECONDS = 10
KEY_BYTES = 16


class Store:
    def __init__(self, tags: Tags = lambda texts: [""] * len(texts), /, **key: Any):
        """`key` holds everything else that affects a value; `tags`, what affects only some."""
        self.key, self._tags = key, tags
        self.folder = cache_dir() / "activations" / digest(LAYOUT, key)
        self._shards: dict[tuple[Path, int], np.ndarray] = {}  # keys, by each file's path and size
        self._sort()

    def missing(self, texts: Sequence[str]) -> list[str]:
        """The distinct texts that have no row yet."""
        return [text for text, place in self._find(texts).items() if place is None]

    def read[T](
        self, texts: Sequence[str], names: Sequence[str], convert: Callable[..., T]
    ) -> list[T]:
        """`convert(*arrays)` for each text. Only one shard is in memory at a time."""
        wanted = defaultdict(list)
        for text, place in self._find(texts).items():
            if place is None:
                raise InterpProbeError("The cache was cleared during the run. Run it again.")
            wanted[place[0]].append((text, place[1]))
        values = {}
        for path, rows in wanted.items():
            with safe_open(path, "numpy") as shard:
                arrays = [(shard.get_tensor(n), shard.get_tensor(f"{n}.starts")) for n in names]
            for text, row in rows:
                parts = (data[starts[row] : starts[row + 1]].copy() for data, starts in arrays)
                values[text] = convert(*parts)
        return [values[text] for text in texts]

    @contextmanager
    def writer(self) -> Iterator[Callable[[str, Row], None]]:
        """Yield a function that adds a text's row. Rows reach the disk every few seconds."""
        rows: dict[bytes, Row] = {}
        size, since = 0, time.monotonic()

        def add(text: str, row: Row) -> None:
            nonlocal size, since
            rows[_key(text, *self._tags([text]))] = row
            size += sum(array.nbytes for array in row.values())
            if size > SHARD_BYTES or time.monotonic() - since > SHARD_SECONDS:
                self._write(rows)
                rows.clear()
                size, since = 0, time.monotonic()

        try:
            yield add
        finally:
            self._write(rows)

    def _write(self, rows: dict[bytes, Row]) -> None:
        if not rows:
            return
        tensors = {"keys": np.frombuffer(b"".join(rows), np.uint8)}
        for name in next(iter(rows.values())):
            arrays = [row[name] for row in rows.values()]
            tensors[name] = np.concatenate(arrays)
            tensors[f"{name}.starts"] = np.cumsum([0, *map(len, arrays)])
        if not (self.folder / "key.json").exists():
            write_json(self.folder / "key.json", self.key)
        name = f"{time.time_ns()}-{uuid.uuid4().hex[:8]}.safetensors"
        with atomic(self.folder / name) as scratch:
            scratch.write_bytes(save(tensors))

    def _find(self, texts: Sequence[str]) -> dict[str, tuple[Path, int] | None]:
        """Each distinct text's shard and row. If two processes wrote one, the first counts."""
        self._refresh()
        found: dict[str, tuple[Path, int] | None] = dict.fromkeys(texts)
        tags = self._tags(list(found))
        if not len(self._keys):
            return found
        wanted = np.frombuffer(b"".join(map(_key, found, tags, strict=True)), np.uint64).reshape(
            -1, 2
        )
        places = self._keys[:, 0].searchsorted(wanted[:, 0]).clip(max=len(self._keys) - 1)
        there = (self._keys[places] == wanted).all(axis=1)
        paths = [path for path, _ in self._shards]
        for text, is_there, (shard, row) in zip(
            found, there, self._places[places].tolist(), strict=True
        ):
            found[text] = (paths[shard], row) if is_there else None
        return found

    def _refresh(self) -> None:
        files = [(path, path.stat().st_size) for path in sorted(self.folder.glob("*.safetensors"))]
        if files == list(self._shards):
            return
        known, self._shards = self._shards, {}
        for file in files:
            try:
                self._shards[file] = known[file] if file in known else _read_keys(file[0])
            except SafetensorError:  # cut short: its rows are computed again
                file[0].unlink(missing_ok=True)
        self._sort()

    def _sort(self) -> None:
        """Arrays, not a dict: a small job must not pay for each row of a large store."""
        keys = np.concatenate([np.empty((0, 2), np.uint64), *self._shards.values()])
        sizes = np.array([len(own) for own in self._shards.values()], int)
        shards = np.repeat(np.arange(len(sizes)), sizes)
        rows = np.arange(len(keys)) - (sizes.cumsum() - sizes)[shards]
        order = keys[:, 0].argsort(kind="stable")
        self._keys = np.asfortranarray(keys[order])
        self._places = np.column_stack([shards, rows])[order]


def _read_keys(path: Path) -> np.ndarray:
    with safe_open(path, "numpy") as shard:
        return np.asarray(shard.get_tensor("keys").view(np.uint64).reshape(-1, 2))


def _key(text: str, tag: str) -> bytes:
    own, kind = (text.key, b"segments") if isinstance(text, Example) else (text, b"")
    return hashlib.blake2b(
        own.encode(), digest_size=KEY_BYTES, person=kind, key=tag.encode()
    ).digest()
