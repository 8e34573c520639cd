"""`prune`: which latents a probe should use, and what that is worth beside the controls."""

import math
from dataclasses import replace
from pathlib import Path

from interp_probe.analyses import slices
from interp_probe.analyses.pruning.controls import HeldOut, edit_test, judged_concept, trigger_test
from interp_probe.analyses.pruning.evidence import Context, Suspect, prepare
from interp_probe.analyses.pruning.selection import Selection, select
from interp_probe.analyses.reading import Reading, Source
from interp_probe.analyses.trained import TrainedProbe
from interp_probe.config import PruneSettings
from interp_probe.data.example import as_lines
from interp_probe.policies import PrunePolicy
from interp_probe.probes.registry import PROBES
from interp_probe.results.pruning import (
    Added,
    CurvePoint,
    JudgedCue,
    PruneResult,
    RankedLatent,
)
from interp_probe.runs.spreadsheet import write_csv
from interp_probe.support.progress import track

MOST_EDIT_TESTS = 4  # of suspect latents' triggers
FULL_CURVE = 16  # past this, the curve goes in steps


def run(settings: PruneSettings, folder: Path) -> PruneResult:
    task, split, context = prepare(settings, PrunePolicy())
    selection, held_out = select(context), HeldOut(context, split)
    extractor, interpreters = context.explainer.extractor, context.explainer.interpreters
    cues = [_cue(context, selection, suspect) for suspect in selection.suspects]
    latents, fitted = _latents(context, selection, held_out), selection.recommended
    recommended = held_out.sparse(fitted)
    if not settings.dry_run:
        reading = Reading("latents", (Source(extractor, settings.pool),))
        TrainedProbe.of(fitted.probe, PROBES["sae"], reading, settings, task).save(folder)
        if context.rewrites:
            _save_rewrites(context, folder / "rewrites.csv")
    made = selection.repair
    return PruneResult(
        task=task.info,
        split=split.sizes,
        features=extractor.info,
        cut_texts=extractor.cut_texts(split.examples),
        ranker=context.ranker.name,
        latents=latents,
        cues=[cue for cue in cues if cue.spurious],
        kept_cues=[cue for cue in cues if not cue.spurious],
        concepts=[judged_concept(context, selection, own) for own in selection.concepts],
        effective_rows=round(made.effective_share * len(made.rows)) if made.balanced else None,
        augmented=[own.info for own in context.rewrites],
        cue_free_auc=held_out.cue_free(selection).metric if any(c.spurious for c in cues) else None,
        controls=held_out.controls(selection),
        curve=_curve(selection, held_out),
        kept=selection.kept,
        added=[Added(id=row.id, description=row.description) for row in latents if row.added],
        stability=selection.pairs.info if selection.pairs else None,
        confusion=slices.confusion(recommended),
        slices=slices.held_out(task, split, recommended),
        notes=task.notes + split.notes,
        interpreter=interpreters.main.name,
        llm=interpreters.ledger.usage,
        policy=context.policy.thresholds(),
        error=interpreters.failure(latents),
    )


def _cue(context: Context, selection: Selection, suspect: Suspect) -> JudgedCue:
    found, judgement = suspect.rates, suspect.judgement
    return JudgedCue(
        **vars(found.cue.info),
        **vars(judgement.info),
        rates=found.rates,
        contrast=context.class_name(found.contrast),
        effects=edit_test(context, selection, found.cue, found.contrast)
        if judgement.spurious
        else {},
    )


def _save_rewrites(context: Context, path: Path) -> None:
    rows = [
        [row, own.info.kind, f"model-written by {own.info.written_by}", label, as_lines(text)]
        for own in context.rewrites
        for row, label, text in zip(own.rows.rows, own.rows.labels, own.rows.examples, strict=True)
    ]
    write_csv(path, ["original_row", "kind", "source", "label", "text"], rows)


def _latents(context: Context, selection: Selection, held_out: HeldOut) -> list[RankedLatent]:
    spurious = [i for i in selection.top if selection.judgements[i].spurious]
    triggers = [(i, t) for i in spurious if (t := selection.explanations[i].rule.trigger)]
    tests = {i: trigger_test(context, selection, t, i) for i, t in triggers[:MOST_EDIT_TESTS]}
    added = [i for i in selection.kept if i not in selection.top]
    weights = selection.repaired.weights(selection.kept)
    return [
        RankedLatent(
            **vars(replace(held_out.judged(selection, latent), edit_test=tests.get(latent))),
            rank=rank,
            added=latent in added,
            dropped=selection.dropped.get(latent),
            shifted_firing=selection.shifted_firing.get(latent),
            weight=weights[latent][0] if latent in weights else None,
            against=math.prod(weights.get(latent, [0])) < 0,
        )
        for rank, latent in enumerate(selection.ranked + added, 1)
    ]


def _curve(selection: Selection, held_out: HeldOut) -> list[CurvePoint]:
    most, curve = len(selection.top), []
    with track("Refitting on the best latents"):
        for k in [k for k in range(1, most) if k <= FULL_CURVE or k % (most // 8) == 0] + [most]:
            scores = held_out.sparse(selection.refits.fit(selection.ranked[:k]))
            shifted = scores["shifted"].metric if "shifted" in scores else None
            curve.append(CurvePoint(k=k, id_auc=scores["test"].metric, ood_auc=shifted))
    return curve
