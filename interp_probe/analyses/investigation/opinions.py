"""Second opinions on a claim, from models that have seen no held-out label."""

from collections.abc import Sequence

import numpy as np

from interp_probe.analyses.investigation.claims import Predicate
from interp_probe.analyses.investigation.inquiry import Inquiry
from interp_probe.analyses.pruning import evidence
from interp_probe.data.dataset import Dataset, Split
from interp_probe.latents import translate
from interp_probe.latents.interpreter import Judgement
from interp_probe.latents.likeness import embed
from interp_probe.probes.kept import fit_once
from interp_probe.probes.linear import LogisticProbe
from interp_probe.shortcuts import concept_search, mining
from interp_probe.shortcuts.concepts import Concept
from interp_probe.shortcuts.cues import Cue
from interp_probe.shortcuts.zero_shot import log_odds
from interp_probe.support import stats

READ_ROWS = 32
LEAST_ROWS = 10  # of each class


def disputed(inquiry: Inquiry, where: Predicate, rows: Dataset) -> np.ndarray:
    """Which of these labels a probe rejects that learned only from rows outside the claim."""
    seen = inquiry.seen.rows
    outside = seen.take(np.flatnonzero(~where.present(seen)))
    # A claim that takes in most of a class leaves too little to learn that class from.
    if (outside.counts < np.maximum(seen.counts / 2, LEAST_ROWS)).any():
        return np.zeros(len(rows), bool)
    X, held = (embed(inquiry.context.encoder, own.examples) for own in (outside, rows))
    fitted = fit_once(LogisticProbe(), X, outside, seed=inquiry.settings.seed)
    return np.asarray(fitted.test(held, rows).predictions != rows.y)


def text_agrees(inquiry: Inquiry, rows: Dataset) -> bool:
    """False if an NLI model can do the task and sides with the labels: the rows are hard."""
    if not (reader := inquiry.context.reader):
        return True
    usual, some = inquiry.seen.rows.each_class(READ_ROWS), rows.first(READ_ROWS)
    odds = log_odds(usual.examples, reader.description)
    if stats.auc(usual.y, odds) < inquiry.policy.reads_task:
        return True
    cut = np.mean([np.median(odds[usual.y == code]) for code in (0, 1)])
    return bool(np.mean((log_odds(some.examples, reader.description) > cut) != some.y) > 0.5)


def judge(inquiry: Inquiry, where: Predicate) -> Judgement:
    """Shortcut or task, as pruning would decide."""
    context, rows = inquiry.context, inquiry.seen.rows
    if len(where.cues) == 1 and where.cues[0].text in where.ignore.get("ignore", ()):
        rates = mining.measure_classes(where.cues[0], rows)
        return evidence.judge_cues(context, [rates], rows, ())[0].judgement
    found = concept_search.measure(as_concept(where), rows)
    return concept_search.judge(found, context.reader, context.encoder, inquiry.policy)


def as_concept(where: Predicate) -> Concept:
    return where.concept or Concept(
        "topic",
        where.name,
        where.words,
        lambda rows: where.present(rows)[:, None] * 1.0,
        lambda rows: where.present(rows) - 0.5,
    )


def commonest(where: Predicate, texts: Sequence[str]) -> Cue | None:
    topic = where.concept.words if where.concept else []
    cues = where.cues or [Cue("phrase", word) for word in topic]
    return max(cues, key=lambda cue: sum(map(cue.found, texts)), default=None)


def language(split: Split) -> str | None:
    return (
        translate.recognise(split.train.examples, split.shifted.examples) if split.shifted else None
    )
