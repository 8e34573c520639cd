"""The conditions under which probes are compared: each level of a regime gives one split."""

import math
from dataclasses import replace

import numpy as np

from interp_probe.data import splits
from interp_probe.data.dataset import Dataset, Split, Task
from interp_probe.data.splits import PAPER_ROWS, PAPER_SHIFT_ROWS, TEST_ROWS, TRAIN_ROWS

SIZES = sorted({round(2**power) for power in np.linspace(1, 10, 20).tolist()})
# Unrounded, as in the paper's code: the last digit can move a row between classes.
SHARES = np.linspace(0.05, 0.95, 19).tolist()
NOISE = np.linspace(0, 0.5, 11).tolist()


def levels(task: Task, regime: str, protocol: str) -> list[float | None]:
    """Empty if the regime does not apply to the task."""
    if regime == "scarcity":
        most = len(task.data) - TEST_ROWS if protocol == "paper" else len(splits.split(task).train)
        return [size for size in SIZES if size <= most]
    if regime == "shift":
        return [None] if task.shifted else []
    return list({"imbalance": SHARES, "noise": NOISE}.get(regime, [None]))


def cut(task: Task, regime: str, level: float | None, protocol: str, seed: int) -> Split:
    """The split for one level. Under shift, the test rows are the shifted ones."""
    paper = protocol == "paper"
    split = splits.split(task, protocol, seed)
    if regime == "shift":
        assert split.shifted is not None
        if paper:
            split = replace(
                splits.paper_draw(task, TRAIN_ROWS, 0, seed, limit=PAPER_SHIFT_ROWS),
                shifted=split.shifted,
            )
        return Split(split.train, split.shifted or split.test)
    if level is None:
        return Split(split.train, split.test)
    if regime == "noise":
        return Split(_flip(split.train, level, seed), split.test)
    if regime == "scarcity":
        size = int(level)
        if paper:
            return splits.paper_draw(task, size, min(len(task.data), PAPER_ROWS) - size - 1, seed)
        return Split(_first(split.train, size, float(split.train.y.mean())), split.test)
    if paper:
        most = int(task.data.counts.min() / 0.95)
        size = min(most - TEST_ROWS, TRAIN_ROWS)
        return splits.paper_draw(task, size, max(TEST_ROWS, most - size - 1), seed, level)
    # The same number of rows at every share, so that only the balance changes.
    train, test = (
        _first(part, int(part.counts.min() / 0.95), level) for part in (split.train, split.test)
    )
    return Split(train, test)


def _first(part: Dataset, size: int, share: float) -> Dataset:
    """The first rows of each class, `share` of them positive, and at least one of each."""
    positives = min(max(math.floor(share * size + 0.5), 1), size - 1)
    return part.each_class(np.array([size - positives, positives]))


def _flip(part: Dataset, share: float, seed: int) -> Dataset:
    y = part.y.copy()
    flipped = np.random.RandomState(seed).choice(len(y), int(len(y) * share), replace=False)
    y[flipped] = 1 - y[flipped]
    return replace(part, y=y)
