"""Reads a table from a file in any supported format, from the hub, or from Python."""

import io
import json
import os
import re
from pathlib import Path
from typing import Any

from interp_probe.config import MOST_BYTES
from interp_probe.data import arrays
from interp_probe.data.delimited import from_delimited
from interp_probe.data.grids import IsHeader, check_size, find_header, under_header, within_limit
from interp_probe.data.objects import Table, from_object, is_chat, with_features
from interp_probe.errors import InputError, first_line

COMPRESSED = (".gz", ".bz2", ".xz", ".zst", ".zip")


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
    check_size(table.name, len(table.rows))
    return table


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
        check_size(name, file.metadata.num_rows)
        about = json.loads((file.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
        features = about.get("info", {}).get("features", {})
        return with_features(from_object(name, file.read().to_pydict()), features)
    if kind in arrays.ENDINGS:
        return arrays.from_arrays(name, raw, kind)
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
    return from_delimited(name, text, is_header, plain=kind == ".txt")


def _json_values(name: str, text: str) -> Any:
    """One JSON value, or a list of the several that JSON Lines holds."""
    decoder, values, position = json.JSONDecoder(), [], 0
    try:
        while (position := json.decoder.WHITESPACE.match(text, position).end()) < len(text):  # type: ignore[attr-defined]
            value, position = decoder.raw_decode(text, position)
            values.append(value)
            check_size(name, len(values))
    except json.JSONDecodeError as error:
        raise InputError(
            f"{name} is not valid JSON at line {error.lineno}: {error.msg}."
        ) from error
    if len(values) != 1 or not isinstance(values[0], list | dict):
        return values
    only = values[0]
    is_row = isinstance(only, dict) and not any(isinstance(v, list | dict) for v in only.values())
    return values if is_row or isinstance(only, dict) and is_chat(only.get("messages")) else only


def _from_workbook(name: str, raw: bytes, is_header: IsHeader) -> Table:
    import openpyxl

    book = openpyxl.load_workbook(io.BytesIO(raw), read_only=True, data_only=True)
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # the size that a sheet states for itself may be stale
    sheets = {sheet.title: within_limit(name, sheet.values) for sheet in book.worksheets}
    fitting = [title for title, rows in sheets.items() if find_header(rows, is_header)]
    if len(fitting) > 1:
        raise InputError(f"{name} has data on the sheets {fitting}. Save the one you want alone.")
    return under_header(name, sheets[(fitting or list(sheets))[0]], is_header)


def _from_hub(source: str) -> Table:
    """hf:NAME, hf:NAME:SPLIT or hf:NAME:CONFIG:SPLIT."""
    import datasets

    name, *rest = re.split(r":(?![^\[]*\])", source.removeprefix("hf:"))  # not in train[:50]
    try:
        dataset = datasets.load_dataset(name, *rest[:-1], split=rest[-1] if rest else "train")
    except Exception as error:
        raise InputError(
            f"The dataset {source} could not be loaded: {first_line(error)}\n"
            "The form is hf:NAME, hf:NAME:SPLIT or hf:NAME:CONFIG:SPLIT."
        ) from error
    return from_object(source, dataset)
