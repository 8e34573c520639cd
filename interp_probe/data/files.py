"""Users' data as tasks. Text is kept exactly; labels are tidied, and the tidying is reported."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from interp_probe.config import DataSettings
from interp_probe.data import benchmark, columns
from interp_probe.data.columns import ACTIVATIONS_NAME, CHAT_NAME, LABEL_NAMES, TEXT_NAMES, matches
from interp_probe.data.copies import linked, near_groups
from interp_probe.data.dataset import Dataset, Labels, Task
from interp_probe.data.example import Example
from interp_probe.data.labels import NUMBER, Spellings, fold, plain, usual_positive
from interp_probe.data.objects import Table
from interp_probe.data.tables import read_table
from interp_probe.data.targets import Multiclass, Number, Target
from interp_probe.errors import InputError
from interp_probe.results.base import Columns

NO_VALUE = re.compile(r"nan|n/?a|null|none|-+|\?|#.+")
MOST_CLASSES = 100
MOST_SLICES = 1000
USUAL_NAMES = (*TEXT_NAMES, CHAT_NAME)


@dataclass(frozen=True)
class Inputs:
    """What a table gives a probe to read, before any label."""

    table: Table
    read: Columns
    examples: list[str]  # empty for bare activations
    activations: np.ndarray | None = None


def load_task(settings: DataSettings) -> Task:
    """The task that the options name, with all its classes. `positive` says which is meant."""
    if (settings.task is None) == (settings.data is None):
        raise InputError("Give either --task NAME (see `interp-probe tasks`) or --data FILE.")
    spellings = Spellings()
    if settings.task is not None:
        if settings.target == "number" or getattr(settings, "activations", None) is not None:
            raise InputError(
                "A --task has its own texts and two classes. Give --data in its place."
            )
        task = benchmark.load(settings.task)
        spellings.tidy(list(task.target.classes))
    else:
        inputs = _read(settings.data, settings)
        data, read = _dataset(inputs, settings, spellings, None)
        task = Task(inputs.table.name, None, data, source=inputs.table, columns=read)
        if len(task.target.classes) == 2:
            usual, why = usual_positive(task.target.classes, spellings.known.get("1"))
            task = replace(task, positive=usual, positive_by=why)
    if settings.positive is not None:
        if (positive := spellings.known.get(fold(settings.positive))) is None:
            choose = f"Choose from {sorted(task.target.classes)}."
            raise InputError(
                f"No row is labelled {settings.positive!r}. "
                + (choose if task.target.classes else "With --target number, leave out --positive.")
            )
        task = replace(task, positive=positive, positive_by="option")

    notes, extra = [], {}
    for name in ("test", "shifted"):
        if (source := getattr(settings, name)) is not None:
            inputs = _read(source, settings, task.columns)
            extra[name], read = _dataset(inputs, settings, spellings, task.target, f"--{name}")
            _need_like(task.data, extra[name], name)
            if read.text and task.columns.text and not matches(read.text, task.columns.text):
                notes.append(f"The {name} rows were read from the column {read.text[0]!r}.")
    task = replace(
        task,
        description=settings.description or task.description,
        shift=settings.shift or (None if "shifted" in extra else task.shift),
        columns=replace(task.columns, group=settings.group_column, slice=settings.slice_column),
        notes=spellings.notes + notes,
        test=extra.get("test"),
        shifted=extra.get("shifted", task.shifted),
    )
    _need_options_met(task, settings)
    return task


def load_texts(source: Any, column: str | None = None, encoding: str | None = None) -> list[str]:
    return load_inputs(source, [column] if column else [], encoding).examples


def load_inputs(
    source: Any,
    chosen: Sequence[str] = (),
    encoding: str | None = None,
    fallbacks: Sequence[str] = (),
    roles: Sequence[str] = (),
    activations: bool | None = False,
    also: Sequence[str] = (),
) -> Inputs:
    """Rows to read: from the `chosen` columns, whose sides are named `roles` if they are a pair.

    `activations` says whether to take those in place of text; None does so if there are any.
    The header must `also` have one of those names.
    """
    names = [[name, *fallbacks] for name in chosen] or [[*USUAL_NAMES, ACTIVATIONS_NAME]]

    def is_header(header: list[str]) -> bool:
        return all(matches(header, some) for some in [*names, also] if some)

    table = read_table(source, is_header, encoding)
    if table.unnamed and len(chosen) == 2:
        table = replace(table, columns=list(chosen))
    return _inputs(table, chosen, fallbacks, roles, activations)


def _inputs(
    table: Table,
    chosen: Sequence[str],
    fallbacks: Sequence[str],
    roles: Sequence[str],
    activations: bool | None,
) -> Inputs:
    has_text = bool(chosen or matches(table.columns, USUAL_NAMES))
    has_vectors = bool(matches(table.columns, [ACTIVATIONS_NAME]))
    vectors = None
    if activations or (activations is None and has_vectors):
        if not has_vectors:
            raise InputError(
                f"{table.name} has no activations, and this probe reads those. Give an array "
                "named `activations`, in a .npz, safetensors or Parquet file."
            )
        vectors = columns.matrix(table, columns.find(table, ACTIVATIONS_NAME, (), "--data"))
        if not has_text:
            return Inputs(table, Columns(activations=ACTIVATIONS_NAME), [], vectors)
    elif has_vectors and not has_text:
        raise InputError(f"{table.name} holds activations, but this needs texts. Give it those.")
    found = columns.text_columns(table, chosen, fallbacks)
    names = [table.columns[column].strip() for column in found]
    examples = columns.examples(table, found, roles or names)
    read = Columns(
        text=names,
        chat=isinstance(examples[0], Example) and examples[0].is_chat,
        activations=None if vectors is None else ACTIVATIONS_NAME,
    )
    return Inputs(table, read, examples, vectors)


def _read(source: Any, settings: DataSettings, like: Columns | None = None) -> Inputs:
    """The training rows; or others, which are read `like` them, though they may be chats."""
    labels = [settings.label_column] if settings.label_column else LABEL_NAMES
    chosen, apart = settings.text_column, getattr(settings, "activations", None)
    if like:
        options = ([CHAT_NAME] * (len(chosen) < 2), like.text, bool(like.activations), labels)
        return load_inputs(source, chosen, settings.encoding, *options)
    if apart is None:
        takes = None if hasattr(settings, "activations") else False
        return load_inputs(source, chosen, settings.encoding, activations=takes, also=labels)
    table = read_table(source, lambda header: bool(matches(header, labels)), settings.encoding)
    own = load_inputs(apart, activations=True)
    assert own.activations is not None
    if len(own.activations) != len(table.rows):
        raise InputError(
            f"{own.table.name} has {len(own.activations):,} rows, but {table.name} has "
            f"{len(table.rows):,}. Give one row of activations for each, in the same order."
        )
    rows = [[*row, vector] for row, vector in zip(table.rows, own.activations, strict=True)]
    table = replace(table, columns=[*table.columns, ACTIVATIONS_NAME], rows=rows)
    return _inputs(table, chosen, (), (), True)


def _dataset(
    inputs: Inputs,
    settings: DataSettings,
    spellings: Spellings,
    target: Target | None,
    flag: str = "",
) -> tuple[Dataset, Columns]:
    """`target` is that of the training rows, if these are others."""
    table, examples = inputs.table, inputs.examples
    if inputs.activations is None and not any(text.strip() for text in examples):
        raise InputError(f"Every text in {table.name} is empty. Check --text-column.")
    if settings.role:
        columns.need_role(examples, settings.role, table.name)
    column = columns.find(table, settings.label_column, LABEL_NAMES, "--label-column")
    if settings.target == "number":
        labels = Labels.of(columns.numbers(table, column), Number())
    else:
        labels = _classes(table, column, spellings, target, flag)

    others = {
        name: columns.values(table, columns.find(table, name, (), option))
        for name, option in _other_columns(settings)
        if matches(table.columns, [name])
        or option == "--prediction-column"
        or (option != "--slice-column" and not flag)
    }
    if settings.group_column in others:  # a row with no value is a group of its own
        first: dict[object, int] = {}
        groups = [first.setdefault(v or i, i) for i, v in enumerate(others[settings.group_column])]
        labels = replace(labels, groups=np.array(groups))
    if inputs.activations is not None:
        if examples:
            labels = replace(labels, groups=linked(labels.groups, near_groups(examples)))
        examples = [hashlib.sha256(row.tobytes()).hexdigest() for row in inputs.activations]
    data = Dataset.build(examples, labels, columns=others, activations=inputs.activations)
    return data, replace(inputs.read, label=table.columns[column].strip())


def _other_columns(settings: DataSettings) -> list[tuple[str, str]]:
    """Each with the option that names it."""
    named = [
        (settings.group_column, "--group-column"),
        (settings.slice_column, "--slice-column"),
        (getattr(settings, "prediction_column", None), "--prediction-column"),
        *((name, "--ignore-column") for name in getattr(settings, "ignore_column", ())),
    ]
    return [(name, option) for name, option in named if name]


def read_labels(table: Table, column: int, spellings: Spellings) -> list[str]:
    names = table.class_names.get(table.columns[column])
    labels = spellings.named(columns.cells(table, column), names)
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
    return spellings.tidy(labels)


def _classes(
    table: Table, column: int, spellings: Spellings, target: Target | None, flag: str
) -> Labels:
    labels = read_labels(table, column, spellings)
    classes = sorted(set(labels))
    if target and (unknown := [label for label in classes if label not in target.classes]):
        raise InputError(
            f"{flag} has the labels {unknown[:5]}, which the training data lacks; the first is in "
            f"data row {labels.index(unknown[0]) + 1}. Rename them to match "
            f"{sorted(target.classes)[:10]}."
        )
    if not target and len(classes) < 2:
        raise InputError(
            f"Every row of {table.name} is labelled {classes[0]!r}. Add another class."
        )
    numeric = all(NUMBER.fullmatch(label.replace(",", ".")) for label in classes[:MOST_CLASSES])
    scattered = numeric and len(classes) > max(len(labels) / 2, 10)
    if not target and (len(classes) > MOST_CLASSES or scattered):
        remedy = "Check that --label-column names a column of classes."
        raise InputError(
            f"{table.name} has {len(classes):,} different labels in {len(labels):,} rows, too many "
            f"for classes (the limit is {MOST_CLASSES}). "
            + ("To predict a number, add --target number." if numeric else remedy)
        )
    target = target or Multiclass(tuple(classes))
    codes = {name: code for code, name in enumerate(target.classes)}
    return Labels.of(np.array([codes[label] for label in labels]), target)


def _need_like(data: Dataset, other: Dataset, name: str) -> None:
    if data.activations is None or other.activations is None:
        return
    if (width := other.activations.shape[1]) != data.activations.shape[1]:
        raise InputError(
            f"The rows of --{name} have {width} activations each, but those of --data have "
            f"{data.activations.shape[1]}. Take both from the same model and layer."
        )


def _need_options_met(task: Task, settings: DataSettings) -> None:
    """No option about columns may pass without effect."""
    parts = [part for part in (task.data, task.test, task.shifted) if part]
    if settings.role and not any(isinstance(part.examples[0], Example) for part in parts):
        raise InputError(
            f"--role is for pairs and chats, and {task.name} holds neither. Leave it out, give "
            "--text-column twice, or give a `messages` column."
        )
    for name, flag in _other_columns(settings):
        if not any(name in part.columns for part in parts):
            columns.find(task.source or Table(task.name, ["text", "label"], []), name, (), flag)
    for part in parts:
        need_few_slices(part.column(settings.slice_column))


def need_few_slices(slices: np.ndarray | None) -> None:
    if slices is not None and (count := len(set(slices))) > MOST_SLICES:
        raise InputError(
            f"--slice-column has {count:,} different values, and the limit is {MOST_SLICES:,}. "
            "Name a column whose values many rows share."
        )
