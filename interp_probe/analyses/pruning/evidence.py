"""Gathers the evidence on cues and latents, from training rows and unlabelled shifted text."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from interp_probe.analyses.inputs import open_explainer, open_task
from interp_probe.config import PruneSettings
from interp_probe.data.dataset import Dataset, Split, Task
from interp_probe.data.splits import pruning_split
from interp_probe.errors import InputError
from interp_probe.latents.explainer import Explainer, Explanation
from interp_probe.latents.file_ranker import FileRanker
from interp_probe.latents.interpreter import Case, Judgement, Ranker, Signal
from interp_probe.latents.interpreters import Interpreters
from interp_probe.latents.llm_interpreter import LLMInterpreter
from interp_probe.latents.translate import read_translations
from interp_probe.model.extractor import Extractor
from interp_probe.policies import PrunePolicy
from interp_probe.probes.ranking import best_contrast, column, columns, rank_latents
from interp_probe.shortcuts import concept_search, edits, mining, zero_shot
from interp_probe.shortcuts.concept_search import ConceptRates
from interp_probe.shortcuts.concepts import Space
from interp_probe.shortcuts.cues import CASES, Cue, without
from interp_probe.shortcuts.mining import CueRates
from interp_probe.shortcuts.rewrites import Rewrites, rewrite
from interp_probe.shortcuts.verdicts import judge_classes
from interp_probe.shortcuts.zero_shot import ZeroShot
from interp_probe.support.progress import track

EDITED_ROWS = 2000


@dataclass(frozen=True)
class Context:
    """All that pruning may know. It holds no test row and no shifted label."""

    settings: PruneSettings
    policy: PrunePolicy
    explainer: Explainer
    ranker: Ranker
    train: Dataset
    name: str
    description: str | None
    shift: str | None
    shifted_texts: Sequence[str]
    translations: list[dict[str, str]]  # the user's own
    rewrites: list[Rewrites]

    @cached_property
    def space(self) -> Space:
        return Space(self.train, self.encoder, self.explainer.extractor)

    @cached_property
    def reader(self) -> ZeroShot | None:
        """Among many classes, a description is not true of one of them."""
        readable = self.description and not self.class_name(0)
        return ZeroShot(self.train, self.description or "", self.policy) if readable else None

    @property
    def encoder(self) -> Extractor:
        return self.explainer.interpreters.local.encoder

    def latents(self, texts: Sequence[str]) -> Any:
        return self.explainer.extractor.latents(texts, self.settings.pool)

    def class_name(self, contrast: int) -> str | None:
        """None for two classes, where it goes without saying."""
        classes = self.train.target.classes
        return classes[contrast] if len(classes) > 2 else None


@dataclass(frozen=True)
class Suspect:
    rates: CueRates
    judgement: Judgement

    @property
    def name(self) -> str:
        return str(self.rates.cue)

    def present(self, rows: Dataset) -> np.ndarray:
        return self.rates.cue.present(rows.examples)


@dataclass(frozen=True)
class SuspectConcept:
    rates: ConceptRates
    judgement: Judgement

    @property
    def name(self) -> str:
        return self.rates.concept.name

    def present(self, rows: Dataset) -> np.ndarray:
        return self.rates.concept.present(rows)


def prepare(settings: PruneSettings, policy: PrunePolicy) -> tuple[Task, Split, Context]:
    if settings.target == "number":
        raise InputError(
            "`prune` and `diagnose` need classes. Put the numbers into classes, or study them with "
            "`probe`, `explain` and `audit`."
        )
    task = open_task(settings)
    split = pruning_split(task, settings.protocol, settings.seed)
    explainer = open_explainer(settings, policy)
    ranker = _open_ranker(settings, explainer.interpreters)
    if isinstance(ranker, LLMInterpreter) and not task.description:
        raise InputError('An LLM cannot rank without knowing the task. Add --description "…".')
    shifted = split.shifted.examples if split.shifted else []
    client = explainer.interpreters.main_client
    about = (
        task.name,
        task.description,
        task.shift,
        shifted,
        read_translations(settings.translations),
        [
            rewrite(split.train, kind, task.description, client, split.test.examples + shifted)
            for kind in dict.fromkeys(settings.augment)
        ],
    )
    return task, split, Context(settings, policy, explainer, ranker, split.train, *about)


def find_cues(context: Context) -> tuple[list[Suspect], list[CueRates], Dataset]:
    """The cues that the user named, those left to judge, and the rows without the first."""
    named = [_named(text, context.train) for text in context.settings.ignore]
    cues = [suspect.rates.cue for suspect in named]
    rest = replace(context.train, examples=[without(text, cues) for text in context.train.examples])
    return named, mining.mine_classes(rest, context.policy.shortcut_gap), rest


def judge_cues(
    context: Context, found: list[CueRates], rows: Dataset, opinions: Sequence[Judgement]
) -> list[Suspect]:
    if not found:
        return []
    about = (context.description, context.encoder, context.policy, opinions)
    return list(map(Suspect, found, judge_classes(found, rows, *about), strict=True))


def name_concepts(context: Context) -> list[SuspectConcept]:
    settings = context.settings
    columns = [concept_search.column(name, context.train) for name in settings.ignore_column]
    texts = [
        concept_search.named(context.space, own, context.policy) for own in settings.ignore_concept
    ]
    return [
        SuspectConcept(own, Judgement(0, True, f"Named with --ignore-{flag}."))
        for flag, some in (("column", columns), ("concept", texts))
        for own in some
    ]


def find_concepts(
    context: Context, named: Sequence[SuspectConcept], cues: Sequence[Cue]
) -> list[SuspectConcept]:
    """Those that go beyond the spurious cues and the named concepts, each with its verdict."""
    known = [own.rates.concept for own in named]
    with track("Looking for topics and sources that go with the label"):
        found = concept_search.find(context.space, context.policy, cues, known)
    if isinstance(context.ranker, LLMInterpreter):
        signals = [
            own.signal(n, context.class_name(own.contrast)) for n, own in enumerate(found, 1)
        ]
        verdicts = _ask(context, context.ranker, signals)
    else:
        about = (context.reader, context.encoder, context.policy)
        verdicts = [concept_search.judge(own, *about) for own in found]
    return list(map(SuspectConcept, found, verdicts, strict=True))


def review(
    context: Context, X: Any, latents: Sequence[int], ranker: Ranker, cues: Sequence[CueRates] = ()
) -> tuple[dict[int, Explanation], dict[int, Judgement], list[Judgement]]:
    """Explains and judges latents. A ranker that is not local sees the cues beside them."""
    explainer, train = context.explainer, context.train
    evidence = (
        explainer.evidence(latents, *explainer.texts(train.examples, context.name))
        if latents
        else []
    )
    explanations = dict(zip(latents, explainer.explain(evidence) if latents else [], strict=True))
    signals, shifted = [], context.shifted_texts
    firing = shifted_firing(context, latents)
    for latent, explanation in explanations.items():
        contrast, auc = best_contrast(values := column(X, latent), train)
        signal = explanation.signal(auc, context.class_name(contrast))
        rates = mining.rates(values != 0, train.contrasts[contrast].y)
        signals.append(replace(signal, rates=rates, shifted_rate=firing.get(latent)))
    if ranker is not explainer.interpreters.local:
        for number, own in enumerate(cues, 1):
            there = float(own.cue.present(shifted).mean()) if shifted else None
            signals.append(
                replace(own.signal(number, context.class_name(own.contrast)), shifted_rate=there)
            )
    judgements = _ask(context, ranker, signals)
    if ranker is explainer.interpreters.local and context.reader:
        for i, (latent, signal) in enumerate(zip(latents, signals, strict=True)):
            if not judgements[i].known:
                reading = context.reader.read(column(X, latent), signal.phrases)
                verdict = zero_shot.decide(reading, context.policy, 0.65 * signal.strength)
                judgements[i] = (
                    replace(verdict, tentative=verdict.spurious) if verdict else judgements[i]
                )
    return explanations, dict(zip(latents, judgements, strict=False)), judgements[len(latents) :]


def _ask(context: Context, ranker: Ranker, signals: Sequence[Signal]) -> list[Judgement]:
    about = context.description
    if about and context.class_name(0):
        about += f" The classes are {', '.join(context.train.target.classes)}."
    return ranker.judge([Case(signals, about, context.shift, context.shifted_texts)])[0]


def shifted_firing(context: Context, latents: Sequence[int]) -> dict[int, float]:
    """The share of the shifted rows that each latent fires in."""
    if not (context.shifted_texts and latents):
        return {}
    fires = columns(context.latents(context.shifted_texts), latents) != 0
    return dict(zip(latents, fires.mean(axis=0).tolist(), strict=True))


def without_cues(
    context: Context, train: Dataset, cues: Sequence[Cue]
) -> tuple[list[int], dict[str, np.ndarray]]:
    """The latents' ranking on texts without the cues, and how far each cue moves each latent."""
    rows = train.each_class(np.ceil(train.counts * EDITED_ROWS / len(train)).astype(int))
    clean = [without(text, cues) for text in rows.examples]
    bare, shifts = context.latents(clean), {}
    spread = np.sqrt(np.maximum(bare.multiply(bare).mean(axis=0) - bare.mean(axis=0) ** 2, 0))
    for cue in cues:
        marked = edits.with_cue(cue, rows.examples, clean, random.Random(context.settings.seed))
        shifts[str(cue)] = np.abs((context.latents(marked) - bare).mean(axis=0)) / (spread + 1e-9)
    return rank_latents(bare, rows).tolist(), shifts


def _named(text: str, train: Dataset) -> Suspect:
    texts = train.examples
    if text:
        cue = Cue("case", text) if text in CASES else mining.locate(text.strip() or text, texts)
        if any(map(cue.found, texts)):
            return Suspect(
                mining.measure_classes(cue, train), Judgement(0, True, "Named with --ignore.")
            )
    raise InputError(
        f"No training text contains {text!r}. Give --ignore a word, phrase or mark as it is "
        f"written, or one of {list(CASES)}."
    )


def _open_ranker(settings: PruneSettings, interpreters: Interpreters) -> Ranker:
    if settings.ranker is None:
        return interpreters.main
    if Path(settings.ranker).expanduser().is_file():
        return FileRanker(Path(settings.ranker).expanduser())
    if not settings.ranker.startswith(("local", "anthropic/", "openai/", "exchange/")):
        raise InputError(
            f"There is no file {settings.ranker}. --ranker takes one, an LLM or `local`."
        )
    return interpreters.named(settings.ranker)
