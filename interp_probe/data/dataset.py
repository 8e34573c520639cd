"""A labelled dataset, and the parts that a split cuts from it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from interp_probe.data.objects import Table

PositiveBy = Literal["option", "value", "description", "code", "name", "order"]


@dataclass(frozen=True)
class Rows:
    """Texts with their labels, named as in the source."""

    texts: list[str]
    labels: list[str]

    def __len__(self) -> int:
        return len(self.texts)


@dataclass(frozen=True)
class Task:
    name: str
    description: str | None
    rows: Rows
    positive: str
    test: Rows | None = None
    shifted: Rows | None = None
    shift: str | None = None  # how the shifted set differs, in words
    benchmark: bool = False
    source: Table | None = None  # a user's data, with all its columns
    notes: list[str] = field(default_factory=list)  # what reading changed or assumed
    # What made `positive` the positive class. "order" is no more than sorting last.
    positive_by: PositiveBy = "value"

    @property
    def classes(self) -> list[str]:
        return sorted(set(self.rows.labels))

    @property
    def negative(self) -> str:
        others = [label for label in self.classes if label != self.positive]
        return others[0] if len(others) == 1 else f"not {self.positive}"

    def to_record(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "description": self.description,
            "positive": self.positive,
            "negative": self.negative,
            "rows": len(self.rows),
            "shift": self.shift,
        }

    def binary(self, rows: Rows) -> "Part":
        y = np.array([label == self.positive for label in rows.labels], dtype=np.int64)
        return Part(rows.texts, y, np.arange(len(rows)), np.arange(len(rows)))


@dataclass(frozen=True)
class Part:
    texts: list[str]
    y: np.ndarray  # 1 for the positive class
    rows: np.ndarray  # zero-based data rows in the source
    groups: np.ndarray  # rows that share a value stay on one side of every split and fold

    def __len__(self) -> int:
        return len(self.texts)

    def take(self, positions: Sequence[int] | np.ndarray) -> "Part":
        index = np.asarray(positions, dtype=np.int64)
        texts = [self.texts[i] for i in index]
        return Part(texts, self.y[index], self.rows[index], self.groups[index])

    def first(self, count: int) -> "Part":
        return self.take(range(min(count, len(self))))


@dataclass(frozen=True)
class Split:
    train: Part
    test: Part
    shifted: Part | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def sizes(self) -> dict[str, int]:
        shifted = len(self.shifted) if self.shifted else 0
        return {"train": len(self.train), "test": len(self.test), "shifted": shifted}

    @property
    def texts(self) -> list[str]:
        return self.train.texts + self.test.texts + (self.shifted.texts if self.shifted else [])
