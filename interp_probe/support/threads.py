"""Shares the cores: small fits get a thread each, and large ones get every core in turn."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from multiprocessing.pool import ThreadPool
from threading import local

import scipy.linalg  # noqa: F401  (its BLAS must be loaded before the controller looks for it)
from joblib import cpu_count
from threadpoolctl import ThreadpoolController

LEAST_ROWS = 128  # fewer are done before a thread has started
# From here a threaded BLAS pays, and several fits at once would take too much memory.
LARGE_ROWS = 10_000

INTERRUPTED = "Training interrupted by user."

_controller = cache(ThreadpoolController)
_this_thread = local()


@contextmanager
def fitting(rows: int) -> Iterator[None]:
    """The setting for a fit. On small matrices a threaded BLAS can be many times slower."""
    # Limits and filters belong to the whole process, so no worker may set its own.
    if hasattr(_this_thread, "is_worker"):
        yield
        return
    with ExitStack() as stack:
        if rows < LARGE_ROWS:
            stack.enter_context(_controller().limit(limits=1, user_api="blas"))
        stack.enter_context(warnings.catch_warnings())
        # A search tries settings that need not converge. And scikit-learn's MLP swallows Ctrl-C.
        warnings.filterwarnings("ignore", "(?s).*converge", UserWarning, "sklearn")
        warnings.filterwarnings("error", INTERRUPTED)
        try:
            yield
        except UserWarning as warning:
            raise KeyboardInterrupt if str(warning) == INTERRUPTED else warning from None


def each[T, R](function: Callable[[T], R], items: Iterable[T], rows: int) -> Iterator[R]:
    """`map`, for a function that works on so many rows."""
    told_not_to = os.environ.get("OMP_NUM_THREADS") == "1"  # as a sweep's workers are
    if told_not_to or not LEAST_ROWS <= rows < LARGE_ROWS:
        return map(function, items)
    items = list(items)
    if (count := min(cpu_count(), len(items))) < 2:
        return map(function, items)
    # Unlike an executor's, this pool's threads do not hold up an exit on Ctrl-C.
    with fitting(rows), ThreadPool(count, _become_worker) as pool:
        return iter(pool.map(function, items, chunksize=1))


def _become_worker() -> None:
    _this_thread.is_worker = True
