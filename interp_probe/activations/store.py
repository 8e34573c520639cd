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
from typing import Any, TypeVar

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from interp_probe.errors import InterpProbeError
from interp_probe.storage import atomic, cache_dir, digest, write_json

T = TypeVar("T")
Row = dict[str, np.ndarray]

LAYOUT = 1  # part of every key: raise it when the same settings would give other values
SHARD_BYTES = 32_000_000
SHARD_SECONDS = 10
KEY_BYTES = 16


class Store:
    def __init__(self, **key: Any):
        """`key` holds everything, but the text, that affects a value."""
        self.key = key
        self.folder = cache_dir() / "activations" / digest(LAYOUT, key)
        self._shards: dict[Path, int] = {}  # the size of each one that is in the index
        self._index: dict[bytes, tuple[Path, int]] = {}

    def missing(self, texts: Sequence[str]) -> list[str]:
        """The distinct texts that have no row yet."""
        self._refresh()
        return [text for text in dict.fromkeys(texts) if _key(text) not in self._index]

    def read(
        self, texts: Sequence[str], names: Sequence[str], convert: Callable[..., T]
    ) -> list[T]:
        """`convert(*arrays)` for each text. Only one shard is in memory at a time."""
        self._refresh()
        wanted = defaultdict(list)
        for text in dict.fromkeys(texts):
            if (place := self._index.get(_key(text))) is None:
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
            rows[_key(text)] = row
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

    def _refresh(self) -> None:
        shards = {path: path.stat().st_size for path in sorted(self.folder.glob("*.safetensors"))}
        if not self._shards.items() <= shards.items():
            self._shards, self._index = {}, {}
        for path, size in shards.items():
            if path in self._shards:
                continue
            try:
                with safe_open(path, "numpy") as shard:
                    keys = shard.get_tensor("keys").tobytes()
            except SafetensorError:  # cut short: its rows are computed again
                path.unlink(missing_ok=True)
                continue
            self._shards[path] = size
            for row, start in enumerate(range(0, len(keys), KEY_BYTES)):
                self._index.setdefault(keys[start : start + KEY_BYTES], (path, row))


def _key(text: str) -> bytes:
    return hashlib.blake2b(text.encode(), digest_size=KEY_BYTES).digest()
