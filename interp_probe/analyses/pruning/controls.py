"""Puts probes to the test, once every choice is made: on held-out rows, and under edits."""

import random
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from interp_probe.analyses.explain import with_classes
from interp_probe.analyses.pruning.evidence import Context
from interp_probe.analyses.pruning.selection import Selection, spurious
from interp_probe.analyses.slices import Part, Scores
from interp_probe.data.dataset import Dataset, Split
from interp_probe.probes import search
from interp_probe.probes.linear import LogisticProbe, SparseProbe
from interp_probe.probes.ranking import best_contrast, column
from interp_probe.probes.search import Fitted, Tested
from interp_probe.results.base import Difference
from interp_probe.results.latents import EditTest, Effect
from interp_probe.results.pruning import Control, JudgedLatent
from interp_probe.shortcuts import edits, mining
from interp_probe.shortcuts.cues import Cue, without
from interp_probe.support import stats
from interp_probe.support.progress import track

EDIT_ROWS = 48
RANDOM_DRAWS = 5


class HeldOut:
    """Scores probes on the test rows and, if there are any, the shifted rows."""

    def __init__(self, context: Context, split: Split):
        self.context, self.parts = context, split.held_out

    @cached_property
    def latents(self) -> dict[Part, Any]:
        return {
            name: self.context.latents(own.examples).tocsc() for name, own in self.parts.items()
        }

    def sparse(self, fitted: Fitted) -> Scores:
        return {name: fitted.test(self.latents[name], part) for name, part in self.parts.items()}

    def refitted(
        self, k: int | None = None, cues: Sequence[Cue] = (), pool: str | None = None
    ) -> Scores:
        """A new probe on `k` latents, or a dense one. The cues are cut from all its texts."""
        probe = LogisticProbe() if k is None else SparseProbe(k, normalise=False)
        settings, train = self.context.settings, self.context.train

        def features(part: Dataset) -> Any:
            texts = [without(text, cues) for text in part.examples]
            reads = "dense" if k is None else "latents"
            return self.context.explainer.extractor.features(reads, texts, pool or settings.pool)

        fitted = search.fit(probe, features(train), train, settings.protocol, settings.seed)
        return {name: fitted.test(features(part), part) for name, part in self.parts.items()}

    def cue_free(self, selection: Selection) -> Tested:
        """The recommended probe on test rows without their cues, which can flatter it no more."""
        test, cues = self.parts["test"], spurious(selection.suspects)
        X = self.context.latents([without(text, cues) for text in test.examples])
        return selection.refits.fit(selection.kept).test(X, test)

    def judged(self, selection: Selection, latent: int) -> JudgedLatent:
        """Its AUCs are those of the latent itself, with the sign that the training rows give it."""
        values, train = column(selection.refits.X, latent), self.context.train
        contrast, train_auc = best_contrast(values, train)
        aucs = {}
        for name, part in self.parts.items():
            if (y := part.contrasts[contrast].y).any():
                own = column(self.latents[name], latent)
                aucs[name] = stats.auc(y, own if train_auc >= 0.5 else -own)
        return JudgedLatent(
            **vars(with_classes(selection.explanations[latent].card, values, train)),
            **vars(selection.judgements[latent].info),
            id_auc=aucs.get("test"),
            ood_auc=aucs.get("shifted"),
            stability=selection.stability.get(latent),
        )

    def controls(self, selection: Selection) -> list[Control]:
        refits, top, kept = selection.refits, selection.top, selection.kept
        # At random, as many latents are dropped and as many added from further down.
        rng, staying = random.Random(self.context.settings.seed), len(set(kept) & set(top))
        added = refits.ranking[len(top) :][: len(kept) - staying]
        drawn = [rng.sample(top, staying) + added for _ in range(RANDOM_DRAWS)]
        with track("Fitting the controls"):
            rivals = {
                name: [self.sparse(refits.fit(latents)) for latents in sets]
                for name, sets in (("recommended", [kept]), ("unpruned", [top]), ("random", drawn))
            }
            rivals["dense"] = [self.refitted()]
            if cues := spurious(selection.suspects):
                rivals["cue_deleted"] = [self.refitted(len(top), cues)]
        table = []
        for name, draws in rivals.items():
            aucs, leads = {}, {}
            for part, ours in rivals["recommended"][0].items():
                aucs[part] = float(np.mean([draw[part].metric for draw in draws]))
                leads[part] = Difference.of(ours.against(*(draw[part] for draw in draws)))
            table.append(
                Control(
                    name=name,
                    id_auc=aucs["test"],
                    ood_auc=aucs.get("shifted"),
                    id_lead=leads["test"],
                    ood_lead=leads.get("shifted"),
                )
            )
        return table


def edit_test(
    context: Context, selection: Selection, cue: Cue, contrast: int, latent: int | None = None
) -> dict[str, Effect]:
    """What a cue does to a class's probability, before and after pruning, and to a latent."""
    edited = edits.make(cue, context.train.examples, EDIT_ROWS, context.settings.seed)
    code = contrast if context.class_name(contrast) else 1

    def probability(latents: list[int]) -> edits.Read:
        probe = selection.refits.fit(latents).probe
        return lambda texts: probe.predict_proba(context.latents(texts))[:, code]

    effects = {
        "unpruned": edited.effect(probability(selection.top)),
        "recommended": edited.effect(probability(selection.kept)),
    }
    if latent is not None:
        effects["latent"] = edited.effect(
            lambda texts: column(context.latents(texts), latent), stats.UNBOUNDED
        )
    return effects


def trigger_test(context: Context, selection: Selection, phrase: str, latent: int) -> EditTest:
    cue = mining.locate(phrase, context.train.examples)
    contrast, _ = best_contrast(column(selection.refits.X, latent), context.train)
    return EditTest(cue=str(cue), effects=edit_test(context, selection, cue, contrast, latent))
