"""Deals the rows into those that may be searched and those that are kept to test the finds."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from interp_probe.analyses.inputs import open_explainer, open_task
from interp_probe.analyses.investigation.subject import Subject, open_subject
from interp_probe.analyses.pruning.evidence import Context
from interp_probe.config import PruneSettings, StudySettings
from interp_probe.data import splits
from interp_probe.data.copies import near_groups
from interp_probe.data.dataset import Dataset, Split, Task
from interp_probe.data.folds import strict_folds
from interp_probe.errors import InputError
from interp_probe.latents.evidence import Evidence
from interp_probe.model.extractor import Extractor
from interp_probe.policies import InvestigatePolicy

LEAST_ROWS = 10  # of each class, to train on
SEEN_FOLDS = 3  # of five
MOST_SEEN, MOST_HELD_OUT, MOST_SHIFTED_SEEN = 2000, 3000, 300


@dataclass(frozen=True)
class Answered:
    """Rows, with the classifier's probabilities [rows, classes]."""

    rows: Dataset
    probabilities: np.ndarray

    @property
    def said(self) -> np.ndarray:
        return np.asarray(self.probabilities.argmax(axis=1))

    @property
    def wrong(self) -> np.ndarray:
        return np.asarray(self.said != self.rows.y)


@dataclass(frozen=True)
class Inquiry:
    """All that the plan or an agent may know. It holds no test row and no shifted label."""

    settings: StudySettings
    policy: InvestigatePolicy
    context: Context  # whose training rows are the seen ones
    subject: Subject
    seen: Answered
    shifted: Answered | None  # some of those rows, with their labels wiped
    copied: float | None  # the share of the user's test rows that copy training rows

    @property
    def extractor(self) -> Extractor:
        return self.context.explainer.extractor

    @property
    def classes(self) -> tuple[str, ...]:
        return self.seen.rows.target.classes

    @cached_property
    def latents(self) -> Any:
        return self.context.latents(self.seen.rows.examples).tocsc()

    def evidence(self, latents: list[int]) -> list[Evidence]:
        texts = self.seen.rows.examples
        return self.context.explainer.evidence(latents, texts, len(texts))


@dataclass(frozen=True)
class Reserve:
    """The rows that only the tests of claims may read."""

    task: Task
    split: Split
    unseen: Answered
    shifted: Answered | None
    copies: Answered | None  # the test rows that copy training rows


def open_inquiry(settings: StudySettings) -> tuple[Inquiry, Reserve]:
    _need_one_subject(settings)
    task, policy = open_task(settings), InvestigatePolicy()
    split = splits.split(task, seed=settings.seed)
    splits.need_variety(split.train, LEAST_ROWS, "The training side of the data")
    if len(folds := strict_folds(split.train, settings.seed)) <= SEEN_FOLDS:
        raise InputError("There are too few groups of rows to hold any out. Give more varied data.")
    shared = settings.model_fields_set & PruneSettings.model_fields.keys() | {"pool", "k"}
    options = {name: getattr(settings, name) for name in shared}
    pruning = PruneSettings.model_validate(options | {"llm": None})
    explainer = open_explainer(pruning, policy)
    subject = open_subject(settings, task, split.train, explainer.extractor)

    def answered(rows: Dataset) -> Answered:
        return Answered(rows, subject.answer(rows))

    held = np.sort(np.concatenate([own for _, own in folds[SEEN_FOLDS:]]))
    seen = _sample(split.train.take(np.delete(np.arange(len(split.train)), held)), MOST_SEEN)
    unseen = _sample(together(split.test, split.train.take(held)), MOST_HELD_OUT)
    shown, hidden = None, None
    if split.shifted:
        splits.need_variety(split.shifted, LEAST_ROWS, "--shifted, without its copies,", False)
        some, rest = _deal(split.shifted, settings.seed)
        shown = answered(replace(some, y=np.zeros_like(some.y)))
        hidden = answered(rest.first(MOST_HELD_OUT))
    texts = shown.rows.examples if shown else []
    about = (task.name, task.description, task.shift, texts)
    context = Context(
        pruning, policy, explainer, explainer.interpreters.local, seen, *about, [], []
    )
    copies = _copies(task)
    share = len(copies or ()) / len(task.test) if task.test else None
    return (
        Inquiry(settings, policy, context, subject, answered(seen), shown, share),
        Reserve(task, split, answered(unseen), hidden, answered(copies) if copies else None),
    )


def together(first: Dataset, second: Dataset) -> Dataset:
    """Rows of two sources. Each keeps its groups, and its values in the columns that both have."""
    columns = {
        name: np.concatenate([own.columns[name][own.rows] for own in (first, second)])
        for name in first.columns.keys() & second.columns.keys()
    }
    both = first.joined(replace(second, groups=second.groups + first.groups.max() + 1))
    return replace(both, columns=columns, rows=np.arange(len(both)))


def _need_one_subject(settings: StudySettings) -> None:
    if settings.target == "number":
        raise InputError(
            "An investigation needs classes. Put the numbers into classes, or use `audit`."
        )
    given = [
        name for name in ("prediction_column", "classifier", "dense") if getattr(settings, name)
    ]
    if given[1:]:
        first, second = (own.replace("_", "-") for own in given[:2])
        raise InputError(f"--{first} and --{second} each say what to study. Keep one.")


def _sample(rows: Dataset, most: int) -> Dataset:
    """A rare class keeps all its rows that it can."""
    shares = np.ceil(rows.counts * most / len(rows)).astype(int)
    return rows.each_class(np.maximum(shares, most // (4 * len(shares))))


def _deal(rows: Dataset, seed: int) -> tuple[Dataset, Dataset]:
    """A third of the groups, and the rest."""
    rng = np.random.default_rng(seed)
    rows = rows.take(rng.permutation(len(rows)))
    groups = rng.permutation(np.unique(rows.groups))
    if len(groups) < LEAST_ROWS:  # as from one source
        rows = replace(rows, groups=(groups := np.arange(len(rows))))
    shown = np.isin(rows.groups, groups[: min(len(groups) // 3, MOST_SHIFTED_SEEN)])
    return rows.take(np.flatnonzero(shown)[:MOST_SHIFTED_SEEN]), rows.take(np.flatnonzero(~shown))


def _copies(task: Task) -> Dataset | None:
    if not task.test:
        return None
    known = list(dict.fromkeys(task.data.examples))
    groups = near_groups(known + task.test.examples, sure=True)[len(known) :]
    exact = np.fromiter(map(set(known).__contains__, task.test.examples), bool)
    return task.test.take(np.flatnonzero(exact | (groups < len(known))))
