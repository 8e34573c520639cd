"""The rows that the recommended probe learns from: with rewrites, and balanced over concepts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from interp_probe.analyses.pruning.evidence import Context
from interp_probe.data.dataset import Dataset
from interp_probe.shortcuts import balance
from interp_probe.shortcuts.concepts import Concept
from interp_probe.shortcuts.cues import Cue


@dataclass(frozen=True)
class Repair:
    rows: Dataset
    balanced: list[Concept]
    edited: list[Concept]  # too few rows go against these, so their words are cut out and put in

    @property
    def cues(self) -> list[Cue]:
        return [Cue("phrase", word) for concept in self.edited for word in concept.words]

    @property
    def effective_share(self) -> float:
        return float(balance.effective_rows(self.rows).sum() / len(self.rows))


def repair(context: Context, concepts: Sequence[Concept]) -> Repair:
    """Concepts are balanced together, for as long as enough rows go against them."""
    train, rewrites = context.train, context.rewrites
    rows = train.joined(*(own.rows for own in rewrites)) if rewrites else train
    originals = train.joined(*(own.originals for own in rewrites))  # a rewrite keeps its topic
    made = Repair(rows, [], [])
    for concept in concepts:
        measures = np.hstack([own.measure(originals) for own in (*made.balanced, concept)])
        if weighted := balance.balanced(rows, measures, context.policy.least_overlap):
            made = Repair(weighted, [*made.balanced, concept], made.edited)
        elif concept.kind == "topic" and concept.words:
            made.edited.append(concept)
    return made


def retained(X: Any, rows: Dataset) -> np.ndarray:
    """For each latent, the share of its widest difference of class means that the weights leave."""
    before, after = (
        X.T @ rows.target.ranking_weights(rows.y, own) for own in (np.ones(len(rows)), rows.weights)
    )
    widest = np.arange(len(before)), np.abs(before).argmax(axis=1)
    return np.asarray(after[widest] / (before[widest] + 1e-12))
