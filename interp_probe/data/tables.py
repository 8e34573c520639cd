"""Reads a table from a file in any supported format, from the hub, or from Python."""

import csv
import io
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from interp_probe.config import MOST_BYTES, MOST_ROWS
from interp_probe.data.objects import Table, from_object
from interp_probe.errors import InputError, first_line

HEADER_SEARCH_ROWS = 30
COMPRESSED = (".gz", ".bz2", ".xz", ".zst", ".zip")
DELIMITERS = ",\t;|"
LINE = re.compile(r"[^\r\n]*+(?:\r\n?|\n)|.+")  # a StringIO would copy the text, at 4 bytes each

IsHeader = Callable[[list[str]], bool]


def read_table(source: Any, is_header: IsHeader, encoding: str | None = None) -> Table:
    """`is_header` recognises the header, which settles the delimiter and skips any title."""
    if isinstance(source, str) and source.startswith("hf:"):
        table = _from_hub(source)
    elif isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        if not path.exists():
            raise InputError(f"There is no file {path}. Check the path.")
        try:
            table = _from_file(path, is_header, encoding)
        except InputError:
            raise
        except Exception as error:  # each format's library has errors of its own
            raise InputError(
                f"{path} could not be read: {first_line(error)}. Check that it is whole, and that "
                "its ending matches its format."
            ) from error
    else:
        table = from_object("the data", source)
    if not table.rows:
        raise InputError(f"{table.name} has no rows. Give a file with a header and data.")
    _check_size(table.name, len(table.rows))
    return table


def _check_size(name: str, rows: int) -> None:
    if rows > MOST_ROWS:
        raise InputError(f"{name} has over {MOST_ROWS:,} rows, the limit. Give a sample.")


def _within_limit(name: str, rows: Iterable[Sequence[Any]]) -> list[list[Any]]:
    """The rows, unless there are too many: then the rest are never parsed."""
    kept, filled = [], 0
    for row in rows:
        kept.append(["" if cell is None else cell for cell in row])
        filled += any(row)
        _check_size(name, filled - HEADER_SEARCH_ROWS)
    return kept


def _from_file(path: Path, is_header: IsHeader, encoding: str | None) -> Table:
    name = path.name
    if path.is_dir():
        import datasets

        return from_object(name, datasets.load_from_disk(str(path)))
    import fsspec

    too_large = f"{name} holds over {MOST_BYTES // 10**9} GB, the limit. Give a sample."
    if path.stat().st_size > MOST_BYTES:
        raise InputError(too_large)
    with path.open("rb") as packed:
        unpack = fsspec.compression.compr[fsspec.utils.infer_compression(name.lower())]
        raw = unpack(packed, mode="rb").read(MOST_BYTES + 1)
    if len(raw) > MOST_BYTES:
        raise InputError(too_large)
    kind = next((s for s in reversed(Path(name.lower()).suffixes) if s not in COMPRESSED), "")
    if kind in (".parquet", ".pq"):
        import pyarrow.parquet

        file = pyarrow.parquet.ParquetFile(io.BytesIO(raw))
        _check_size(name, file.metadata.num_rows)
        return from_object(name, file.read().to_pydict())
    if kind in (".xlsx", ".xlsm"):
        return _from_workbook(name, raw, is_header)
    if kind in (".xls", ".ods", ".numbers"):
        raise InputError(f"{kind} files are not read. Save {name} as xlsx or CSV.")
    try:
        text = raw.decode(encoding or json.detect_encoding(raw)).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{name} is not in the {error.encoding} encoding (line {line}). Save it as UTF-8, or "
            "name its encoding: --encoding cp1252 suits Excel in Western languages."
        ) from error
    if kind in (".json", ".jsonl", ".ndjson"):
        return from_object(name, _json_values(name, text))
    return _from_delimited(name, text, is_header, plain=kind == ".txt")


def _json_values(name: str, text: str) -> Any:
    """One JSON value, or a list of the several that JSON Lines holds."""
    decoder, values, position = json.JSONDecoder(), [], 0
    try:
        while (position := json.decoder.WHITESPACE.match(text, position).end()) < len(text):  # type: ignore[attr-defined]
            value, position = decoder.raw_decode(text, position)
            values.append(value)
            _check_size(name, len(values))
    except json.JSONDecodeError as error:
        raise InputError(
            f"{name} is not valid JSON at line {error.lineno}: {error.msg}."
        ) from error
    if len(values) != 1 or not isinstance(values[0], list | dict):
        return values
    only = values[0]
    is_row = isinstance(only, dict) and not any(isinstance(v, list | dict) for v in only.values())
    return values if is_row else only


def _from_delimited(name: str, text: str, is_header: IsHeader, plain: bool) -> Table:
    csv.field_size_limit(MOST_BYTES)

    def cells(delimiter: str, **dialect: Any) -> Any:
        return csv.reader((line[0] for line in LINE.finditer(text)), delimiter=delimiter, **dialect)

    # A header that splits into more columns is the likelier reading.
    headers = {d: _find_header(cells(d), is_header) for d in DELIMITERS}
    delimiter = max(DELIMITERS, key=lambda d: len(headers[d] or []))
    if plain and len(headers[delimiter] or []) < 2:
        lines = [line.rstrip("\r") for line in text.split("\n") if line.strip()]
        return Table(name, ["text"], [[line] for line in lines[bool(headers[delimiter]) :]])
    if headers[delimiter] is None:
        delimiter = max(DELIMITERS, key=text.lstrip().partition("\n")[0].count)
    # If the header has a space after each delimiter, that space is layout in the rows too.
    later = (headers[delimiter] or [])[1:]
    spaced = bool(later) and all(name.startswith(" ") for name in later)
    reader = cells(delimiter, strict=True, skipinitialspace=spaced)
    try:
        rows = _within_limit(name, reader)
    except csv.Error as error:
        if delimiter != "\t":
            raise InputError(
                f"{name} has a stray or unclosed quote at or before line {reader.line_num}. "
                'Put quotes round that field, and double ("") any quote inside it.'
            ) from error
        # TSV is often written unquoted.
        rows = _within_limit(name, cells(delimiter, quoting=csv.QUOTE_NONE))
    return _under_header(name, rows, is_header)


def _from_workbook(name: str, raw: bytes, is_header: IsHeader) -> Table:
    import openpyxl

    book = openpyxl.load_workbook(io.BytesIO(raw), read_only=True, data_only=True)
    sheets = {sheet.title: _within_limit(name, sheet.values) for sheet in book.worksheets}
    fitting = [title for title, rows in sheets.items() if _find_header(rows, is_header)]
    if len(fitting) > 1:
        raise InputError(f"{name} has data on the sheets {fitting}. Save the one you want alone.")
    return _under_header(name, sheets[(fitting or list(sheets))[0]], is_header)


def _find_header(rows: Iterable[list[Any]], is_header: IsHeader) -> list[Any] | None:
    first = (row for _, row in zip(range(HEADER_SEARCH_ROWS), rows, strict=False))
    return next((row for row in first if is_header([str(cell) for cell in row])), None)


def _under_header(name: str, rows: list[list[Any]], is_header: IsHeader) -> Table:
    filled = (row for row in rows if any(str(cell).strip() for cell in row))
    header = _find_header(rows, is_header) or next(filled, [])
    columns = [str(cell) for cell in header]

    def body() -> Iterator[list[Any]]:
        start = rows.index(header) + 1 if header else 0
        for number, row in enumerate(rows[start:], start + 1):
            if any(str(cell).strip() for cell in row[len(columns) :]):
                raise InputError(
                    f"Row {number} of {name} has {len(row)} fields, but its header {columns} has "
                    f"{len(columns)}. Put quotes round texts that contain the delimiter."
                )
            lone_text = len(columns) == 1 and row and not str(row[0]).strip()
            repeated_header = row == header and len(columns) > 1  # left by joining files
            if (lone_text or any(str(cell).strip() for cell in row)) and not repeated_header:
                yield (row + [""] * len(columns))[: len(columns)]

    return Table(name, columns, list(body()))


def _from_hub(source: str) -> Table:
    """hf:NAME, hf:NAME:SPLIT or hf:NAME:CONFIG:SPLIT."""
    import datasets

    name, *rest = source.removeprefix("hf:").split(":")
    try:
        dataset = datasets.load_dataset(name, *rest[:-1], split=rest[-1] if rest else "train")
    except Exception as error:
        raise InputError(
            f"The dataset {source} could not be loaded: {first_line(error)}\n"
            "The form is hf:NAME, hf:NAME:SPLIT or hf:NAME:CONFIG:SPLIT."
        ) from error
    return from_object(source, dataset)
