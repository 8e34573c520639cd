"""Puts probes to the test, once every choice is made: on held-out rows, and under edits."""

import random
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from interp_probe.analyses.explain import with_classes
from interp_probe.analyses.pruning.evidence import Context, SuspectConcept
from interp_probe.analyses.pruning.selection import Selection, ruled_out, spurious
from interp_probe.analyses.slices import Part, Scores, worst_group
from interp_probe.data.dataset import Dataset, Split
from interp_probe.probes.kept import fit_once
from interp_probe.probes.linear import LogisticProbe, SparseProbe
from interp_probe.probes.ranking import best_contrast, column
from interp_probe.probes.search import Fitted, Tested
from interp_probe.results.base import Difference
from interp_probe.results.latents import EditTest, Effect
from interp_probe.results.pruning import Control, JudgedConcept, JudgedLatent
from interp_probe.shortcuts import balance, edits, mining
from interp_probe.shortcuts.cues import Cue, without
from interp_probe.support import stats
from interp_probe.support.progress import track

EDIT_ROWS = 48
RANDOM_DRAWS = 5
FOLLOWS = 6  # standard errors by which a latent rises with a concept, within the classes


class HeldOut:
    """Scores probes on the test rows and, if there are any, the shifted rows."""

    def __init__(self, context: Context, split: Split):
        self.context, self.parts = context, split.held_out

    @cached_property
    def latents(self) -> dict[Part, Any]:
        return {
            name: self.context.latents(own.examples).tocsc() for name, own in self.parts.items()
        }

    @cached_property
    def dense(self) -> Fitted:
        settings, train = self.context.settings, self.context.train
        X = self.context.explainer.extractor.dense(train.examples, settings.pool)
        return fit_once(LogisticProbe(), X, train, settings.protocol, settings.seed)

    def sparse(self, fitted: Fitted) -> Scores:
        return {name: fitted.test(self.latents[name], part) for name, part in self.parts.items()}

    def refitted(
        self,
        k: int | None = None,
        cues: Sequence[Cue] = (),
        pool: str | None = None,
        train: Dataset | None = None,
        erase: np.ndarray | None = None,
    ) -> Scores:
        """A new probe on `k` latents, or a dense one. The cues are cut from all its texts.

        `train` stands in for the training rows. `erase` holds their measures of some concepts.
        """
        probe = LogisticProbe() if k is None else SparseProbe(k, normalise=False)
        settings = self.context.settings
        protocol, train = "strict" if train else settings.protocol, train or self.context.train

        def features(part: Dataset) -> Any:
            texts = [without(text, cues) for text in part.examples]
            reads = "dense" if k is None else "latents"
            return self.context.explainer.extractor.features(reads, texts, pool or settings.pool)

        view = (lambda X: X) if erase is None else balance.leace(features(train), erase)
        if k or cues or pool or erase is not None or train is not self.context.train:
            fitted = fit_once(probe, view(features(train)), train, protocol, settings.seed)
        else:
            fitted = self.dense
        return {name: fitted.test(view(features(part)), part) for name, part in self.parts.items()}

    def cue_free(self, selection: Selection) -> Tested:
        """The recommended probe on test rows without their cues, which can flatter it no more."""
        test, cues = self.parts["test"], spurious(selection.suspects)
        X = self.context.latents([without(text, cues) for text in test.examples])
        return selection.recommended.test(X, test)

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
        with track("Fitting the controls"):
            rivals = self._rivals(selection)
        table = []
        for name, draws in rivals.items():
            aucs, leads, worst = {}, {}, {}
            for part, ours in rivals["recommended"][0].items():
                aucs[part] = float(np.mean([draw[part].metric for draw in draws]))
                leads[part] = Difference.of(ours.against(*(draw[part] for draw in draws)))
                if (
                    values := self.parts[part].column(self.context.settings.slice_column)
                ) is not None:
                    worst[part] = float(np.mean([worst_group(d[part], values) for d in draws]))
            table.append(
                Control(
                    name=name,
                    id_auc=aucs["test"],
                    ood_auc=aucs.get("shifted"),
                    id_lead=leads["test"],
                    ood_lead=leads.get("shifted"),
                    id_worst_group=worst.get("test"),
                    ood_worst_group=worst.get("shifted"),
                )
            )
        return table

    def _rivals(self, selection: Selection) -> dict[str, list[Scores]]:
        refits, top, kept = selection.refits, selection.top, selection.kept
        train, made, cues = self.context.train, selection.repair, spurious(selection.suspects)
        # At random, as many latents are dropped and as many added from further down.
        rng, staying = random.Random(self.context.settings.seed), len(set(kept) & set(top))
        added = refits.ranking[len(top) :][: len(kept) - staying]
        drawn = [rng.sample(top, staying) + added for _ in range(RANDOM_DRAWS)]
        rivals = {
            "recommended": [self.sparse(selection.recommended)],
            "unpruned": [self.sparse(refits.fit(top))],
            "random": [self.sparse(refits.fit(latents)) for latents in drawn],
            "dense": [self.refitted()],
        }
        if cues:
            rivals["cue_deleted"] = [self.refitted(len(top), cues)]
        measures = [concept.measure(train) for concept in ruled_out(selection.concepts)]
        measures += [cue.present(train.examples)[:, None] for cue in cues]
        if made.rows is not train:
            name = "dense_balanced" if made.balanced else "dense_augmented"
            rivals[name] = [self.refitted(train=made.rows)]
        elif measures and (
            even := balance.balanced(train, np.hstack(measures), self.context.policy.least_overlap)
        ):
            rivals["dense_balanced"] = [self.refitted(train=even)]
        if measures:
            rivals["leace"] = [self.refitted(erase=np.hstack(measures) * 1.0)]
        return rivals


def judged_concept(
    context: Context, selection: Selection | None, suspect: SuspectConcept
) -> JudgedConcept:
    judged = JudgedConcept(
        **vars(suspect.rates.info),
        **vars(suspect.judgement.info),
        contrast=context.class_name(suspect.rates.contrast),
    )
    if selection is None:
        return judged
    concept, made, train = suspect.rates.concept, selection.repair, context.train
    scores, classes = concept.score(train), np.eye(len(train.counts))[train.y].T[1:]
    slopes = {
        i: stats.regress(column(selection.refits.X, i), scores, *classes)[0] for i in selection.top
    }
    rises = {i: own.value / (own.error or 1) for i, own in slopes.items()}
    judged = replace(
        judged, latents=sorted((i for i in rises if rises[i] > FOLLOWS), key=lambda i: -rises[i])
    )
    if concept in made.edited:
        return replace(judged, repair="edited")
    return replace(judged, repair="balanced" if concept in made.balanced else None)


def edit_test(
    context: Context, selection: Selection, cue: Cue, contrast: int, latent: int | None = None
) -> dict[str, Effect]:
    """What a cue does to a class's probability, before and after pruning, and to a latent."""
    edited = edits.make(cue, context.train.examples, EDIT_ROWS, context.settings.seed)
    code = contrast if context.class_name(contrast) else 1

    def probability(fitted: Fitted) -> edits.Read:
        return lambda texts: fitted.probe.predict_proba(context.latents(texts))[:, code]

    effects = {
        "unpruned": edited.effect(probability(selection.refits.fit(selection.top))),
        "recommended": edited.effect(probability(selection.recommended)),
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
