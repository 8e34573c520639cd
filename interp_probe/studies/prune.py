"""`prune`: which latents a probe should use, and what that is worth beside the controls."""

import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from interp_probe import evaluate, stats
from interp_probe.config import PruneSettings
from interp_probe.data.files import load_task
from interp_probe.data.splits import pruning_split
from interp_probe.data.task import Part, Split, Task
from interp_probe.evaluate import Fitted, Tested
from interp_probe.interpret import edits, mining, rules
from interp_probe.interpret.cues import Cue, without
from interp_probe.interpret.reader import Reader, Voices
from interp_probe.probes.linear import LogisticProbe, SparseProbe
from interp_probe.progress import track
from interp_probe.records import Record
from interp_probe.studies import predict
from interp_probe.studies.explain import by_class
from interp_probe.studies.pruning import Brief, Pruning
from interp_probe.workbench import open_bench

EDIT_ROWS = 48
MOST_EDIT_TESTS = 4  # of suspect latents' triggers
RANDOM_DRAWS = 5
FULL_CURVE = 16  # past this, the curve goes in steps

Scores = dict[str, Tested]  # on "id" (the test rows) and, if there are any, "ood"


def prepare(settings: PruneSettings) -> tuple[Task, Split, Reader, Pruning]:
    task = load_task(settings)
    split = pruning_split(task, settings.protocol, settings.seed)
    voices = Voices(settings, settings.device)
    reader = Reader(open_bench(settings), voices, settings, settings.seed)
    brief = Brief(
        task.name, task.description, task.shift, split.shifted.texts if split.shifted else []
    )
    with threadpool_limits(1, "blas"):
        return task, split, reader, Pruning(settings, reader, split.train, brief)


def run(settings: PruneSettings, folder: Path) -> Record:
    task, split, reader, pruning = prepare(settings)
    judge = Judge(pruning, split)
    with threadpool_limits(1, "blas"):
        cues = [
            suspect.mined.cue.to_record()
            | {
                "rates": suspect.mined.rates,
                **vars(suspect.judgement),
                **edit_test(pruning, suspect.mined.cue),
            }
            for suspect in pruning.suspects
            if suspect.judgement.spurious
        ]
        latents = _latents(pruning, judge)
        controls = judge.controls()
        sizes = [
            k
            for k in range(1, len(pruning.top) + 1)
            if k <= FULL_CURVE or k % (len(pruning.top) // 8) == 0
        ]
        curve = []
        with track("Refitting on the best latents", len(sizes)) as advance:
            for k in dict.fromkeys([*sizes, len(pruning.top)]):
                curve.append({"k": k, **aucs(judge.sparse(pruning.ranked[:k]))})
                advance(1)
    if not settings.dry_run:
        predict.save(
            folder, pruning.fit(pruning.kept).probe, reader.bench, "latents", settings, task
        )
    new = [i for i in pruning.kept if i not in pruning.top]
    added = reader.evidence(new, pruning.texts, pruning.own) if new else []
    return {
        "task": task.to_record(),
        "split": split.sizes,
        "features": reader.bench.to_record(),
        "ranker": pruning.ranker.name,
        "latents": latents,
        "cues": cues,
        "allowed_cues": [str(s.mined.cue) for s in pruning.suspects if not s.judgement.spurious],
        "curve": curve,
        "kept": pruning.kept,
        "added": [{"id": e.latent, "description": str(rules.learn(e))} for e in added],
        "controls": controls,
        "stability": pruning.pairs and pruning.pairs.to_record(),
        "notes": task.notes + split.notes,
        **reader.voices.to_record(latents),
    }


class Judge:
    """Scores probes on the test and shifted rows, once every choice has been made."""

    def __init__(self, pruning: Pruning, split: Split):
        self.pruning = pruning
        self.parts: dict[str, Part] = {"id": split.test}
        if split.shifted:
            self.parts["ood"] = split.shifted
        self.X = {name: pruning.latents(part.texts) for name, part in self.parts.items()}
        self._options = (pruning.settings.protocol, pruning.settings.seed)

    def sparse(self, latents: Sequence[int]) -> Scores:
        fitted = self.pruning.fit(latents)
        return {name: fitted.test(self.X[name], part.y) for name, part in self.parts.items()}

    def single(self, latent: int) -> Scores:
        """The latent itself as the score, with the sign that the training rows give it."""
        sign = 1 if stats.auc(self.pruning.train.y, self.pruning.column(latent)) >= 0.5 else -1
        columns = {name: X[:, [latent]].toarray()[:, 0] for name, X in self.X.items()}
        return {name: Tested(part.y, sign * columns[name]) for name, part in self.parts.items()}

    def dense(self) -> Scores:
        bench, train, pool = self.pruning.bench, self.pruning.train, self.pruning.settings.pool
        fitted = evaluate.fit(
            LogisticProbe(), bench.dense(train.texts, pool), train.y, *self._options
        )
        return {
            name: fitted.test(bench.dense(p.texts, pool), p.y) for name, p in self.parts.items()
        }

    def cue_deleted(self) -> Scores:
        """No pruning, but the cues are cut out of every text, in training and in use."""
        pruning = self.pruning

        def latents(part: Part) -> Any:
            return pruning.latents([without(text, pruning.cues) for text in part.texts])

        probe = SparseProbe(len(pruning.top), normalise=False)
        fitted = evaluate.fit(probe, latents(pruning.train), pruning.train.y, *self._options)
        return {name: fitted.test(latents(part), part.y) for name, part in self.parts.items()}

    def at_random(self) -> list[Scores]:
        """As many latents dropped, and as many added from further down, but chosen by lot."""
        pruning, rng = self.pruning, random.Random(self.pruning.settings.seed)
        staying = len(set(pruning.kept) & set(pruning.top))
        added = pruning.ranking[len(pruning.top) :][: len(pruning.kept) - staying]
        return [self.sparse(rng.sample(pruning.top, staying) + added) for _ in range(RANDOM_DRAWS)]

    def controls(self) -> list[Record]:
        """Each probe's AUCs, and by how much the recommended one leads it."""
        with track("Fitting the controls"):
            pruned = self.sparse(self.pruning.kept)
            rivals = {
                "recommended": [pruned],
                "unpruned": [self.sparse(self.pruning.top)],
                "random": self.at_random(),
                "dense": [self.dense()],
            }
            if self.pruning.cues:
                rivals["cue_deleted"] = [self.cue_deleted()]
        table = []
        for name, draws in rivals.items():
            row: Record = {"name": name, "id_auc": None, "ood_auc": None}
            for part, ours in pruned.items():
                theirs = np.mean([stats.placements(ours.y, d[part].scores) for d in draws], axis=0)
                lead = stats.difference(ours.y, stats.placements(ours.y, ours.scores) - theirs)
                row |= {
                    f"{part}_auc": float(theirs[ours.y == 1].mean()),
                    f"{part}_lead": lead.to_record(),
                }
            table.append(row)
        return table


def aucs(scores: Scores) -> Record:
    return {f"{name}_auc": scores[name].auc if name in scores else None for name in ("id", "ood")}


def _latents(pruning: Pruning, judge: Judge) -> list[Record]:
    suspects = [
        i
        for i in pruning.top
        if pruning.judgements[i].spurious and pruning.readings[i].rule.trigger
    ]
    table = []
    for rank, latent in enumerate(pruning.ranked, 1):
        reading = pruning.readings[latent]
        row = {"rank": rank, **reading.to_record(), **vars(pruning.judgements[latent])}
        row |= aucs(judge.single(latent)) | by_class(pruning.column(latent), pruning.train.y)
        row |= {
            "dropped": pruning.dropped.get(latent),
            "stability": pruning.stability.get(latent),
            "shifted_firing": pruning.shifted_firing.get(latent),
        }
        if latent in suspects[:MOST_EDIT_TESTS]:
            cue = mining.locate(reading.rule.trigger or "", pruning.train.texts)
            row["edit_test"] = {"cue": str(cue), **edit_test(pruning, cue, latent)}
        table.append(row)
    return table


def edit_test(pruning: Pruning, cue: Cue, latent: int | None = None) -> Record:
    """What the cue does to the probe's probability, before and after pruning, and to a latent."""
    edited = edits.make(cue, pruning.train.texts, EDIT_ROWS, pruning.settings.seed)

    def probability(fitted: Fitted) -> edits.Read:
        return lambda texts: fitted.probe.predict_proba(pruning.latents(texts))[:, 1]

    effects = {
        "unpruned": edited.effect(probability(pruning.fit(pruning.top))),
        "recommended": edited.effect(probability(pruning.fit(pruning.kept))),
    }
    if latent is not None:
        effects["latent"] = edited.effect(
            lambda texts: pruning.latents(texts)[:, [latent]].toarray()
        )
    return {"effects": effects}
