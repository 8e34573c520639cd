"""One class against the rest: a half of the texts to search, and a half to confirm on."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from interp_probe.checks.base import Audit, Skip
from interp_probe.data.dataset import Part
from interp_probe.probes import search
from interp_probe.probes.linear import LogisticProbe
from interp_probe.shortcuts import edits
from interp_probe.shortcuts.mining import FALSE_ALARM
from interp_probe.support import stats

MOST_ROWS = 1500  # of each side, in each half
MODEL_ROWS = 800  # read by the model, in each half
LEAST_ROWS = 10  # of each side
EDIT_ROWS = 40


class Contrast:
    def __init__(self, audit: Audit, target: int):
        self.audit = audit
        self.target = target
        self.name = audit.classes[target]
        self.rest = f'"{audit.classes[1 - target]}"' if len(audit.classes) == 2 else "other"
        every = Part(
            audit.texts, (audit.y == target).astype(int), np.arange(len(audit.y)), audit.groups
        )
        self.independent = rows = every.take(audit.independent)
        sides = [np.flatnonzero(rows.y == label) for label in (0, 1)]
        self.usable = min(map(len, sides)) >= LEAST_ROWS
        # Alternating sides, so that the first rows of each half hold both.
        self.search, self.confirm = (
            rows.take(_interleave([side[start::2][:MOST_ROWS] for side in sides]))
            for start in (0, 1)
        )

    @property
    def description(self) -> str | None:
        """What the task is about, as far as anyone has said."""
        names = [
            name
            for name in self.audit.classes
            if len(name) > 2 and name.lower() not in ("true", "false", "yes")
        ]
        return self.audit.task.description or (
            f"The text is {' or '.join(names)}." if names else None
        )

    def confirms(self, y: np.ndarray, scores: np.ndarray, tried: int) -> bool:
        """Whether scores order the held-out rows beyond chance, though `tried` such were tested."""
        return stats.beats_chance(y, scores, FALSE_ALARM / tried)

    def edit_test(self, edited: edits.Edits) -> dict[str, Any]:
        effect = edited.effect(self._dense_probe)
        return {
            "edit_test": effect,
            "dense_leans": effect["moved"] and abs(effect["difference"]) > 0.02,
        }

    @cached_property
    def _dense_probe(self) -> Callable[[list[str]], np.ndarray]:
        """The probability of the class, by a logistic probe on the last token and the mean."""
        extractor, train = self.audit.explainer.extractor, self.search.first(MODEL_ROWS)
        if extractor.source:
            extractor.prepare_traces(train.texts)  # the check of latents reads these rows next

        def features(texts: list[str]) -> np.ndarray:
            return extractor.dense(texts, "last") + extractor.dense(texts, "mean")

        probe = search.fit(
            LogisticProbe(), features(train.texts), train.y, groups=train.groups
        ).probe
        return lambda texts: probe.predict_proba(features(texts))[:, 1]


def contrasts(audit: Audit) -> list[Contrast]:
    two = len(audit.classes) == 2
    targets = [audit.classes.index(audit.task.positive)] if two else range(len(audit.classes))
    usable = [contrast for target in targets if (contrast := Contrast(audit, target)).usable]
    if not usable:
        raise Skip(f"it needs {LEAST_ROWS} distinct texts in a class, and as many outside it")
    return usable


def _interleave(sides: list[np.ndarray]) -> np.ndarray:
    places = np.concatenate([np.linspace(0, 1, len(side)) for side in sides])
    return np.asarray(np.concatenate(sides)[np.argsort(places, kind="stable")])
