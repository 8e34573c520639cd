"""What every check is given, and what it gives back."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np

from interp_probe.checks.noise import NoiseModel
from interp_probe.config import AuditSettings
from interp_probe.data.copies import near_groups
from interp_probe.data.dataset import Task
from interp_probe.latents.explainer import Explainer
from interp_probe.shortcuts.cues import Cue
from interp_probe.shortcuts.mining import CueRates

Severity = Literal["high", "medium", "low"]
SEVERITIES: tuple[Severity, ...] = ("high", "medium", "low")
EXCERPT_CHARACTERS = 200
EXAMPLES = 3


class Skip(Exception):
    """The check does not apply. The message says why."""


@dataclass(frozen=True)
class Finding:
    kind: str
    severity: Severity
    summary: str
    advice: str
    examples: list[dict[str, Any]] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Artefact:
    """A severe shortcut that is no part of the task."""

    target: int  # the class that it was found for
    mined: CueRates
    present: np.ndarray  # in each distinct text


class Audit:
    """The data as given, and as distinct texts, since repeats would inflate the later checks."""

    def __init__(self, task: Task, settings: AuditSettings, explainer: Explainer):
        self.task = task
        self.settings = settings
        self.explainer = explainer
        self.classes = task.classes
        codes = {label: code for code, label in enumerate(self.classes)}
        self.row_labels = np.array([codes[label] for label in task.rows.labels])

        # Shuffled, so that any first part is a fair sample, even of a sorted file.
        unique = list(dict.fromkeys(task.rows.texts))
        self.texts = [
            unique[i] for i in np.random.default_rng(settings.seed).permutation(len(unique))
        ]
        place = {text: i for i, text in enumerate(self.texts)}
        self.row_texts = np.array([place[text] for text in task.rows.texts])
        self.first_rows = np.unique(self.row_texts, return_index=True)[1]
        self.votes = np.zeros((len(unique), len(self.classes)))
        np.add.at(self.votes, (self.row_texts, self.row_labels), 1)
        self.y = self.votes.argmax(axis=1)
        # Texts with one label that is commoner than any other.
        self.settled = (self.votes == self.votes.max(axis=1, keepdims=True)).sum(axis=1) == 1

        # What checks leave for later ones, and for the report.
        self.cues: list[Cue] = []  # every surface shortcut that was reported
        self.artefacts: list[Artefact] = []
        self.planted: tuple[np.ndarray, NoiseModel] | None = None  # flipped labels; their model
        self.columns: dict[str, Sequence[Any]] = {}  # for rows.csv
        self.extras: dict[str, Any] = {}

    @cached_property
    def groups(self) -> np.ndarray:
        """For each distinct text, the first that is nearly the same: often itself."""
        return near_groups(self.texts)

    @cached_property
    def independent(self) -> np.ndarray:
        """The texts that are fit to test a cue on: one for each group and settled label."""
        settled = np.flatnonzero(self.settled)
        kinds = self.groups[settled] * len(self.classes) + self.y[settled]
        return np.sort(settled[np.unique(kinds, return_index=True)[1]])

    def example(self, text: int, spans: Sequence[tuple[int, int]] = ()) -> dict[str, Any]:
        """A distinct text for a report, cut down around its first span."""
        labels = Counter({self.classes[c]: int(n) for c, n in enumerate(self.votes[text]) if n})
        named = ", ".join(label if n == 1 else f"{label} ×{n}" for label, n in labels.items())
        return {
            "row": int(self.first_rows[text]),
            "label": named,
            **excerpt(self.texts[text], spans),
        }


def excerpt(text: str, spans: Sequence[tuple[int, int]] = ()) -> dict[str, Any]:
    start = max(spans[0][0] - EXCERPT_CHARACTERS // 2, 0) if spans else 0
    start = min(start, max(len(text) - EXCERPT_CHARACTERS, 0))
    end, shift = start + EXCERPT_CHARACTERS, start - bool(start)
    return {
        "text": "…" * bool(start) + text[start:end] + "…" * (end < len(text)),
        "marks": [[int(a - shift), int(min(b, end) - shift), 1.0] for a, b in spans if a < end],
    }


def by_share(share: float, high: float, medium: float) -> Severity:
    return "high" if share >= high else "medium" if share >= medium else "low"
