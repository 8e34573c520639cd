"""Labelled rows, the task that they belong to, and the parts that a split cuts from them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np

from interp_probe.data.objects import Table
from interp_probe.data.targets import Binary, Contrast, Multiclass, Target, of_classes
from interp_probe.results.base import Columns, Sizes, TaskInfo
from interp_probe.support.stats import Estimate

PositiveBy = Literal["option", "value", "description", "code", "name", "order"]
Positions = Sequence[int] | np.ndarray


@dataclass(frozen=True, eq=False)
class Labels:
    """All that a probe knows of its rows, beside their features."""

    y: np.ndarray
    target: Target
    groups: np.ndarray  # rows that share a value stay on one side of every split and fold
    weights: np.ndarray

    @staticmethod
    def of(
        y: np.ndarray, target: Target | None = None, groups: Any = None, weights: Any = None
    ) -> Labels:
        """By default, `y` holds the codes of classes, and the rows are independent and equal."""
        return Labels(
            y,
            target or of_classes([str(code) for code in range(max(y.max(), 1) + 1)]),
            np.arange(len(y)) if groups is None else groups,
            np.ones(len(y)) if weights is None else np.asarray(weights, float),
        )

    def __len__(self) -> int:
        return len(self.y)

    def take(self, positions: Positions) -> Self:
        index = np.asarray(positions, dtype=np.int64)
        return replace(
            self, y=self.y[index], groups=self.groups[index], weights=self.weights[index]
        )

    def first(self, count: int) -> Self:
        return self.take(range(min(count, len(self))))

    def each_class(self, most: int | np.ndarray) -> Self:
        """The first rows of each class: so many of each, or a number for each."""
        limits = enumerate(np.broadcast_to(most, len(self.target.classes)))
        return self.take(
            np.sort(np.concatenate([(self.y == c).nonzero()[0][:n] for c, n in limits]))
        )

    @property
    def counts(self) -> np.ndarray:
        """The rows in each class."""
        return np.bincount(self.y, minlength=len(self.target.classes))

    @property
    def contrasts(self) -> list[Contrast]:
        return self.target.contrasts(self.y)

    def divided(self, contrast: Contrast) -> Self:
        """The same rows, with the two sides of a contrast for classes."""
        return replace(self, y=contrast.y, target=Binary((contrast.rest, contrast.name)))

    def contributions(self, scores: np.ndarray) -> np.ndarray:
        return self.target.contributions(self.y, scores, self.weights)

    def out_of_fold(
        self, folds: Sequence[tuple[np.ndarray, np.ndarray]], scores: Sequence[np.ndarray]
    ) -> np.ndarray:
        """Contributions, from the scores of each fold's held-out rows."""
        return self.target.out_of_fold(self.y, [held for _, held in folds], scores, self.weights)

    def estimate(self, contributions: np.ndarray) -> Estimate:
        return self.target.estimate(self.y, contributions, self.groups, self.weights)


@dataclass(frozen=True, eq=False)
class Dataset(Labels):
    examples: list[str]  # texts, or `Example`s; for bare activations, a digest of each row
    rows: np.ndarray  # zero-based data rows in the source
    # The source's own, whole: `rows` says which of their values belong here.
    columns: dict[str, np.ndarray] = field(default_factory=dict)
    activations: np.ndarray | None = None

    @staticmethod
    def build(examples: Sequence[str], labels: Labels, **source: Any) -> Dataset:
        parts = (labels.y, labels.target, labels.groups, labels.weights)
        return Dataset(*parts, list(examples), np.arange(len(labels)), **source)

    @staticmethod
    def labelled(examples: Sequence[str], labels: Sequence[str], target: Multiclass) -> Dataset:
        codes = {name: code for code, name in enumerate(target.classes)}
        return Dataset.build(examples, Labels.of(np.array([codes[x] for x in labels]), target))

    def take(self, positions: Positions) -> Self:
        index = np.asarray(positions, dtype=np.int64)
        examples = [self.examples[i] for i in index.tolist()]
        return replace(super().take(index), examples=examples, rows=self.rows[index])

    def joined(self, *others: Dataset) -> Self:
        """With more rows from the same source."""
        parts: list[Dataset] = [self, *others]
        arrays: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts])
            for name in ("y", "groups", "weights", "rows")
        }
        return replace(self, examples=[e for part in parts for e in part.examples], **arrays)

    def column(self, name: str | None) -> np.ndarray | None:
        return self.columns[name][self.rows] if name in self.columns else None

    @property
    def labels(self) -> list[str]:
        return self.target.spell(self.y.tolist())

    def against_rest(self, positive: str) -> Self:
        if isinstance(self.target, Binary) and self.target.classes[1] == positive:
            return self
        others = [name for name in self.target.classes if name != positive]
        pooled = len(others) > 1
        target = Binary((f"not {positive}" if pooled else others[0], positive), pooled)
        return replace(self, y=(self.y == self.target.classes.index(positive)) * 1, target=target)


@dataclass(frozen=True)
class Task:
    name: str
    description: str | None
    data: Dataset
    positive: str | None = None
    test: Dataset | None = None
    shifted: Dataset | None = None
    shift: str | None = None  # how the shifted set differs, in words
    benchmark: bool = False
    source: Table | None = None  # a user's data, with all its columns
    columns: Columns = Columns()
    notes: list[str] = field(default_factory=list)  # what reading changed or assumed
    # What made `positive` the positive class. "order" is no more than sorting last.
    positive_by: PositiveBy = "value"

    @property
    def target(self) -> Target:
        return self.data.target

    @property
    def info(self) -> TaskInfo:
        return TaskInfo(
            name=self.name,
            description=self.description,
            positive=self.positive,
            negative=self.target.classes[0] if isinstance(self.target, Binary) else None,
            rows=len(self.data),
            shift=self.shift,
            target=self.target.kind,
            labels=list(self.target.classes),
            columns=None if self.columns == Columns() else self.columns,
        )

    def detecting(self, positive: str, why: PositiveBy) -> Task:
        """With one class to tell from the rest."""
        data, test, shifted = (
            part and part.against_rest(positive) for part in (self.data, self.test, self.shifted)
        )
        assert data
        return replace(
            self, data=data, test=test, shifted=shifted, positive=positive, positive_by=why
        )


@dataclass(frozen=True)
class Split:
    train: Dataset
    test: Dataset
    shifted: Dataset | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def sizes(self) -> Sizes:
        return Sizes(train=len(self.train), test=len(self.test), shifted=len(self.shifted or ()))

    @property
    def held_out(self) -> dict[Literal["test", "shifted"], Dataset]:
        return {"test": self.test, "shifted": self.shifted} if self.shifted else {"test": self.test}

    @property
    def examples(self) -> list[str]:
        return [e for part in (self.train, *self.held_out.values()) for e in part.examples]
