"""`diagnose`: why a probe fails under shift, and how its latents fare in other languages."""

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

import numpy as np

from interp_probe.analyses import causes, languages, prune
from interp_probe.analyses.controls import Trial, aucs, edit_test
from interp_probe.analyses.pruning import Pruning, Suspect
from interp_probe.config import DiagnoseSettings
from interp_probe.data.dataset import Part
from interp_probe.latents import stability
from interp_probe.probes import search
from interp_probe.probes.linear import LogisticProbe, SparseProbe
from interp_probe.runs.records import Record
from interp_probe.shortcuts import mining
from interp_probe.shortcuts.changes import Changes, find_changes
from interp_probe.shortcuts.cues import Cue
from interp_probe.support import stats
from interp_probe.support.progress import track

DEFAULT_LANGUAGE = "French"
LEAST_SHIFTED_ROWS = 10  # of each class
RETRAINING_ROWS = 200  # the most, of each class
CARRIES_OVER = 0.5


def run(settings: DiagnoseSettings, folder: Path) -> Record:
    task, split, explainer, pruning = prune.prepare(settings, least_shifted=LEAST_SHIFTED_ROWS)
    extractor, client, own = (
        explainer.extractor,
        explainer.interpreters.main_client,
        pruning.own_translations,
    )
    ranked = pruning.ranked
    trial = Trial(pruning, split)
    latents: list[Record] = [
        {**pruning.explanations[i].to_record(), **pruning.judgements[i].to_record()}
        | aucs(trial.single(i))
        | {"by_language": {}, "in_sentence": {}, "stability": None}
        for i in ranked
    ]
    notes = task.notes + split.notes
    changes = find_changes(split.train, split.shifted) if split.shifted else Changes()

    across = bool(settings.phrase or settings.language or changes.new_words)
    phrase, translated, edited = None, None, None
    if across or languages.phrase_rows(own):
        phrase = (settings.phrase or "").strip() or _phrase(pruning)
    if phrase:
        found, source = languages.wordings(phrase, task.name, split.train.texts, own, client)
        if len(found) > 1:
            for row, values in zip(
                latents, languages.activations(extractor, ranked, found), strict=True
            ):
                row |= values
            translated = {"source": source, "wordings": {k: asdict(w) for k, w in found.items()}}
            cue = mining.locate(phrase, split.train.texts)
            edited = {"cue": str(cue), **edit_test(pruning, cue, ranked[0])}
        else:
            notes.append(f'{source} gave no usable translation of "{phrase}". Give --translations.')
    pairs = pruning.pairs
    if across and not settings.language:
        pairs = pairs or stability.make_pairs(split.train.texts, DEFAULT_LANGUAGE, own, client)
    if pairs:
        for row, score in zip(latents, stability.stability(extractor, pairs, ranked), strict=True):
            row["stability"] = score

    if split.shifted:
        with track("Looking for the cause of any fall"):
            finding = _apportion(pruning, trial, split.shifted, changes)
    else:
        finding = {"cause": None, "verdict": _without_shifted_rows(latents, pairs)}
    return {
        "task": task.to_record(),
        "split": split.sizes,
        "features": extractor.to_record(),
        "cut_texts": extractor.cut_record(split.texts),
        **finding,
        "phrase": phrase,
        "translations": translated,
        "edit_test": edited,
        "stability": pairs and pairs.to_record(),
        "latents": latents,
        "cues": [str(cue) for cue in pruning.cues],
        "notes": notes,
        **explainer.interpreters.to_record(latents),
    }


def _phrase(pruning: Pruning) -> str | None:
    """The best latent's trigger, among those that are words of the task's own texts."""
    rules = (pruning.explanations[i].rule for i in pruning.ranked)
    words = (p.value for rule in rules for p in rule.patterns if p.kind == "word")
    own = (w for w in words if any(map(Cue("phrase", w).found, pruning.train.texts)))
    return next((word for word in own if word[0].isalpha()), None)


def _apportion(pruning: Pruning, trial: Trial, shifted: Part, changes: Changes) -> Record:
    extractor, train, seed = pruning.extractor, pruning.train, pruning.settings.seed
    probe = SparseProbe(len(pruning.top), latents=pruning.top)
    reread = search.fit(
        probe, extractor.latents(train.texts, "max"), train.y, "strict", seed, train.groups
    )
    unpruned = trial.sparse(pruning.top)
    as_few = train.take(_like(train.y, shifted.y))
    without_cues, broken = _without_broken_cues(pruning, trial, shifted)
    ladder = causes.Ablations(
        start=stats.difference(unpruned["id"].y, unpruned["id"].placements),
        as_few=stats.difference(as_few.y, _retrained(pruning, as_few)),
        y=shifted.y,
        shifted=unpruned["ood"].placements,
        reread=reread.test(extractor.latents(shifted.texts, "max"), shifted.y).placements,
        pruned=trial.sparse(pruning.kept)["ood"].placements,
        without_cues=without_cues,
        dense=trial.dense()["ood"].placements,
        retrained=_retrained(pruning, shifted),
    )
    cause, verdict = causes.verdict(ladder, changes)
    return {
        "verdict": verdict,
        "cause": cause,
        "causes": causes.CAUSES,
        "fall": ladder.fall.to_record(),
        "shares": causes.apportion(ladder, changes),
        "ladder": ladder.to_record(),
        "changes": asdict(changes),
        "broken_cues": [str(cue) for cue in broken],
    }


def _like(y: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The first rows of `y`, with no more of each class than `other` has."""
    return np.sort(np.concatenate([np.flatnonzero(y == c)[: np.sum(other == c)] for c in (0, 1)]))


def cross_fit(rows: Part, seed: int, score: Callable[[Part, np.ndarray], np.ndarray]) -> np.ndarray:
    """Placements, where `score(others, held)` may use the labels of the other rows only."""
    placements = np.full(len(rows), 0.5)
    for others, held in search.strict_folds(rows.y, seed, rows.groups):
        placements[held] = stats.placements(rows.y[held], score(rows.take(others), held))
    return placements


def _retrained(pruning: Pruning, rows: Part) -> np.ndarray:
    """Whether the model holds the concept at all: a dense probe that learns from these rows."""
    extractor, settings = pruning.extractor, pruning.settings

    def score(others: Part, held: np.ndarray) -> np.ndarray:
        some = others.take(_like(others.y, np.repeat([0, 1], RETRAINING_ROWS)))
        fits = {
            pool: search.fit(
                LogisticProbe(),
                extractor.dense(some.texts, pool),
                some.y,
                "strict",
                settings.seed,
                some.groups,
            )
            for pool in dict.fromkeys([settings.pool, "mean"])
        }
        pool = max(fits, key=lambda pool: fits[pool].val_auc or 0)
        return fits[pool].probe.decision_function(extractor.dense(rows.take(held).texts, pool))

    return cross_fit(rows, settings.seed, score)


def _without_broken_cues(
    pruning: Pruning, trial: Trial, shifted: Part
) -> tuple[np.ndarray | None, list[Cue]]:
    """A probe blind to the cues that pruning let stand, but that other shifted rows break."""
    probes: dict[tuple[Cue, ...], np.ndarray] = {(): trial.sparse(pruning.kept)["ood"].scores}

    def score(others: Part, held: np.ndarray) -> np.ndarray:
        cues = tuple(s.mined.cue for s in pruning.suspects if _is_broken(s, others))
        if cues not in probes:
            probes[cues] = trial.cue_deleted([*pruning.cues, *cues])["ood"].scores
        return probes[cues][held]

    placements = cross_fit(shifted, pruning.settings.seed, score)
    broken = list(dict.fromkeys(cue for cues in probes for cue in cues))
    return (placements if broken else None), broken


def _is_broken(suspect: Suspect, rows: Part) -> bool:
    """Whether a kept cue stops telling the classes apart.

    One that is merely gone (translated, say) is not to blame, since it may be the task.
    """
    before, after = suspect.mined, mining.measure(suspect.mined.cue, rows.texts, rows.y)
    fails = (after.auc - 0.5) / (before.auc - 0.5 or 1) < 0.5
    return fails and not suspect.judgement.spurious and max(after.rates) > 0.1


def _without_shifted_rows(latents: list[Record], pairs: stability.Pairs | None) -> str:
    text = "There are no shifted rows, so there is no fall to explain: add --shifted FILE."
    scores = [row["stability"] for row in latents if row["stability"] is not None]
    if pairs and scores:
        steady = sum(score >= CARRIES_OVER for score in scores)
        text += f" Of {len(scores)} latents tested, {steady} carry over to {pairs.language}."
    elif not pairs:
        text += " To test the latents across languages, add --language or --phrase."
    return text
