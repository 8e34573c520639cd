"""`explain`: a card for each latent, and for the dense probe's direction."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from interp_probe.analyses.inputs import open_task
from interp_probe.config import ExplainSettings
from interp_probe.data.dataset import Part
from interp_probe.data.splits import split
from interp_probe.errors import InputError
from interp_probe.latents.evidence import Evidence
from interp_probe.latents.explainer import Explainer
from interp_probe.latents.interpreters import Interpreters
from interp_probe.model.extractor import open_extractor
from interp_probe.model.trace import Trace
from interp_probe.probes import search
from interp_probe.probes.linear import LogisticProbe, columns, rank_latents
from interp_probe.runs.records import Record
from interp_probe.support import stats

LEAST_OCCURRENCES = 10
RANKED_TOKENS = 15


def run(settings: ExplainSettings, folder: Path) -> Record:
    has_task = settings.task is not None or settings.data is not None
    if not has_task and (settings.dense or not settings.latent):
        raise InputError("Give --task or --data; or, for latents on their own, --latent N.")
    task = open_task(settings) if has_task else None
    train = split(task, settings.protocol, settings.seed).train if task else None
    interpreters = Interpreters(settings, settings.device)
    extractor = open_extractor(settings)
    explainer = Explainer(extractor, interpreters, settings, settings.seed)
    texts, own = explainer.texts(train.texts if train else [], task.name if task else None)

    ids, evidence, classes = list(settings.latent), [], []
    if extractor.source or ids or not settings.dense:
        extractor.check_latents(ids)
        extractor.prepare_traces(texts)
        if train:
            X = extractor.latents(train.texts, settings.pool)
            ids = ids or rank_latents(X, train.y)[: settings.k].tolist()
            classes = [by_class(values, train.y) for values in columns(X, ids).T]
        evidence = explainer.evidence(ids, texts, own)
    if train and settings.dense:
        evidence.append(_direction(explainer, settings, train, texts, own))

    cards = [explanation.to_record() for explanation in explainer.read(evidence)]
    for card, own_classes in zip(cards, classes, strict=False):  # the dense card, last, has none
        card |= own_classes
    dense = cards.pop() | {"tokens": _ranked_tokens(evidence[-1].trace)} if settings.dense else None
    return {
        "task": task and task.to_record(),
        "features": extractor.to_record(),
        "cut_texts": extractor.cut_record(train.texts if train else texts),
        "latents": cards,
        "dense": dense,
        "notes": task.notes if task else [],
        **interpreters.to_record([*cards, *filter(None, [dense])]),
    }


def by_class(values: np.ndarray, y: np.ndarray) -> Record:
    """How a latent's pooled value differs between the classes of the training rows."""
    sides = {"negative": values[y == 0], "positive": values[y == 1]}
    return {
        "train_auc": stats.auc(y, values),
        "by_class": {
            name: {"fires": float(np.mean(side != 0)), "mean": float(side.mean())}
            for name, side in sides.items()
        },
    }


def _direction(
    explainer: Explainer, settings: ExplainSettings, train: Part, texts: list[str], own: int
) -> Evidence:
    X = explainer.extractor.dense(train.texts, settings.pool)
    probe = search.fit(
        LogisticProbe(), X, train.y, settings.protocol, settings.seed, train.groups
    ).probe
    evidence, explainer.direction = explainer.along(probe.coef_, texts, own)
    return evidence


def _ranked_tokens(trace: Trace) -> Record:
    """The paper's view of a dense probe: token types by their mean projection."""
    values = defaultdict(list)
    for row, text in enumerate(trace.texts):
        offsets, own = trace.tokens(row)
        for (start, end), value in zip(offsets.tolist(), own.tolist(), strict=True):
            values[text[start:end]].append(value)
    centre = float(trace.values.mean())
    means = [
        {"token": token, "projection": float(np.mean(seen)) - centre, "count": len(seen)}
        for token, seen in values.items()
        if len(seen) >= LEAST_OCCURRENCES
    ]
    means.sort(key=lambda row: -row["projection"])  # type: ignore[operator]
    return {"highest": means[:RANKED_TOKENS], "lowest": means[::-1][:RANKED_TOKENS]}
