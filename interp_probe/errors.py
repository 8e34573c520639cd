"""Errors whose messages are written for the user: each names a cause and a remedy."""

import difflib
import os
import re
import traceback
from collections.abc import Iterable
from typing import Any


class InterpProbeError(Exception):
    """A run could not finish. The command line prints the message and exits with `exit_code`."""

    exit_code = 1

    def _render_traceback_(self) -> list[str]:
        """What IPython shows: the message says it all."""
        if os.environ.get("INTERP_PROBE_DEBUG"):
            return "".join(traceback.format_exception(self)).splitlines()
        return f"{type(self).__name__}: {self}".splitlines()


class Unfinished(InterpProbeError):
    """A run that must not pass for a success, though it left a record worth reading."""

    def __init__(self, message: str, record: dict[str, Any]):
        super().__init__(message)
        self.record = record


class InputError(InterpProbeError):
    """An option or a file has to change before the run can work."""

    exit_code = 2


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the known names nearest to `name`, or nothing."""
    by_fold = {option.casefold(): option for option in known}
    folded = name.casefold()
    near = [option for option in by_fold if folded and folded in option]
    near = near[:4] or difflib.get_close_matches(folded, by_fold, n=3, cutoff=0.55)
    return f" Did you mean {' or '.join(by_fold[option] for option in near)}?" if near else ""


def counted(number: float, one: str, many: str) -> str:
    """As in "1 row is" and "2,000 rows are"."""
    return f"{number:,} {one if number == 1 else many}"


def first_line(error: BaseException) -> str:
    """A library's complaint, short enough to quote inside one of ours."""
    return (str(error).strip() or type(error).__name__).splitlines()[0][:300]


def is_out_of_memory(error: BaseException) -> bool:
    """Only on CUDA has torch a class for it: on a CPU and on MPS there is just the message."""
    said = re.search("out of memory|allocate memory|bad_alloc", str(error))
    named = isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError"
    return named or (isinstance(error, RuntimeError) and bool(said))


def listed(words: Iterable[str]) -> str:
    return ", ".join(f'"{word}"' for word in words)
