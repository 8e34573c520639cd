"""Puts a finished pruning to the test: on held-out rows, beside controls, and under edits."""

import random
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from interp_probe.analyses.pruning import Pruning
from interp_probe.data.dataset import Part, Split
from interp_probe.probes import search
from interp_probe.probes.linear import LogisticProbe, SparseProbe, column
from interp_probe.probes.search import Fitted, Tested
from interp_probe.runs.records import Record
from interp_probe.shortcuts import edits
from interp_probe.shortcuts.cues import Cue, without
from interp_probe.support import stats
from interp_probe.support.progress import track

EDIT_ROWS = 48
RANDOM_DRAWS = 5

Scores = dict[str, Tested]  # on "id" (the test rows) and, if there are any, "ood"


class Trial:
    """Scores probes on the test and shifted rows, once every choice has been made."""

    def __init__(self, pruning: Pruning, split: Split):
        self.pruning = pruning
        self.parts: dict[str, Part] = {"id": split.test}
        if split.shifted:
            self.parts["ood"] = split.shifted
        self.X = {name: pruning.latents(part.texts).tocsc() for name, part in self.parts.items()}
        self._options = (pruning.settings.protocol, pruning.settings.seed, pruning.train.groups)

    def sparse(self, latents: Sequence[int]) -> Scores:
        fitted = self.pruning.fit(latents)
        return {name: fitted.test(self.X[name], part.y) for name, part in self.parts.items()}

    def single(self, latent: int) -> Scores:
        """The latent itself as the score, with the sign that the training rows give it."""
        sign = 1 if stats.auc(self.pruning.train.y, column(self.pruning.X, latent)) >= 0.5 else -1
        return {
            name: Tested(part.y, sign * column(self.X[name], latent))
            for name, part in self.parts.items()
        }

    def dense(self) -> Scores:
        extractor, train, pool = (
            self.pruning.extractor,
            self.pruning.train,
            self.pruning.settings.pool,
        )
        fitted = search.fit(
            LogisticProbe(), extractor.dense(train.texts, pool), train.y, *self._options
        )
        return {
            name: fitted.test(extractor.dense(p.texts, pool), p.y) for name, p in self.parts.items()
        }

    def cue_deleted(self, cues: Sequence[Cue]) -> Scores:
        """No pruning, but the cues are cut out of every text, in training and in use."""
        train, probe = self.pruning.train, SparseProbe(len(self.pruning.top), normalise=False)
        fitted = search.fit(probe, self._without(cues, train), train.y, *self._options)
        return {name: fitted.test(self._without(cues, p), p.y) for name, p in self.parts.items()}

    def cue_free(self) -> Tested:
        """The recommended probe on test rows without their cues, which can flatter it no more."""
        pruning, test = self.pruning, self.parts["id"]
        return pruning.fit(pruning.kept).test(self._without(pruning.cues, test), test.y)

    def _without(self, cues: Sequence[Cue], part: Part) -> Any:
        return self.pruning.latents([without(text, cues) for text in part.texts])

    def at_random(self) -> list[Scores]:
        """As many latents dropped, and as many added from further down, but chosen by lot."""
        pruning, rng = self.pruning, random.Random(self.pruning.settings.seed)
        staying = len(set(pruning.kept) & set(pruning.top))
        added = pruning.ranking[len(pruning.top) :][: len(pruning.kept) - staying]
        return [self.sparse(rng.sample(pruning.top, staying) + added) for _ in range(RANDOM_DRAWS)]

    def controls(self) -> list[Record]:
        """Each probe's AUCs, and by how much the recommended one leads it."""
        with track("Fitting the controls"):
            pruned = self.sparse(self.pruning.kept)
            rivals = {
                "recommended": [pruned],
                "unpruned": [self.sparse(self.pruning.top)],
                "random": self.at_random(),
                "dense": [self.dense()],
            }
            if self.pruning.cues:
                rivals["cue_deleted"] = [self.cue_deleted(self.pruning.cues)]
        table = []
        for name, draws in rivals.items():
            row: Record = {"name": name, "id_auc": None, "ood_auc": None}
            for part, ours in pruned.items():
                lead = stats.paired(ours.y, ours.scores, *(draw[part].scores for draw in draws))
                row[f"{part}_auc"] = float(np.mean([draw[part].auc for draw in draws]))
                row[f"{part}_lead"] = lead.to_record()
            table.append(row)
        return table


def aucs(scores: Scores) -> Record:
    return {f"{name}_auc": scores[name].auc if name in scores else None for name in ("id", "ood")}


def edit_test(pruning: Pruning, cue: Cue, latent: int | None = None) -> Record:
    """What the cue does to the probe's probability, before and after pruning, and to a latent."""
    edited = edits.make(cue, pruning.train.texts, EDIT_ROWS, pruning.settings.seed)

    def probability(fitted: Fitted) -> edits.Read:
        return lambda texts: fitted.probe.predict_proba(pruning.latents(texts))[:, 1]

    effects = {
        "unpruned": edited.effect(probability(pruning.fit(pruning.top))),
        "recommended": edited.effect(probability(pruning.fit(pruning.kept))),
    }
    if latent is not None:
        effects["latent"] = edited.effect(
            lambda texts: column(pruning.latents(texts), latent), sys.float_info.max
        )
    return {"effects": effects}
