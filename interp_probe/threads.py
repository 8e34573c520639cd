"""Shares the cores: small fits get a thread each, and large ones get every core in turn."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from multiprocessing.pool import ThreadPool
from threading import local
from typing import TypeVar

import scipy.linalg  # noqa: F401  (its BLAS must be loaded before the controller looks for it)
from joblib import cpu_count
from threadpoolctl import ThreadpoolController

T = TypeVar("T")
R = TypeVar("R")

LEAST_ROWS = 128  # fewer are done before a thread has started
# From here a threaded BLAS pays, and several fits at once would take too much memory.
LARGE_ROWS = 10_000

_controller = cache(ThreadpoolController)
_this_thread = local()


@contextmanager
def blas_for(rows: int) -> Iterator[None]:
    """On small matrices, a threaded BLAS can be many times slower than a plain one."""
    if rows >= LARGE_ROWS or hasattr(_this_thread, "is_worker"):
        yield
        return
    # Both settings belong to the whole process, so only the workers' caller may restore them.
    with _controller().limit(limits=1, user_api="blas"), warnings.catch_warnings():
        yield


def each(function: Callable[[T], R], items: Iterable[T], rows: int) -> Iterator[R]:
    """`map`, for a function that works on so many rows."""
    cores = 1 if os.environ.get("OMP_NUM_THREADS") == "1" else cpu_count()  # as in sweep workers
    if cores == 1 or not LEAST_ROWS <= rows < LARGE_ROWS:
        return map(function, items)
    items = list(items)
    if len(items) < 2:
        return map(function, items)
    # Unlike an executor's, this pool's threads do not hold up an exit on Ctrl-C.
    with blas_for(rows), ThreadPool(min(cores, len(items)), _become_worker) as pool:
        return iter(pool.map(function, items, chunksize=1))


def _become_worker() -> None:
    _this_thread.is_worker = True
