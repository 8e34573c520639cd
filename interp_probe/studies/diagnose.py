"""`diagnose`: why a probe fails under shift, and how its latents fare in other languages."""

from dataclasses import asdict
from pathlib import Path

from interp_probe import evaluate
from interp_probe.config import DiagnoseSettings
from interp_probe.data.splits import distinct
from interp_probe.data.task import Part
from interp_probe.errors import InputError
from interp_probe.interpret import mining, stability
from interp_probe.interpret.changes import find_changes
from interp_probe.interpret.cues import Cue
from interp_probe.probes.linear import LogisticProbe, SparseProbe
from interp_probe.progress import track
from interp_probe.records import Record
from interp_probe.studies import apportion, languages, prune
from interp_probe.studies.pruning import Pruning
from interp_probe.studies.trial import Trial, aucs, edit_test

DEFAULT_LANGUAGE = "French"
LEAST_SHIFTED_ROWS = 10  # of each class
CARRIES_OVER = 0.5


def run(settings: DiagnoseSettings, folder: Path) -> Record:
    task, split, reader, pruning = prune.prepare(settings)
    bench, client, own = reader.bench, reader.voices.main_client, pruning.own_translations
    ranked = pruning.ranked
    trial = Trial(pruning, split)
    latents: list[Record] = [
        {
            **pruning.readings[i].to_record(),
            **vars(pruning.judgements[i]),
            **aucs(trial.single(i)),
        }
        | {"by_language": {}, "in_sentence": {}, "stability": None}
        for i in ranked
    ]

    words = (p.value for i in ranked for p in pruning.readings[i].rule.patterns if p.kind == "word")
    phrase = (settings.phrase or "").strip() or next(words, None)
    translated, edited = None, None
    if phrase:
        found, source = languages.wordings(phrase, task.name, pruning.texts, own, client)
        for row, values in zip(latents, languages.activations(bench, ranked, found), strict=True):
            row |= values
        translated = {"source": source, "wordings": {name: asdict(w) for name, w in found.items()}}
        cue = mining.locate(phrase, split.train.texts)
        edited = {"cue": str(cue), **edit_test(pruning, cue, ranked[0])}
    pairs = pruning.pairs or stability.make_pairs(split.train.texts, DEFAULT_LANGUAGE, own, client)
    if pairs:
        for row, score in zip(latents, stability.stability(bench, pairs, ranked), strict=True):
            row["stability"] = score

    if split.shifted:
        with track("Apportioning the fall"):
            finding = _apportion(pruning, trial, split.shifted, bool(task.description))
    else:
        finding = {"cause": None, "verdict": _without_shifted_rows(latents, pairs)}
    return {
        "task": task.to_record(),
        "split": split.sizes,
        "features": bench.to_record(),
        **finding,
        "phrase": phrase,
        "translations": translated,
        "edit_test": edited,
        "stability": pairs and pairs.to_record(),
        "latents": latents,
        "cues": [str(cue) for cue in pruning.cues],
        "notes": task.notes + split.notes,
        **reader.voices.to_record(latents),
    }


def _apportion(pruning: Pruning, trial: Trial, shifted: Part, described: bool) -> Record:
    bench, train, settings = pruning.bench, pruning.train, pruning.settings
    rows, _ = distinct(shifted)
    if min(rows.y.sum(), len(rows) - rows.y.sum()) < LEAST_SHIFTED_ROWS:
        raise InputError(
            f"A diagnosis trains a probe on the shifted rows, so it needs {LEAST_SHIFTED_ROWS} "
            "different texts of each class there. Give --shifted more rows."
        )
    probe = SparseProbe(len(pruning.top), latents=pruning.top)
    reread = evaluate.fit(
        probe, bench.latents(train.texts, "max"), train.y, "strict", settings.seed
    )
    # The question is whether the model holds the concept at all, so the kinder pooling counts.
    retrained = [
        evaluate.fit(
            LogisticProbe(), bench.dense(rows.texts, pool), rows.y, "strict", settings.seed
        ).val_auc
        for pool in dict.fromkeys([settings.pool, "mean"])
    ]
    broken = _broken_cues(pruning, shifted, described)
    kept = pruning.drop_and_refill([*pruning.cues, *broken])[0] if broken else pruning.kept
    unpruned = trial.sparse(pruning.top)
    ladder = apportion.Ladder(
        start=unpruned["id"].auc,
        shifted=unpruned["ood"].auc,
        reread=reread.test(bench.latents(shifted.texts, "max"), shifted.y).auc,
        pruned=trial.sparse(kept)["ood"].auc,
        retrained=max(auc or 0.5 for auc in retrained),
        dense=trial.dense()["ood"].auc,
    )
    changes = find_changes(train, shifted)
    cause, verdict = apportion.verdict(ladder, changes)
    return {
        "verdict": verdict,
        "cause": cause,
        "causes": apportion.CAUSES,
        "shares": apportion.apportion(ladder, changes),
        "ladder": asdict(ladder),
        "changes": asdict(changes),
        "broken_cues": [str(cue) for cue in broken],
    }


def _broken_cues(pruning: Pruning, shifted: Part, described: bool) -> list[Cue]:
    """Cues that pruning let stand, but that stop telling the classes apart under shift.

    One that is judged to be the task, and is merely gone (translated, say), is not to blame.
    """
    broken = []
    for suspect in pruning.suspects:
        before, after = suspect.mined, mining.measure(suspect.mined.cue, shifted.texts, shifted.y)
        fails = (after.auc - 0.5) / (before.auc - 0.5 or 1) < 0.5
        if fails and not suspect.judgement.spurious and (max(after.rates) > 0.1 or not described):
            broken.append(before.cue)
    return broken


def _without_shifted_rows(latents: list[Record], pairs: stability.Pairs | None) -> str:
    text = "There are no shifted rows, so no fall can be apportioned: add --shifted FILE."
    scores = [row["stability"] for row in latents if row["stability"] is not None]
    if pairs and scores:
        steady = sum(score >= CARRIES_OVER for score in scores)
        text += f" Of {len(scores)} latents tested, {steady} carry over to {pairs.language}."
    return text
