"""Finds a table's columns by name, and reads their cells as texts, pairs, chats or numbers."""

import ast
import json
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NoReturn

import numpy as np

from interp_probe.data.example import Example
from interp_probe.data.labels import plain
from interp_probe.data.objects import Table
from interp_probe.errors import InputError, suggest

TEXT_NAMES = ("text", "prompt", "sentence")
CHAT_NAME = "messages"
LABEL_NAMES = ("label", "target", "labels")
ACTIVATIONS_NAME = "activations"
MOST_CHARACTERS = 1_000_000
WRITTEN_CHAT = re.compile(r"""\s*\[\s*\{\s*["'](role|content)["']""")
SURROGATE = re.compile("[\ud800-\udfff]")


def matches(header: Sequence[str], names: Sequence[str]) -> list[int]:
    """The columns with one of these names, whatever their case and padding."""
    folded = {name.strip().casefold() for name in names}
    return [i for i, name in enumerate(header) if name.strip().strip('"').casefold() in folded]


def find(table: Table, chosen: str | None, usual: Sequence[str], flag: str) -> int:
    found = matches(table.columns, [chosen] if chosen else usual)
    if len(found) > 1 and table.columns.count(chosen or "") == 1:
        return table.columns.index(chosen or "")
    if len(found) > 1:
        names = [table.columns[i] for i in found]
        raise InputError(
            f"{table.name} has the columns {names}. Rename one, or choose with {flag}."
        )
    if not found:
        near = suggest(chosen, table.columns) if chosen else ""
        twice = " (twice, for a pair)" * (flag == "--text-column" and not chosen)
        raise InputError(
            f"{table.name} has no column named {chosen or ' or '.join(usual)}; its header is "
            f"{[name[:40] for name in table.columns[:12]]}.{near} Name the column with "
            f"{flag}{twice}, or add a header row."
        )
    return found[0]


def text_columns(table: Table, chosen: Sequence[str], fallbacks: Sequence[str] = ()) -> list[int]:
    """The chosen columns, or the usual one. The `fallbacks` may stand in for one chosen column."""
    if (
        len(chosen) == 1
        and not matches(table.columns, chosen)
        and matches(table.columns, fallbacks)
    ):
        chosen = []
    if (
        not chosen
        and not matches(table.columns, TEXT_NAMES)
        and matches(table.columns, [CHAT_NAME])
    ):
        chosen = [CHAT_NAME]
    return [find(table, name, TEXT_NAMES, "--text-column") for name in chosen or [""]]


def examples(table: Table, columns: Sequence[int], roles: Sequence[str] = ()) -> list[str]:
    """Pairs from two columns, whose `roles` are the names of their sides; else texts or chats."""
    found: list[str]
    if len(columns) == 2:
        sides = zip(*(cells(table, column) for column in columns), strict=True)
        found = [Example(zip(roles, pair, strict=True)) for pair in sides]
    elif _holds_chats(table, columns[0]):
        found = [_chat(table, columns[0], row) for row in range(len(table.rows))]
    else:
        found = cells(table, columns[0])
    for row, text in enumerate(found):
        if len(text) > MOST_CHARACTERS:
            raise InputError(
                f"Data row {row + 1} of {table.name} has over {MOST_CHARACTERS:,} characters, the "
                "limit. Shorten it, or look for an unclosed quote."
            )
    return found


def need_role(examples: Sequence[str], role: str, source: str) -> None:
    """Every pair or chat must have the role. A plain text has none, and is read whole."""
    for row, example in enumerate(examples):
        if isinstance(example, Example) and not example.having(role):
            roles = list(dict.fromkeys(segment.role for segment in example.segments))
            raise InputError(
                f"Data row {row + 1} of {source} has nothing by {role!r}: its roles are {roles}. "
                "Give --role one of those, or delete the row."
            )


def cells(table: Table, column: int) -> list[str]:
    found = []
    for row, values in enumerate(table.rows):
        cell = values[column]
        nested = isinstance(cell, list | tuple | dict | bytes | np.ndarray)
        text = "" if nested or cell is None or cell != cell else str(cell)  # NaN is not itself
        if nested or SURROGATE.search(text):
            _refuse(table, column, row, "Put one plain, whole text or label there.")
        found.append(text)
    return found


def values(table: Table, column: int) -> np.ndarray:
    """A column of groups or slices, however a spreadsheet wrote its whole numbers."""
    return np.array([plain(cell) for cell in cells(table, column)], dtype=object)


def numbers(table: Table, column: int) -> np.ndarray:
    found = as_numbers(cells(table, column))
    for row in np.flatnonzero(np.isnan(found))[:1].tolist():
        remedy = "--target number needs a plain number in every row, such as 1234.5."
        _refuse(table, column, row, f"{remedy} Mend the row, or delete it.")
    return found


def as_numbers(written: Sequence[str]) -> np.ndarray:
    """NaN where a cell holds none."""
    written = [cell.strip().replace("\u2212", "-") for cell in written]
    # A comma marks decimals where it cannot be marking thousands.
    commas = [cell for cell in written if "," in cell]
    if not any("." in cell for cell in written) and not all(
        re.fullmatch(r"[+-]?[1-9]\d{0,2}(,\d{3})+", cell) for cell in commas
    ):
        written = [cell.replace(",", ".") for cell in written]
    found = np.full(len(written), math.nan)
    for row, cell in enumerate(written):
        with suppress(ValueError):
            found[row] = float(cell)
    return np.where(np.abs(found) < 1e30, found, math.nan)


def matrix(table: Table, column: int) -> np.ndarray:
    """[rows, width] activations, from a column that holds a vector in each cell."""
    found = None
    for row, cells in enumerate(table.rows):
        try:
            cell = cells[column]
            vector = np.asarray(json.loads(cell) if isinstance(cell, str) else cell, np.float32)
        except ValueError, TypeError:
            vector = np.empty((), np.float32)
        if vector.ndim != 1 or not len(vector):
            shape = f"Its shape is {vector.shape}. " * (vector.ndim > 1)
            _refuse(table, column, row, f"{shape}Give one vector a row, pooled over its tokens.")
        found = np.empty((len(table.rows), len(vector)), np.float32) if found is None else found
        if len(vector) != found.shape[1] or not np.isfinite(vector).all():
            _refuse(table, column, row, f"Give every row {found.shape[1]} finite numbers.")
        found[row] = vector
    assert found is not None
    return found


def _holds_chats(table: Table, column: int) -> bool:
    """In a column of another name, a few texts may just happen to quote a chat."""
    cells = (row[column] for row in table.rows)
    return (any if table.columns[column].strip().casefold() == CHAT_NAME else all)(
        WRITTEN_CHAT.match(cell) if isinstance(cell, str) else isinstance(cell, list | np.ndarray)
        for cell in cells
    )


def _chat(table: Table, column: int, row: int) -> Example:
    """A spreadsheet holds a chat as JSON, or as pandas writes a Python list."""
    messages = table.rows[row][column]
    for read in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            messages = read(messages) if isinstance(messages, str) else messages
    with suppress(LookupError, TypeError, AttributeError):
        segments = [(own["role"].strip(), _content(own["content"])) for own in messages]
        if segments and not any(SURROGATE.search(role + text) for role, text in segments):
            return Example(segments, is_chat=True)
    example = '[{"role": "user", "content": "Hello"}]'
    return _refuse(table, column, row, f"A chat is a list of messages of text, as in {example}.")


def _content(content: Any) -> str:
    """A text, a list of parts that are each a text, or nothing beside a tool call."""
    if content is None or isinstance(content, str):
        return content or ""
    return "\n".join(part["text"] for part in content)


def _refuse(table: Table, column: int, row: int, remedy: str) -> NoReturn:
    held = " ".join(str(table.rows[row][column])[:200].split())[:40]
    raise InputError(
        f"Data row {row + 1} of {table.name} holds {held!a} in the column "
        f"{table.columns[column]!r}. {remedy}"
    )
