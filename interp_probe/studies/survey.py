"""`survey`: the best single latent of each task, described and judged."""

from pathlib import Path

import numpy as np

from interp_probe import evaluate, stats
from interp_probe.config import SurveySettings
from interp_probe.data import benchmark
from interp_probe.data.splits import split
from interp_probe.data.task import Split
from interp_probe.interpret.interpreter import Judgement
from interp_probe.interpret.reader import Reader, Reading
from interp_probe.interpret.voices import Voices
from interp_probe.probes.linear import column, columns, rank_latents
from interp_probe.progress import track
from interp_probe.records import Record
from interp_probe.workbench import Workbench, open_bench


def run(settings: SurveySettings, folder: Path) -> Record:
    tasks = [benchmark.load(name) for name in benchmark.find_all(settings.tasks)]
    voices = Voices(settings, settings.device)
    bench = open_bench(settings)
    reader = Reader(bench, voices, settings, settings.seed)
    winners, evidence = [], []
    with track("Finding each task's best latent", len(tasks)) as advance:
        for task in tasks:
            rows = split(task, settings.protocol, settings.seed)
            texts, own = reader.texts(rows.train.texts, task.name)
            bench.prepare_traces(texts)
            winners.append(_best_latent(bench, rows, settings))
            evidence += reader.evidence([winners[-1]["id"]], texts, own)
            advance(1)
    readings = reader.read(evidence)
    cases = [
        ([reading.signal(winner["train_auc"])], task.description, None)
        for task, winner, reading in zip(tasks, winners, readings, strict=True)
    ]
    table = []
    for task, winner, reading, (judgement,) in zip(
        tasks, winners, readings, voices.main.judge(cases), strict=True
    ):
        verdict = {"verdict": _verdict(reading, judgement), "reason": judgement.reason}
        table.append({"task": task.name, **reading.to_record(), **winner, **verdict})
    return {
        "features": bench.to_record(),
        "latents": table,
        "mean_test_auc": float(np.mean([row["test_auc"] for row in table])),
        **voices.to_record(table),
    }


def _best_latent(bench: Workbench, rows: Split, settings: SurveySettings) -> Record:
    """A one-latent probe only picks a sign, so its AUC on each fold needs no fit."""
    X, y = bench.latents(rows.train.texts, settings.pool), rows.train.y
    top = rank_latents(X, y)[: settings.k]
    folds = evaluate.make_folds(y, settings.protocol, settings.seed)

    def held_out_auc(values: np.ndarray) -> float:
        signs = [np.sign(stats.auc(y[fit], values[fit]) - 0.5) for fit, _ in folds]
        aucs = [
            stats.auc(y[held], s * values[held]) for s, (_, held) in zip(signs, folds, strict=True)
        ]
        return float(np.mean(aucs))

    candidates = columns(X, top).T
    validation = [held_out_auc(values) for values in candidates]
    best = int(np.argmax(validation))
    train_auc = stats.auc(y, candidates[best])
    test = column(bench.latents(rows.test.texts, settings.pool), top[best])
    return {
        "id": int(top[best]),
        "train_auc": train_auc,
        "val_auc": validation[best],
        "test_auc": stats.auc(rows.test.y, test if train_auc >= 0.5 else -test),
    }


def _verdict(reading: Reading, judgement: Judgement) -> str:
    if reading.unreliable:
        return "predictive but misdescribed"
    return "spurious" if judgement.spurious else "fitting"
