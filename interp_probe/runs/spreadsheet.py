"""CSV files that are safe to open in a spreadsheet."""

import csv
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from interp_probe.support.storage import atomic

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
NEGATIVE_NUMBER = re.compile(r"-\d+([.,]\d+)?([eE][+-]?\d+)?")


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    with atomic(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(_as_text, columns))
        writer.writerows(map(_as_text, row) for row in rows)


def _as_text(cell: Any) -> Any:
    """An apostrophe keeps a spreadsheet from running a text as a formula."""
    risky = isinstance(cell, str) and cell.lstrip(" ").startswith(FORMULA_STARTS)
    return f"'{cell}" if risky and not NEGATIVE_NUMBER.fullmatch(cell) else cell
