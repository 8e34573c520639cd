"""Any supported file or Python object, as a header and rows of cells."""

import csv
import io
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from interp_probe.errors import InputError, first_line

MOST_BYTES = 1_000_000_000
MOST_ROWS = 500_000
HEADER_SEARCH_ROWS = 30
COMPRESSED = (".gz", ".bz2", ".xz", ".zst", ".zip")
DELIMITERS = ",\t;|"

IsHeader = Callable[[list[str]], bool]


@dataclass(frozen=True)
class Table:
    name: str
    columns: list[str]
    rows: list[list[Any]]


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
        table = _from_object("the data", source)
    if not table.rows:
        raise InputError(f"{table.name} has no rows. Give a file with a header and data.")
    if len(table.rows) > MOST_ROWS:
        raise InputError(f"{table.name} has over {MOST_ROWS:,} rows, the limit. Give a sample.")
    return table


def _from_file(path: Path, is_header: IsHeader, encoding: str | None) -> Table:
    name = path.name
    if path.is_dir():
        import datasets

        return _from_object(name, datasets.load_from_disk(str(path)))
    import fsspec

    with path.open("rb") as packed:
        unpack = fsspec.compression.compr[fsspec.utils.infer_compression(name.lower())]
        raw = (
            b""
            if path.stat().st_size > MOST_BYTES
            else unpack(packed, mode="rb").read(MOST_BYTES + 1)
        )
    if max(len(raw), path.stat().st_size) > MOST_BYTES:
        raise InputError(f"{name} holds over {MOST_BYTES // 10**9} GB, the limit. Give a sample.")
    kind = next((s for s in reversed(Path(name.lower()).suffixes) if s not in COMPRESSED), "")
    if kind in (".parquet", ".pq"):
        import pyarrow.parquet

        return _from_object(name, pyarrow.parquet.read_table(io.BytesIO(raw)).to_pydict())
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
        return _from_object(name, _json_values(name, text))
    return _from_delimited(name, text, is_header, plain=kind == ".txt")


def _json_values(name: str, text: str) -> Any:
    """One JSON value, or a list of the several that JSON Lines holds."""
    decoder, values, position = json.JSONDecoder(), [], 0
    try:
        while (position := json.decoder.WHITESPACE.match(text, position).end()) < len(text):  # type: ignore[attr-defined]
            value, position = decoder.raw_decode(text, position)
            values.append(value)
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
        return csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, **dialect)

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
        rows = list(reader)
    except csv.Error as error:
        if delimiter != "\t":
            raise InputError(
                f"{name} has a stray or unclosed quote at or before line {reader.line_num}. "
                'Put quotes round that field, and double ("") any quote inside it.'
            ) from error
        rows = list(cells(delimiter, quoting=csv.QUOTE_NONE))  # TSV is often written unquoted
    return _under_header(name, rows, is_header)


def _from_workbook(name: str, raw: bytes, is_header: IsHeader) -> Table:
    import openpyxl

    book = openpyxl.load_workbook(io.BytesIO(raw), read_only=True, data_only=True)
    sheets = {
        sheet.title: [["" if cell is None else cell for cell in row] for row in sheet.values]
        for sheet in book.worksheets
    }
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
    return _from_object(source, dataset)


def _from_object(name: str, data: Any) -> Table:
    if hasattr(data, "features"):  # a Hugging Face dataset, whose labels may be codes for names
        features, data = data.features, data.to_dict()
        for column, feature in features.items():
            if names := getattr(feature, "names", None):
                data[column] = [
                    None if code in (None, -1) else names[code] for code in data[column]
                ]
    elif hasattr(data, "columns") and hasattr(data, "isna"):
        cells = data.astype(object).where(data.notna(), None).to_numpy().tolist()
        return Table(name, [str(column) for column in data.columns], cells)
    if isinstance(data, Mapping):
        return _from_mapping(name, data)
    if not isinstance(data, Iterable):
        raise InputError(f"A {type(data).__name__} is not data. Give a file, DataFrame or list.")
    items = list(data)
    if all(isinstance(item, Mapping) for item in items):
        keys = list(dict.fromkeys(key for item in items for key in item))
        return Table(name, list(map(str, keys)), [[item.get(k) for k in keys] for item in items])
    if all(isinstance(item, str) for item in items):
        return Table(name, ["text"], [[item] for item in items])
    if all(isinstance(item, list | tuple) and len(item) == 2 for item in items):
        return Table(name, ["text", "label"], [list(item) for item in items])
    raise InputError(f"{name} must hold only texts, only (text, label) pairs, or only records.")


def _from_mapping(name: str, data: Mapping[Any, Any]) -> Table:
    if any(hasattr(value, "features") for value in data.values()):
        raise InputError(f"{name} holds the splits {list(data)}. Give one of them.")
    columns = {
        str(key): list(value.values() if isinstance(value, Mapping) else value)
        for key, value in data.items()
        if isinstance(value, Iterable) and not isinstance(value, str)
    }
    # Records under one key, as in {"data": [...]}, perhaps beside some metadata.
    wrapped = [v for v in columns.values() if v and all(isinstance(item, Mapping) for item in v)]
    lengths = {len(values) for values in columns.values()}
    if len(wrapped) == 1 and (len(columns) == 1 or len(lengths) > 1):
        return _from_object(name, wrapped[0])
    if len(lengths) != 1 or len(wrapped) == len(columns):
        raise InputError(f"{name} has the keys {list(data)[:8]}. Give one list of records instead.")
    return Table(name, list(columns), [list(row) for row in zip(*columns.values(), strict=True)])
