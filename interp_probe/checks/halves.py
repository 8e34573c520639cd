"""One class against the rest: a half of the texts to search, and a half to confirm on."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from interp_probe.checks.data import AuditData
from interp_probe.checks.registry import Skip
from interp_probe.data.copies import linked
from interp_probe.data.targets import Contrast
from interp_probe.probes.kept import fit_once
from interp_probe.probes.linear import LogisticProbe
from interp_probe.results.latents import Effect
from interp_probe.shortcuts import edits
from interp_probe.support import stats

MOST_ROWS = 1500  # of each side, in each half
MODEL_ROWS = 800  # read by the model, in each half
LEAST_ROWS = 10  # of each side
EDIT_ROWS = 40


class Halves:
    def __init__(self, data: AuditData, target: int):
        self.data = data
        self.target = target
        self.name = data.classes[target]
        self.rest = f'"{data.classes[1 - target]}"' if len(data.classes) == 2 else "other"
        every = data.distinct.divided(Contrast(self.name, self.rest, (data.y == target) * 1))
        groups = linked(data.copies, every.groups)
        self.independent = rows = replace(every, groups=groups).take(data.independent)
        sides = [np.flatnonzero(rows.y == label) for label in (0, 1)]
        halves = [[side[start::2] for side in sides] for start in (0, 1)]
        if data.task.columns.group:
            odd = np.unique(rows.groups, return_inverse=True)[1] % 2
            halves = [[side[odd[side] == half] for side in sides] for half in (0, 1)]
        self.usable = min(len(side) for half in halves for side in half) >= LEAST_ROWS // 2
        # Alternating sides, so that the first rows of each half hold both.
        self.search, self.confirm = (
            rows.take(_interleave([side[:MOST_ROWS] for side in half])) for half in halves
        )

    @property
    def description(self) -> str | None:
        """What the task is about, as far as anyone has said."""
        names = [
            name
            for name in self.data.task.target.classes
            if len(name) > 2 and name.lower() not in ("true", "false", "yes")
        ]
        about = f"The text is {' or '.join(sorted(names))}." if names else None
        return self.data.task.description or about

    def confirms(self, y: np.ndarray, scores: np.ndarray, tried: int) -> bool:
        """Whether scores order the held-out rows beyond chance, with Bonferroni's correction."""
        return stats.beats_chance(y, scores, self.data.policy.false_alarm / tried)

    def edit_test(self, edited: edits.Edits) -> tuple[Effect, bool]:
        """The effect on a dense probe, and whether that shows it to lean on the cue."""
        effect = edited.effect(self._dense_probe)
        return effect, effect.moved and abs(effect.difference) > self.data.policy.leans

    @cached_property
    def _dense_probe(self) -> Callable[[list[str]], np.ndarray]:
        """The probability of the class, by a logistic probe on the last token and the mean."""
        extractor, train = self.data.extractor, self.search.first(MODEL_ROWS)
        if extractor.source:  # the check of latents reads these rows next
            extractor.traced_latents(train.examples, self.data.settings.pool, train.examples)

        def features(texts: list[str]) -> np.ndarray:
            return extractor.dense(texts, "last") + extractor.dense(texts, "mean")

        probe = fit_once(LogisticProbe(), features(train.examples), train).probe
        return lambda texts: probe.predict_proba(features(texts))[:, 1]


def each_class(data: AuditData) -> list[Halves]:
    targets = [data.positive] if len(data.classes) == 2 else range(len(data.classes))
    usable = [halves for target in targets if (halves := Halves(data, target)).usable]
    if not usable:
        spread = ", spread over several groups" * bool(data.task.columns.group)
        raise Skip(
            f"it needs {LEAST_ROWS} distinct texts in a class, and as many outside it{spread}"
        )
    return usable


def _interleave(sides: list[np.ndarray]) -> np.ndarray:
    places = np.concatenate([np.linspace(0, 1, len(side)) for side in sides])
    return np.asarray(np.concatenate(sides)[np.argsort(places, kind="stable")])
