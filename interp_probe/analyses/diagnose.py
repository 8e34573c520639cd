"""`diagnose`: why a probe fails under shift, and how its latents fare in other languages."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from interp_probe.analyses import causes, languages, slices
from interp_probe.analyses.pruning import evidence
from interp_probe.analyses.pruning.controls import HeldOut, judged_concept, trigger_test
from interp_probe.analyses.pruning.evidence import Context, Suspect, SuspectConcept
from interp_probe.analyses.pruning.repair import repair
from interp_probe.analyses.pruning.selection import Selection, ruled_out, select, spurious
from interp_probe.analyses.remedies import remedy
from interp_probe.config import DiagnoseSettings
from interp_probe.data.dataset import Dataset
from interp_probe.data.folds import strict_folds
from interp_probe.data.splits import need_variety
from interp_probe.errors import InputError
from interp_probe.latents import stability
from interp_probe.policies import DiagnosePolicy
from interp_probe.probes import search
from interp_probe.probes.kept import fit_once
from interp_probe.probes.linear import LogisticProbe, SparseProbe
from interp_probe.results.base import Difference
from interp_probe.results.pruning import Changes, DiagnosedLatent, DiagnoseResult, Translations
from interp_probe.shortcuts import mining
from interp_probe.shortcuts.changes import find_changes
from interp_probe.shortcuts.cues import Cue
from interp_probe.shortcuts.differences import differences, turned
from interp_probe.support.progress import track

DEFAULT_LANGUAGE = "French"
LEAST_SHIFTED_ROWS = 10  # of each class
RETRAINING_ROWS = 200  # the most, of each class
ABOUT_LATENTS = {"keep", "drop", "phrase", "language", "translations", "agent", "neuronpedia"}
NO_SHIFT = "There are no shifted rows, so there is no fall to explain: add --shifted FILE."


def run(settings: DiagnoseSettings, folder: Path) -> DiagnoseResult:
    policy = DiagnosePolicy()
    if settings.augment:
        raise InputError("--augment repairs a probe, so it is for `prune`. Leave it out here.")
    task, split, context = evidence.prepare(settings, policy)
    if split.shifted:
        need_variety(split.shifted, LEAST_SHIFTED_ROWS, "--shifted, without its copies,")
    extractor, interpreters = context.explainer.extractor, context.explainer.interpreters
    held_out = HeldOut(context, split)
    selection = None if settings.dense or not extractor.source else select(context)
    suspects, concepts = (
        (selection.suspects, selection.concepts) if selection else _dense_suspects(context)
    )
    fitted = selection.refits.fit(selection.top) if selection else held_out.dense
    probe = held_out.sparse(fitted) if selection else held_out.refitted()
    changes = find_changes(split.train, split.shifted) if split.shifted else Changes()
    result = DiagnoseResult(
        task=task.info,
        split=split.sizes,
        features=extractor.info,
        cut_texts=extractor.cut_texts(split.examples),
        probe="sae" if selection else "dense",
        verdict=NO_SHIFT,
        cues=list(map(str, spurious(suspects))),
        concepts=[judged_concept(context, selection, own) for own in concepts],
        confusion=slices.confusion(probe),
        slices=slices.held_out(task, split, probe),
        policy=policy.thresholds(),
        notes=task.notes + split.notes,
    )
    if selection:
        result = _with_latents(result, context, settings, selection, held_out, changes)
    if split.shifted:
        with track("Looking for the cause of any fall"):
            steps, broken = _ablate(context, policy, selection, suspects, concepts, held_out, probe)
            read = partial(
                extractor.features, "latents" if selection else "dense", pool=settings.pool
            )
            found = differences(
                split.train,
                split.shifted,
                probe["shifted"],
                lambda texts: fitted.probe.decision_function(read(texts)),
                None if changes.new_words else (context.encoder, extractor),
                policy,
            )
        steps, listed = (
            replace(steps, turned=turned(split.shifted, probe["shifted"], found)),
            [own.info for own in found],
        )
        every: list[Suspect | SuspectConcept] = [*concepts, *suspects]
        blamed = [own for own in every if own.judgement.spurious] + broken
        cause, verdict = causes.verdict(
            steps, changes, policy, listed, [own.name for own in blamed]
        )
        result = replace(
            result,
            verdict=verdict,
            cause=cause,
            causes=causes.CAUSES,
            fall=Difference.of(steps.fall),
            shares=causes.apportion(steps, changes, policy),
            ladder=steps.aucs,
            changes=changes,
            differences=listed,
            inverted=steps.inverted(policy),
            remedy=remedy(cause, changes, broken, split, settings),
            broken_cues=[own.name for own in broken if isinstance(own, Suspect)],
            broken_concepts=[own.name for own in broken if isinstance(own, SuspectConcept)],
        )
    elif selection:
        result = replace(result, verdict=NO_SHIFT + _across_languages(result, policy))
    return replace(
        result,
        interpreter=interpreters.main.name,
        llm=interpreters.ledger.usage,
        error=interpreters.failure(result.latents),
    )


def _dense_suspects(context: Context) -> tuple[list[Suspect], list[SuspectConcept]]:
    settings = context.settings
    given = [name for name in ABOUT_LATENTS if name in settings.model_fields_set]
    if given:
        raise InputError(f"--{min(given)} is about an SAE's latents. Leave it out, or give --sae.")
    named, found, rest = evidence.find_cues(context)
    _, _, opinions = evidence.review(context, None, [], context.ranker, found)
    suspects = named + evidence.judge_cues(context, found, rest, opinions)
    concepts = evidence.name_concepts(context)
    return suspects, concepts + evidence.find_concepts(context, concepts, spurious(suspects))


def _with_latents(
    result: DiagnoseResult,
    context: Context,
    settings: DiagnoseSettings,
    selection: Selection,
    held_out: HeldOut,
    changes: Changes,
) -> DiagnoseResult:
    """With a card for each latent and, where a change of language is in question, its tests."""
    extractor, client = context.explainer.extractor, context.explainer.interpreters.main_client
    ranked, own, texts = selection.ranked, context.translations, context.train.examples
    across = bool(settings.phrase or settings.language or changes.new_words)
    peaks: list[tuple[dict[str, float], dict[str, float]]] = [({}, {})] * len(ranked)
    phrase = None
    if across or languages.phrase_rows(own):
        phrase = (settings.phrase or "").strip() or _phrase(selection, texts)
    if phrase:
        found, source = languages.wordings(phrase, context.name, texts, own, client)
        if len(found) > 1:
            peaks = languages.activations(extractor, ranked, found)
            test = trigger_test(context, selection, phrase, ranked[0])
            result = replace(
                result, translations=Translations(source=source, wordings=found), edit_test=test
            )
        else:
            note = f'{source} gave no usable translation of "{phrase}". Give --translations.'
            result = replace(result, notes=[*result.notes, note])
    pairs = selection.pairs
    if across and not settings.language:
        pairs = pairs or stability.make_pairs(texts, DEFAULT_LANGUAGE, own, client)
    scores = stability.stability(extractor, pairs, ranked) if pairs else [None] * len(ranked)
    latents = [
        DiagnosedLatent(
            **vars(replace(held_out.judged(selection, latent), stability=score)),
            by_language=alone,
            in_sentence=in_sentence,
        )
        for latent, score, (alone, in_sentence) in zip(ranked, scores, peaks, strict=True)
    ]
    return replace(result, latents=latents, phrase=phrase, stability=pairs.info if pairs else None)


def _phrase(selection: Selection, texts: list[str]) -> str | None:
    """The best latent's trigger, among those that are words of the task's own texts."""
    rules = (selection.explanations[i].rule for i in selection.ranked)
    words = (p.value for rule in rules for p in rule.patterns if p.kind == "word")
    own = (word for word in words if any(map(Cue("phrase", word).found, texts)))
    return next((word for word in own if word[0].isalpha()), None)


def _across_languages(result: DiagnoseResult, policy: DiagnosePolicy) -> str:
    scores = [row.stability for row in result.latents if row.stability is not None]
    if not result.stability:
        return " To test the latents across languages, add --language or --phrase."
    steady = sum(score >= policy.carries_over for score in scores)
    return f" Of {len(scores)} latents tested, {steady} carry over to {result.stability.language}."


def _ablate(
    context: Context,
    policy: DiagnosePolicy,
    selection: Selection | None,
    suspects: list[Suspect],
    concepts: list[SuspectConcept],
    held_out: HeldOut,
    probe: slices.Scores,
) -> tuple[causes.Ablations, list[Suspect | SuspectConcept]]:
    """The ablations, and what pruning let stand but the shifted rows break."""
    train, shifted, seed = context.train, held_out.parts["shifted"], context.settings.seed
    cues, k = spurious(suspects), len(selection.top) if selection else None
    every: list[Suspect | SuspectConcept] = [*concepts, *suspects]

    def without(more: list[Suspect | SuspectConcept]) -> search.Tested:
        own = [each.rates.concept for each in more if isinstance(each, SuspectConcept)]
        made = repair(context, ruled_out(concepts) + own)
        cut = cues + made.cues + [each.rates.cue for each in more if isinstance(each, Suspect)]
        return held_out.refitted(k, cut, train=made.rows if made.balanced else None)["shifted"]

    if selection:
        peaks = partial(context.explainer.extractor.latents, pool="max")
        same = SparseProbe(len(selection.top), latents=selection.top)
        fitted = fit_once(same, peaks(train.examples), train, "strict", seed)
        reread = fitted.test(peaks(shifted.examples), shifted)
        pruned = held_out.sparse(selection.repaired.fit(selection.cleared))["shifted"]
    else:
        reread = held_out.refitted(pool="max")["shifted"]
        pruned = without([]) if cues or ruled_out(concepts) else probe["shifted"]

    @cache
    def blind_to(places: tuple[int, ...]) -> np.ndarray:
        broken.update(places)
        return (without([every[i] for i in places]) if places else pruned).scores

    def score(others: Dataset, held: np.ndarray) -> np.ndarray:
        return blind_to(tuple(i for i, s in enumerate(every) if _is_broken(s, others, policy)))[
            held
        ]

    broken: set[int] = set()
    blind, as_few = cross_fit(shifted, seed, score), train.each_class(shifted.counts)
    steps = causes.Ablations(
        start=probe["test"].estimate,
        as_few=as_few.estimate(_retrained(context, as_few)),
        labels=shifted,
        shifted=probe["shifted"].contributions,
        reread=reread.contributions,
        pruned=pruned.contributions if selection or cues or ruled_out(concepts) else None,
        without_cues=blind if broken else None,
        dense=held_out.refitted()["shifted"].contributions if selection else None,
        retrained=_retrained(context, shifted),
    )
    return steps, [every[i] for i in sorted(broken)]


def cross_fit(
    rows: Dataset, seed: int, score: Callable[[Dataset, np.ndarray], np.ndarray]
) -> np.ndarray:
    """Placements, where `score(others, held)` may use the labels of the other rows only."""
    # Where a class is all in one group, as in a shifted set from one source, rows stand alone.
    alone = replace(rows, groups=np.arange(len(rows)))
    folds = strict_folds(rows, seed)
    if sum(len(held) for _, held in folds) < len(rows):
        folds = strict_folds(alone, seed)
    if not folds:
        return np.full((len(rows), len(rows.contrasts)), 0.5).squeeze()
    scores = [score(rows.take(others), held) for others, held in folds]
    return rows.out_of_fold(folds, scores)


def _retrained(context: Context, rows: Dataset) -> np.ndarray:
    """Whether the model holds the concept at all: a dense probe that learns from these rows."""
    dense, settings = context.explainer.extractor.dense, context.settings

    def score(others: Dataset, held: np.ndarray) -> np.ndarray:
        some = others.each_class(RETRAINING_ROWS)
        fits = {
            pool: fit_once(LogisticProbe(), dense(some.examples, pool), some, seed=settings.seed)
            for pool in dict.fromkeys([settings.pool, "mean"])
        }
        pool = max(fits, key=lambda pool: fits[pool].validation or 0)
        return fits[pool].probe.decision_function(dense(rows.take(held).examples, pool))

    return cross_fit(rows, settings.seed, score)


def _is_broken(suspect: Suspect | SuspectConcept, rows: Dataset, policy: DiagnosePolicy) -> bool:
    """Whether a kept cue or concept stops telling the classes apart.

    One that is merely gone (translated, say) is not to blame, since it may be the task.
    """
    if suspect.judgement.spurious:
        return False
    before = suspect.rates
    after = mining.rates(suspect.present(rows), rows.contrasts[before.contrast].y)
    fails = (after[1] - after[0]) / (before.rates[1] - before.rates[0] or 1) < policy.broken_share
    return fails and max(after) > policy.broken_rate
