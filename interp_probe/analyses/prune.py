"""`prune`: which latents a probe should use, and what that is worth beside the controls."""

from pathlib import Path

from interp_probe.analyses import predict
from interp_probe.analyses.controls import Trial, aucs, edit_test
from interp_probe.analyses.explain import by_class
from interp_probe.analyses.inputs import open_task
from interp_probe.analyses.pruning import Brief, Pruning, Suspect
from interp_probe.config import PruneSettings
from interp_probe.data.dataset import Split, Task
from interp_probe.data.splits import need_both_classes, pruning_split
from interp_probe.latents.explainer import Explainer
from interp_probe.latents.interpreters import Interpreters
from interp_probe.model.extractor import open_extractor
from interp_probe.probes.linear import column
from interp_probe.runs.records import Record
from interp_probe.shortcuts import mining
from interp_probe.support.progress import track

MOST_EDIT_TESTS = 4  # of suspect latents' triggers
FULL_CURVE = 16  # past this, the curve goes in steps


def prepare(
    settings: PruneSettings, least_shifted: int = 1
) -> tuple[Task, Split, Explainer, Pruning]:
    task = open_task(settings)
    split = pruning_split(task, settings.protocol, settings.seed)
    if split.shifted:
        need_both_classes(task, split.shifted, least_shifted, "--shifted, without its copies,")
    interpreters = Interpreters(settings, settings.device)
    explainer = Explainer(open_extractor(settings), interpreters, settings, settings.seed)
    brief = Brief(
        task.name, task.description, task.shift, split.shifted.texts if split.shifted else []
    )
    return task, split, explainer, Pruning(settings, explainer, split.train, brief)


def run(settings: PruneSettings, folder: Path) -> Record:
    task, split, explainer, pruning = prepare(settings)
    trial = Trial(pruning, split)
    cues = [
        _cue(suspect) | edit_test(pruning, suspect.mined.cue)
        for suspect in pruning.suspects
        if suspect.judgement.spurious
    ]
    allowed = [_cue(suspect) for suspect in pruning.suspects if not suspect.judgement.spurious]
    latents, controls, curve = _latents(pruning, trial), trial.controls(), _curve(pruning, trial)
    if not settings.dry_run:
        predict.save(
            folder, pruning.fit(pruning.kept).probe, explainer.extractor, "latents", settings, task
        )
    return {
        "task": task.to_record(),
        "split": split.sizes,
        "features": explainer.extractor.to_record(),
        "cut_texts": explainer.extractor.cut_record(split.texts),
        "ranker": pruning.ranker.name,
        "latents": latents,
        "cues": cues,
        "kept_cues": allowed,
        "cue_free_auc": trial.cue_free().auc if cues else None,
        "curve": curve,
        "kept": pruning.kept,
        "added": [
            {key: row[key] for key in ("id", "description")} for row in latents if row["added"]
        ],
        "controls": controls,
        "stability": pruning.pairs and pruning.pairs.to_record(),
        "notes": task.notes + split.notes,
        **explainer.interpreters.to_record(latents),
    }


def _cue(suspect: Suspect) -> Record:
    return (
        suspect.mined.cue.to_record()
        | {"rates": suspect.mined.rates}
        | suspect.judgement.to_record()
    )


def _latents(pruning: Pruning, trial: Trial) -> list[Record]:
    suspects = [
        i
        for i in pruning.top
        if pruning.judgements[i].spurious and pruning.explanations[i].rule.trigger
    ]
    table = []
    added = [i for i in pruning.kept if i not in pruning.top]
    for rank, latent in enumerate(pruning.ranked + added, 1):
        explanation = pruning.explanations[latent]
        row = {"rank": rank, **explanation.to_record(), **pruning.judgements[latent].to_record()}
        row |= aucs(trial.single(latent)) | by_class(column(pruning.X, latent), pruning.train.y)
        row |= {
            "added": latent in added,
            "dropped": pruning.dropped.get(latent),
            "stability": pruning.stability.get(latent),
            "shifted_firing": pruning.shifted_firing.get(latent),
        }
        if latent in suspects[:MOST_EDIT_TESTS]:
            cue = mining.locate(explanation.rule.trigger or "", pruning.train.texts)
            row["edit_test"] = {"cue": str(cue), **edit_test(pruning, cue, latent)}
        table.append(row)
    return table


def _curve(pruning: Pruning, trial: Trial) -> list[Record]:
    most = len(pruning.top)
    sizes = [k for k in range(1, most) if k <= FULL_CURVE or k % (most // 8) == 0] + [most]
    with track("Refitting on the best latents"):
        return [{"k": k, **aucs(trial.sparse(pruning.ranked[:k]))} for k in sizes]
