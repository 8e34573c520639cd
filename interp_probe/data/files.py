"""Users' data as tasks. Text is kept exactly; labels are tidied, and the tidying is reported."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from interp_probe.config import DataSettings
from interp_probe.data import benchmark
from interp_probe.data.dataset import Rows, Task
from interp_probe.data.labels import NUMBER, Spellings, fold, plain, usual_positive
from interp_probe.data.objects import Table
from interp_probe.data.tables import read_table
from interp_probe.errors import InputError, suggest

TEXT_NAMES = ("text", "prompt", "sentence")
LABEL_NAMES = ("label", "target", "labels")
NO_VALUE = re.compile(r"nan|n/?a|null|none|-+|\?|#.+")
MOST_CLASSES = 100
MOST_CHARACTERS = 1_000_000


def load_task(settings: DataSettings, binary: bool = True) -> Task:
    """The task that the options name. `binary` insists on knowing the positive class."""
    if (settings.task is None) == (settings.data is None):
        raise InputError("Give either --task NAME (see `interp-probe tasks`) or --data FILE.")
    spellings = Spellings()
    if settings.task is not None:
        task = benchmark.load(settings.task)
        spellings.tidy(task.classes)
    else:
        table = _labelled_table(settings.data, settings)
        rows = _rows(table, settings, spellings)
        task = Task(table.name, None, rows, rows.labels[0], source=table)
        _check_classes(task, binary and settings.positive is None)
        usual, why = usual_positive(task.classes, spellings.known.get("1"))
        task = replace(task, positive=usual, positive_by=why)
    if settings.positive is not None:
        positive = spellings.known.get(fold(settings.positive))
        if positive is None:
            raise InputError(
                f"No row is labelled {settings.positive!r}. Choose from {task.classes}."
            )
        task = replace(task, positive=positive, positive_by="option")

    extra: dict[str, Any] = {}
    for name in ("test", "shifted"):
        if (source := getattr(settings, name)) is not None:
            extra[name] = _rows(_labelled_table(source, settings), settings, spellings)
            if unknown := sorted(set(extra[name].labels) - set(task.classes)):
                raise InputError(
                    f"--{name} has the labels {unknown[:5]}, which the training data lacks. "
                    f"Rename them to match {task.classes[:10]}."
                )
    shift = settings.shift or (None if "shifted" in extra else task.shift)
    description = settings.description or task.description
    return replace(task, description=description, shift=shift, notes=spellings.notes, **extra)


def load_texts(
    source: Any, column: str | None = None, encoding: str | None = None, or_usual: bool = False
) -> list[str]:
    """With `or_usual`, a file that lacks the named column may use one of the usual names."""
    names = (column, *(TEXT_NAMES if or_usual else ())) if column else TEXT_NAMES
    table = read_table(source, lambda header: bool(matches(header, names)), encoding)
    lacking = column and or_usual and not matches(table.columns, [column])
    return _texts(table, None if lacking else column)


def _labelled_table(source: Any, settings: DataSettings) -> Table:
    wanted = [
        (settings.text_column,) if settings.text_column else TEXT_NAMES,
        (settings.label_column,) if settings.label_column else LABEL_NAMES,
    ]
    return read_table(
        source, lambda header: all(matches(header, names) for names in wanted), settings.encoding
    )


def matches(header: Sequence[str], names: Sequence[str]) -> list[int]:
    """The columns with one of these names, whatever their case and padding."""
    folded = {name.strip().casefold() for name in names}
    return [i for i, name in enumerate(header) if name.strip().strip('"').casefold() in folded]


def _rows(table: Table, settings: DataSettings, spellings: Spellings) -> Rows:
    texts = _texts(table, settings.text_column)
    column = _column(table, settings.label_column, LABEL_NAMES, "--label-column")
    labels = spellings.named(_cells(table, column), table.class_names.get(table.columns[column]))
    # Among numbers, "NA" marks a gap. Among words, it may be a class.
    gaps = {label for label in set(labels) if NO_VALUE.fullmatch(fold(label))}
    if not all(NUMBER.fullmatch(plain(label)) for label in set(labels) - gaps if label.strip()):
        gaps = set()
    if empty := [n for n, label in enumerate(labels, 1) if not label.strip() or label in gaps]:
        listed = ", ".join(map(str, empty[:10])) + (", …" if len(empty) > 10 else "")
        raise InputError(
            f"The column {table.columns[column]!r} of {table.name} has no label in {len(empty)} of "
            f"its data rows: {listed} (counting from 1). Label those rows, or delete them."
        )
    if not any(text.strip() for text in texts):
        raise InputError(f"Every text in {table.name} is empty. Check --text-column.")
    return Rows(texts, spellings.tidy(labels))


def _texts(table: Table, chosen: str | None) -> list[str]:
    texts = _cells(table, _column(table, chosen, TEXT_NAMES, "--text-column"))
    for number, text in enumerate(texts, 1):
        if len(text) > MOST_CHARACTERS:
            raise InputError(
                f"Data row {number} of {table.name} has over {MOST_CHARACTERS:,} characters, the "
                "limit. Shorten it, or look for an unclosed quote."
            )
    return texts


def _column(table: Table, chosen: str | None, usual: Sequence[str], flag: str) -> int:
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
        raise InputError(
            f"{table.name} has no column named {chosen or ' or '.join(usual)}; its header is "
            f"{[name[:40] for name in table.columns[:12]]}.{near} Name the column with {flag}, "
            "or add a header row."
        )
    return found[0]


def _cells(table: Table, column: int) -> list[str]:
    cells = []
    for number, row in enumerate(table.rows, 1):
        cell = row[column]
        text = "" if cell is None or cell != cell else str(cell)  # NaN is not equal to itself
        if isinstance(cell, list | dict | bytes) or re.search("[\ud800-\udfff]", text):
            raise InputError(
                f"Data row {number} of {table.name} holds {text[:40]!a} in the column "
                f"{table.columns[column]!r}. Put one plain, whole text or label there."
            )
        cells.append(text)
    return cells


def _check_classes(task: Task, need_two: bool) -> None:
    classes = task.classes
    if len(classes) < 2:
        raise InputError(f"Every row of {task.name} is labelled {classes[0]!r}. Add another class.")
    if len(classes) > MOST_CLASSES:
        raise InputError(
            f"{task.name} has {len(classes):,} different labels, and the limit is {MOST_CLASSES}. "
            "Check that --label-column names a column of classes."
        )
    if len(classes) > 2 and need_two:
        raise InputError(
            f"{task.name} has {len(classes)} classes: "
            f"{dict(Counter(task.rows.labels).most_common(10))}. Mend any stray label, or choose "
            "one class to tell from the rest with --positive."
        )
