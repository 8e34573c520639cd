"""`explain`: a card for each latent, and for the dense probe's direction."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from interp_probe.analyses import slices
from interp_probe.analyses.inputs import open_explainer, open_task
from interp_probe.config import ExplainSettings
from interp_probe.data.dataset import Dataset
from interp_probe.data.splits import split
from interp_probe.errors import InputError
from interp_probe.latents.explainer import Explanation
from interp_probe.model.trace import Trace
from interp_probe.policies import DescriptionPolicy
from interp_probe.probes import registry
from interp_probe.probes.kept import fit_once
from interp_probe.probes.ranking import best_contrast, columns, rank_latents
from interp_probe.results.latents import (
    Card,
    DirectionCard,
    ExplainResult,
    Firing,
    RankedTokens,
    Token,
)

LEAST_OCCURRENCES = 10
RANKED_TOKENS = 15


def run(settings: ExplainSettings, folder: Path) -> ExplainResult:
    has_task = settings.task is not None or settings.data is not None
    if not has_task and (settings.dense or not settings.latent):
        raise InputError("Give --task or --data; or, for latents on their own, --latent N.")
    task = open_task(settings) if has_task else None
    train = split(task, settings.protocol, settings.seed).train if task else None
    if settings.slice_column and not (train and settings.slice_column in train.columns):
        raise InputError("`explain` reads the training rows, so --slice-column must be in --data.")
    explainer = open_explainer(settings, DescriptionPolicy())
    extractor, interpreters = explainer.extractor, explainer.interpreters
    texts, own = explainer.texts(train.examples if train else [], task.name if task else None)

    ids, evidence, values = list(settings.latent), [], np.empty((0, 0))
    if extractor.source or ids or not settings.dense:
        extractor.check_latents(ids)
        if train:
            X = extractor.traced_latents(train.examples, settings.pool, texts)
            ids = ids or rank_latents(X, train)[: settings.k].tolist()
            values = columns(X, ids).T
        evidence = explainer.evidence(ids, texts, own)
    if train and settings.dense:
        X, probe = (
            extractor.dense(train.examples, settings.pool),
            registry.linear(train.target.kind).build(),
        )
        direction = fit_once(probe, X, train, settings.protocol, settings.seed).probe.direction()
        assert direction is not None
        evidence += [explainer.along(one, texts, own) for one in np.atleast_2d(direction)]

    explained = explainer.explain(evidence)
    cards = [explanation.card for explanation in explained[: len(ids)]]
    if train:
        cards = [
            with_classes(*pair, train, settings.slice_column)
            for pair in zip(cards, values, strict=True)
        ]
    names = train.target.classes if train and train.target.kind == "multiclass" else [None]
    dense = list(map(_direction_card, explained[len(ids) :], names, strict=False))
    return ExplainResult(
        task=task.info if task else None,
        features=extractor.info,
        cut_texts=extractor.cut_texts(train.examples if train else texts),
        latents=cards,
        dense=dense[0] if dense else None,
        dense_others=dense[1:],
        notes=task.notes if task else [],
        interpreter=interpreters.main.name,
        llm=interpreters.ledger.usage,
        policy=explainer.policy.thresholds(),
        error=interpreters.failure([*cards, *dense]),
    )


def with_classes(
    card: Card, values: np.ndarray, train: Dataset, slice_column: str | None = None
) -> Card:
    """With how the latent's pooled value differs between the classes of the training rows."""
    place, auc = best_contrast(values, train)
    contrast, kind = train.contrasts[place], train.target.kind
    names = {"binary": ("negative", "positive"), "number": (contrast.rest, contrast.name)}
    codes = train.y if kind == "multiclass" else contrast.y
    sides = {
        name: values[codes == i] for i, name in enumerate(names.get(kind, train.target.classes))
    }
    return replace(
        card,
        contrast=None if kind == "binary" else contrast.name,
        train_auc=auc,
        by_class={
            name: Firing(fires=float(np.mean(side != 0)), mean=float(side.mean()))
            for name, side in sides.items()
        },
        by_slice={
            name: slices.share(values[rows] != 0)
            for name, rows in slices.each(train.column(slice_column))
        },
    )


def _direction_card(explanation: Explanation, name: str | None) -> DirectionCard:
    card = replace(explanation.card, contrast=name)
    return DirectionCard(**vars(card), tokens=_ranked_tokens(explanation.evidence.trace))


def _ranked_tokens(trace: Trace) -> RankedTokens:
    """The paper's view of a dense probe: token types by their mean projection."""
    values = defaultdict(list)
    for row, text in enumerate(trace.texts):
        offsets, own = trace.tokens(row)
        for (start, end), value in zip(offsets.tolist(), own.tolist(), strict=True):
            values[text[start:end]].append(value)
    centre = float(trace.values.mean())
    means = [
        Token(token=token, projection=float(np.mean(seen)) - centre, count=len(seen))
        for token, seen in values.items()
        if len(seen) >= LEAST_OCCURRENCES
    ]
    means.sort(key=lambda row: -row.projection)
    return RankedTokens(highest=means[:RANKED_TOKENS], lowest=means[::-1][:RANKED_TOKENS])
