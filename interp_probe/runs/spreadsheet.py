"""CSV files that are safe to open in a spreadsheet."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from interp_probe.support.storage import atomic

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    with atomic(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(_as_text, columns))
        writer.writerows(map(_as_text, row) for row in rows)


def write_records(path: Path, records: Sequence[dict[str, Any]]) -> None:
    columns = list(dict.fromkeys(name for record in records for name in record))
    write_csv(path, columns, ([record.get(name) for name in columns] for record in records))


def _as_text(cell: Any) -> Any:
    """An apostrophe keeps a spreadsheet from running a text as a formula."""
    risky = isinstance(cell, str) and cell.lstrip(" ").startswith(FORMULA_STARTS)
    return f"'{cell}" if risky and not cell.removeprefix("-").isdigit() else cell
