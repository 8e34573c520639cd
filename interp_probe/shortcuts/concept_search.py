"""Finds the concepts that go with the label, and makes those that a user names."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from interp_probe.data.dataset import Dataset
from interp_probe.data.example import as_lines
from interp_probe.data.folds import strict_folds
from interp_probe.errors import InputError
from interp_probe.latents.interpreter import Judgement, Signal
from interp_probe.latents.likeness import likeness
from interp_probe.model.extractor import Extractor
from interp_probe.policies import ConceptPolicy
from interp_probe.probes.ranking import best_contrast
from interp_probe.results.pruning import ConceptInfo
from interp_probe.shortcuts import zero_shot
from interp_probe.shortcuts.concepts import Concept, Space
from interp_probe.shortcuts.cues import Cue, without
from interp_probe.shortcuts.mining import rates
from interp_probe.shortcuts.zero_shot import ZeroShot
from interp_probe.support import stats

SEEDS, LEAST_SEEDS = 16, 3  # words to grow topics from, for each side of the contrasts
MOST_CONCEPTS = 4
LEAST_ROWS = 20  # of each class
MOST_VALUES, NUMBER_BINS = 100, 8  # of a column
EXAMPLES, EXAMPLE_CHARACTERS = 3, 200
UNREAD = "The local model cannot do the task from its description, so it cannot judge this."


@dataclass(frozen=True)
class ConceptRates:
    concept: Concept
    rates: tuple[float, float]  # outside the class, and in it
    auc: float  # under a half if it goes with the other classes
    contrast: int
    examples: list[str]

    @property
    def gap(self) -> float:
        return abs(self.rates[1] - self.rates[0])

    def signal(self, number: int, contrast: str | None = None) -> Signal:
        about = {"auc": self.auc, "contrast": contrast, "rates": self.rates}
        return Signal(f"concept_{number}", self.concept.name, None, self.examples, **about)  # type: ignore[arg-type]

    @property
    def info(self) -> ConceptInfo:
        own = self.concept
        return ConceptInfo(
            kind=own.kind,
            name=own.name,
            words=list(own.words),
            examples=self.examples,
            rates=self.rates,
        )


def measure(concept: Concept, rows: Dataset) -> ConceptRates:
    """The examples are typical of it, and of different classes where it has them."""
    scores = concept.score(rows)
    contrast, auc = best_contrast(scores, rows)
    having = rows.take([i for i in np.argsort(-scores, kind="stable") if scores[i] > 0])
    shown = having.each_class(EXAMPLES - 1).first(EXAMPLES).examples
    examples = list(map(clip, shown))
    return ConceptRates(
        concept, rates(scores > 0, rows.contrasts[contrast].y), auc, contrast, examples
    )


def find(
    space: Space, policy: ConceptPolicy, cues: Sequence[Cue] = (), known: Sequence[Concept] = ()
) -> list[ConceptRates]:
    """Each with its rates on rows that had no part in finding it, and is more than the `cues`."""
    rows = space.rows
    folds = strict_folds(rows, 0)
    if rows.counts.min() < LEAST_ROWS or not space.words or len(folds) < 2:
        return []
    held = np.concatenate([own for _, own in folds[1::2]])
    search, confirm = rows.take(np.delete(np.arange(len(rows)), held)), rows.take(held)
    if not (search.counts.all() and confirm.counts.all()):
        return []
    source = space.source()
    candidates = [source[0]] if source and source[1] <= policy.between else []
    topics = [
        space.topic(space.words[i], gaps)
        for gaps in _gaps(space, search)
        for i in np.argsort(-space.telling(gaps))[: max(SEEDS // len(rows.contrasts), LEAST_SEEDS)]
        if gaps[i] >= policy.seed_gap
    ]
    candidates += sorted(topics, key=lambda own: -abs(measure(own, search).auc - 0.5))
    bare = replace(confirm, examples=[without(text, cues) for text in confirm.examples])
    marked = [cue.present(rows.examples) == side for cue in cues for side in (True, False)]

    def holds(concept: Concept) -> bool:
        whole, before = measure(concept, rows), measure(concept, search)
        if whole.gap < policy.concept_gap or abs(whole.auc - 0.5) < policy.concept_auc - 0.5:
            return False
        if any(np.mean(concept.present(rows) == has) > policy.same_rows for has in marked):
            return False
        y = confirm.contrasts[before.contrast].y
        held, cut = (concept.score(own) * np.sign(before.auc - 0.5) for own in (confirm, bare))
        outlasts_cues = stats.auc(y, cut) - 0.5 > (stats.auc(y, held) - 0.5) / 2
        return outlasts_cues and stats.beats_chance(y, cut, policy.false_alarm / len(candidates))

    found: list[Concept] = []
    for concept in filter(holds, candidates):
        if all(_alike(concept, other, rows) < policy.same_concept for other in (*known, *found)):
            found.append(concept)
    return [measure(concept, confirm) for concept in found[:MOST_CONCEPTS]]


def judge(
    found: ConceptRates, reader: ZeroShot | None, encoder: Extractor, policy: ConceptPolicy
) -> Judgement:
    """A source goes by its rows alone: the words that mark it may go with the label as well."""
    if reader is None:
        reason = "Only a --description of two classes, or an LLM, can judge it."
        return Judgement(0.3, False, reason, known=False)
    words = found.concept.words if found.concept.kind == "topic" else []
    near = likeness(encoder, reader.description, words) if words else [0.0]
    if near[0] >= policy.related:
        return Judgement(0.8, False, f"It is close to the task (similarity {near[0]:.2f}).")
    if max(near) >= policy.own_word:
        reason = f'It includes "{words[near.index(max(near))]}", which is close to the task.'
        return Judgement(0.6, False, reason, known=False)
    if not words and found.gap < policy.source_gap:
        return Judgement(0.3, False, "It goes with the label too loosely to judge.", known=False)
    scores = found.concept.score(reader.rows)
    reading = reader.read(scores if words else scores > 0, dict.fromkeys(words, 1.0))
    reading = replace(reading, is_source=not words)
    reason = (
        "Too few rows go against its link with the label."
        if reading.auc >= policy.reads_task
        else UNREAD
    )
    return zero_shot.decide(reading, policy, 0.8) or Judgement(0.3, False, reason, known=False)


def named(space: Space, text: str, policy: ConceptPolicy) -> ConceptRates:
    """A topic; or a source, where the topic goes with one and with the label only through it."""
    rows = space.rows
    if not space.words:
        raise InputError("--ignore-concept needs texts that share some words. Try --ignore-column.")
    plain = space.topic(text, np.zeros(len(space.words)), text).score(rows)
    contrast, auc = best_contrast(plain, rows)
    topic = space.topic(text, _gaps(space, rows)[2 * contrast + (auc < 0.5)], text)
    clusters = sorted(filter(None, (space.source(), space.source(plain))), key=lambda own: own[1])
    if clusters and clusters[0][1] <= policy.between:
        source = clusters[0][0]
        on_side, on_label = stats.regress(plain, source.present(rows), rows.contrasts[contrast].y)
        if abs(on_side.value) > max(2 * on_side.error, abs(on_label.value)):
            if on_side.value < 0:
                source = replace(topic, score=lambda some: -clusters[0][0].score(some))
            own = replace(source, kind="source", name=topic.name, measure=clusters[0][0].measure)
            return measure(own, rows)
    return measure(topic, rows)


def column(name: str, rows: Dataset) -> ConceptRates:
    """A known attribute. Its rates are those of the value that says most about the label."""
    values = pd.Series(rows.columns[name])
    numbers = pd.to_numeric(values[values != ""], errors="coerce")
    if numbers.nunique() > 2 * NUMBER_BINS and numbers.notna().all():
        bins = pd.qcut(numbers, NUMBER_BINS, duplicates="drop")
        spans = numbers.groupby(bins, observed=True).transform
        values.update(spans("min").map("{:g} to ".format) + spans("max").map("{:g}".format))
    table = pd.get_dummies(values) if values.nunique() <= MOST_VALUES else None
    if table is None or table.shape[1] < 2:
        raise InputError(
            f"--ignore-column needs from 2 to {MOST_VALUES} different values, or numbers, and "
            f"{name!r} has {values.nunique():,}. Name an attribute that many rows share."
        )
    known = table.to_numpy(float)
    weights = rows.target.ranking_weights(rows.y, rows.weights)
    place = int((known[rows.rows].T @ weights).max(axis=1).argmax())
    concept = Concept(
        "column",
        f'the column "{name}"',
        [table.columns[place]],
        lambda some: known[some.rows],
        lambda some: known[some.rows, place] - 0.5,
    )
    return measure(concept, rows)


def clip(text: str) -> str:
    return as_lines(text)[:EXAMPLE_CHARACTERS] + "…" * (len(text) > EXAMPLE_CHARACTERS)


def _gaps(space: Space, rows: Dataset) -> list[np.ndarray]:
    """How much commoner each word is on one side of a contrast, and then on the other."""
    table = space.has(rows).T @ rows.target.ranking_weights(rows.y, rows.weights)
    return [sign * own for own in table.T for sign in (1, -1)]


def _alike(concept: Concept, other: Concept, rows: Dataset) -> float:
    return float(abs(np.corrcoef(concept.score(rows), other.score(rows))[0, 1]))
