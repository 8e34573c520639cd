"""A column of someone's predictions, as probabilities: from labels, probabilities or log-odds."""

import numpy as np

from interp_probe.data.columns import as_numbers
from interp_probe.data.dataset import Dataset, Task
from interp_probe.data.labels import fold
from interp_probe.data.targets import Binary
from interp_probe.errors import InputError


def read_predictions(task: Task, name: str) -> tuple[dict[str, np.ndarray], str]:
    """Each value's probabilities [classes], and what the values were read as."""
    parts = [part for part in (task.data, task.test, task.shifted) if part]
    values = list(dict.fromkeys(value for part in parts for value in part.columns[name]))
    target, codes = task.target, _codes(task)
    if all(fold(value) in codes for value in values):
        return {own: np.eye(len(target.classes))[codes[fold(own)]] for own in values}, "labels"
    numbers = as_numbers(values)
    if not isinstance(target, Binary) or np.isnan(numbers).any():
        scored = isinstance(target, Binary) and np.isnan(numbers).mean() < 0.5
        odd = (
            v
            for v, n in zip(values, numbers, strict=True)
            if (np.isnan(n) if scored else fold(v) not in codes)
        )
        raise InputError(
            f"The column {name!r} holds {next(odd)[:40]!a}. Give every row one of the labels "
            f"{list(target.classes)[:10]}, or, for two classes, give every row a score."
        )
    if numbers.min() < 0:
        table, kind = target.probabilities(numbers), "log-odds"
    elif numbers.max() <= 1:
        table, kind = np.column_stack([1 - numbers, numbers]), "probabilities"
    else:
        raise InputError(
            f"The scores in the column {name!r} run from {numbers.min():g} to {numbers.max():g}, "
            "so it is not clear where they divide the classes. Give probabilities, log-odds or "
            "labels."
        )
    found = dict(zip(values, table, strict=True))
    _need_right_way_round(task.data, found, name)
    return found, f'{kind} of "{target.classes[1]}"'


def _codes(task: Task) -> dict[str, int]:
    """The class of each spelling that the file's own labels have."""
    codes = {fold(label): code for code, label in enumerate(task.target.classes)}
    if (table := task.source) and task.columns.label:
        place = [own.strip() for own in table.columns].index(task.columns.label)
        names = table.class_names.get(table.columns[place]) or []
        codes |= {
            fold(str(row[place])): int(y) for row, y in zip(table.rows, task.data.y, strict=True)
        }
        codes |= {
            fold(own): codes[str(code)] for code, own in enumerate(names) if str(code) in codes
        }
    truths = {"false": "0", "true": "1"}
    return {word: codes[digit] for word, digit in truths.items() if digit in codes} | codes


def _need_right_way_round(rows: Dataset, found: dict[str, np.ndarray], name: str) -> None:
    scores = np.array([found[value][1] for value in rows.columns[name]])
    if rows.estimate(rows.contributions(scores)).high < 0.5:
        negative, positive = rows.target.classes
        raise InputError(
            f"The scores in the column {name!r} are higher for {negative!r} than for {positive!r}. "
            "Name the class that they are scores of with --positive."
        )
