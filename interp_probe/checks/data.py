"""What every check is given."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from interp_probe.checks import encoders
from interp_probe.config import AuditSettings
from interp_probe.data.copies import near_groups
from interp_probe.data.dataset import Dataset, Task
from interp_probe.data.targets import Number, of_classes
from interp_probe.latents.explainer import Explainer
from interp_probe.model.extractor import Extractor
from interp_probe.policies import AuditPolicy
from interp_probe.results.audit import Row

EXCERPT_CHARACTERS = 200
EXAMPLES = 3


class AuditData:
    """The rows as given, and as distinct texts, since repeats would inflate the later checks.

    For a number, the `classes` are the rows above the median and the rest. No check changes this.
    """

    def __init__(
        self, task: Task, settings: AuditSettings, explainer: Explainer, policy: AuditPolicy
    ):
        self.task, self.settings, self.explainer, self.policy = task, settings, explainer, policy
        self.extractor, self.interpreters = explainer.extractor, explainer.interpreters
        self.is_number = isinstance(task.target, Number)
        rows = task.data.divided(task.data.contrasts[0]) if self.is_number else task.data
        self.classes = sorted(rows.target.classes)
        self.row_labels = np.array([self.classes.index(c) for c in rows.target.classes])[rows.y]
        positive = rows.target.classes[-1] if task.positive is None else task.positive
        self.positive = self.classes.index(positive)

        # Shuffled, so that any first part is a fair sample, even of a sorted file.
        unique = list(dict.fromkeys(rows.examples))
        order = np.random.default_rng(settings.seed).permutation(len(unique))
        self.texts = [unique[i] for i in order]
        place = {text: i for i, text in enumerate(self.texts)}
        self.row_texts = np.array([place[text] for text in rows.examples])
        self.first_rows = np.unique(self.row_texts, return_index=True)[1]
        self.votes = np.zeros((len(unique), len(self.classes)))
        np.add.at(self.votes, (self.row_texts, self.row_labels), 1)
        self.y = self.votes.argmax(axis=1)
        # Texts with one label that is commoner than any other, or with one number.
        self.settled = (self.votes == self.votes.max(axis=1, keepdims=True)).sum(axis=1) == 1
        if self.is_number:
            differs = task.data.y != task.data.y[self.first_rows][self.row_texts]
            self.settled[self.row_texts[differs]] = False

    @cached_property
    def distinct(self) -> Dataset:
        """A row for each text, with its class or number, and its group if there are any."""
        rows = replace(self.task.data.take(self.first_rows), rows=np.arange(len(self.texts)))
        return rows if self.is_number else replace(rows, y=self.y, target=of_classes(self.classes))

    @cached_property
    def english(self) -> bool:
        return encoders.is_english(self.task.data.examples)

    @cached_property
    def small_encoder(self) -> Extractor:
        quick = self.settings.quick
        return self.extractor if quick else encoders.encoder(self.settings, self.english, True)

    @cached_property
    def encoder(self) -> Extractor:
        """The best that this audit reads with."""
        larger = self.english and not self.settings.quick
        return encoders.encoder(self.settings, True, False) if larger else self.small_encoder

    @cached_property
    def copies(self) -> np.ndarray:
        """For each distinct text, the first that is nearly the same: often itself."""
        return near_groups(self.texts)

    @cached_property
    def independent(self) -> np.ndarray:
        """The texts that are fit to test a cue on: one of each set of copies and settled label."""
        settled = np.flatnonzero(self.settled)
        kinds = self.copies[settled] * len(self.classes) + self.y[settled]
        return np.sort(settled[np.unique(kinds, return_index=True)[1]])

    def example(self, text: int | np.integer, spans: Sequence[tuple[int, int]] = ()) -> Row:
        """A distinct text for a report, cut down around its first span."""
        labels = Counter(self.task.target.spell(self.task.data.y[self.row_texts == text]))
        named = ", ".join(own if n == 1 else f"{own} ×{n}" for own, n in sorted(labels.items()))
        return excerpt(int(self.first_rows[text]), named, self.texts[text], spans)


def excerpt(row: int, label: str, text: str, spans: Sequence[tuple[int, int]] = ()) -> Row:
    start = max(spans[0][0] - EXCERPT_CHARACTERS // 2, 0) if spans else 0
    start = min(start, max(len(text) - EXCERPT_CHARACTERS, 0))
    end, shift = start + EXCERPT_CHARACTERS, start - bool(start)
    return Row(
        row=row,
        label=label,
        text="…" * bool(start) + text[start:end] + "…" * (end < len(text)),
        marks=[(int(a - shift), int(min(b, end) - shift), 1.0) for a, b in spans if a < end],
    )
