"""A probe's figures on each slice of the rows, and its confusion matrix."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from interp_probe.data.dataset import Split, Task
from interp_probe.data.targets import Number
from interp_probe.probes.search import Tested
from interp_probe.results.base import Score, Slice
from interp_probe.support import stats

Part = Literal["test", "shifted"]
Scores = Mapping[Part, Tested]


def confusion(scores: Scores) -> dict[str, list[list[int]]]:
    return {part: own.confusion for part, own in scores.items() if own.labels.target.classes}


def held_out(task: Task, split: Split, scores: Scores) -> list[Slice]:
    """For the test rows and the shifted ones, where they have the slice column."""
    return [
        own
        for part, rows in split.held_out.items()
        for own in measured(scores[part], rows.column(task.columns.slice), part)
    ]


def measured(tested: Tested, values: np.ndarray | None, part: Any) -> list[Slice]:
    found, losses = [], []
    for value, rows in each(values):
        own = tested.take(rows)
        line = Slice(part=part, value=value, rows=len(rows))
        if isinstance(own.labels.target, Number):
            error = Score.of(stats.mean(own.errors, (0, stats.UNBOUNDED[1])))
            found.append(replace(line, error=error))
            losses.append(error.value)
        else:
            auc = Score.of(replace(own.estimate, bounds=(0, 1))) if np.ptp(own.labels.y) else None
            found.append(replace(line, accuracy=share(own.predictions == own.labels.y), auc=auc))
            losses.append(-own.accuracy)
    return worst_first(found, losses)


def worst_group(tested: Tested, values: np.ndarray) -> float:
    """The lowest accuracy in any class of any slice. Tiny groups count only if all are tiny."""
    y, right = tested.labels.y, tested.predictions == tested.labels.y
    groups = [right[rows][y[rows] == c] for _, rows in each(values) for c in np.unique(y[rows])]
    return float(min(map(np.mean, [own for own in groups if len(own) >= stats.FEW_ROWS] or groups)))


def each(values: np.ndarray | None) -> Iterator[tuple[str, np.ndarray]]:
    """Each value with its rows."""
    if values is not None:
        names, codes = np.unique(values, return_inverse=True)
        yield from ((name, np.flatnonzero(codes == code)) for code, name in enumerate(names))


def share(hits: np.ndarray) -> Score:
    low, high = stats.wilson(float(hits.mean()), len(hits))
    return Score(value=float(hits.mean()), low=low, high=high)


def worst_first(found: Sequence[Slice], losses: Sequence[float]) -> list[Slice]:
    """Slices of a few rows go last, since one of them would be the worst by luck alone."""
    order = sorted(range(len(found)), key=lambda i: (found[i].rows < stats.FEW_ROWS, -losses[i]))
    return [replace(found[i], worst=i == order[0] and len(set(losses)) > 1) for i in order]
