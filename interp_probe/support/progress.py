"""Progress and notices, always on standard error so that standard output can hold a record."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

SECONDS_BETWEEN_LINES = 15

_busy = False


def notice(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


@contextmanager
def hidden() -> Iterator[None]:
    """Silence the steps inside: an outer bar, or another process, speaks for them."""
    global _busy
    before, _busy = _busy, True
    try:
        yield
    finally:
        _busy = before


@contextmanager
def track(step: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances a bar on a terminal, or logs a line now and then."""
    if _busy:
        yield lambda amount: None
        return
    with hidden(), (_bar if sys.stderr.isatty() else _lines)(step, total) as advance:
        yield advance


@contextmanager
def _bar(step: str, total: int | None) -> Iterator[Callable[[int], None]]:
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bars:
        bar = bars.add_task(escape(step), total=total)
        yield lambda amount: bars.advance(bar, amount)


@contextmanager
def _lines(step: str, total: int | None) -> Iterator[Callable[[int], None]]:
    notice(step)
    done, last = 0, time.monotonic()

    def advance(amount: int) -> None:
        nonlocal done, last
        done += amount
        if total and time.monotonic() - last > SECONDS_BETWEEN_LINES:
            last = time.monotonic()
            notice(f"{step}: {done / total:.0%}")

    yield advance
