"""`survey`: the best single latent of each task, described and judged."""

from pathlib import Path
from typing import Any

import numpy as np

from interp_probe.config import SurveySettings
from interp_probe.data import benchmark
from interp_probe.data.dataset import Split
from interp_probe.data.splits import split
from interp_probe.latents.explainer import Explainer, Explanation
from interp_probe.latents.interpreter import Judgement
from interp_probe.latents.interpreters import Interpreters
from interp_probe.model.extractor import Extractor, open_extractor
from interp_probe.probes import search
from interp_probe.probes.linear import column, columns, rank_latents
from interp_probe.runs.records import Record
from interp_probe.support import stats
from interp_probe.support.progress import track


def run(settings: SurveySettings, folder: Path) -> Record:
    tasks = [benchmark.load(name) for name in benchmark.find_all(settings.tasks)]
    interpreters = Interpreters(settings, settings.device)
    extractor = open_extractor(settings)
    explainer = Explainer(extractor, interpreters, settings, settings.seed)
    winners, evidence, read = [], [], []
    with track("Finding each task's best latent", len(tasks)) as advance:
        for task in tasks:
            rows = split(task, settings.protocol, settings.seed)
            texts, own = explainer.texts(rows.train.texts, task.name)
            extractor.prepare_traces(texts)
            winners.append(_best_latent(extractor, rows, settings))
            evidence += explainer.evidence([winners[-1]["id"]], texts, own)
            read += rows.train.texts + rows.test.texts
            advance(1)
    explanations = explainer.read(evidence)
    cases = [
        ([explanation.signal(winner["train_auc"])], task.description, None)
        for task, winner, explanation in zip(tasks, winners, explanations, strict=True)
    ]
    table = []
    for task, winner, explanation, (judgement,) in zip(
        tasks, winners, explanations, interpreters.main.judge(cases), strict=True
    ):
        verdict = {"verdict": _verdict(explanation, judgement), "reason": judgement.reason}
        table.append({"task": task.name, **explanation.to_record(), **winner, **verdict})
    return {
        "features": extractor.to_record(),
        "cut_texts": extractor.cut_record(read),
        "latents": table,
        "mean_test_auc": float(np.mean([row["test_auc"] for row in table])),
        **interpreters.to_record(table),
    }


def _best_latent(extractor: Extractor, rows: Split, settings: SurveySettings) -> Record:
    X, y = extractor.latents(rows.train.texts, settings.pool), rows.train.y
    folds = search.make_folds(y, settings.protocol, settings.seed, rows.train.groups)
    choose = papers_choice if settings.protocol == "paper" else nested_choice
    latent, val_auc = choose(X, y, settings.k, folds)
    train_auc = stats.auc(y, column(X, latent))
    test = column(extractor.latents(rows.test.texts, settings.pool), latent)
    return {
        "id": latent,
        "train_auc": train_auc,
        "val_auc": val_auc,
        "test_auc": stats.auc(rows.test.y, test if train_auc >= 0.5 else -test),
    }


def nested_choice(X: Any, y: np.ndarray, k: int, folds: list[search.Fold]) -> tuple[int, float]:
    """The best of the top k, and the AUC that choosing so earns on rows that had no say."""

    def best(X: Any, y: np.ndarray) -> int:
        top = rank_latents(X, y)[:k]
        return int(top[np.argmax([abs(stats.auc(y, own) - 0.5) for own in columns(X, top).T])])

    aucs = [_held_out(column(X, best(X[fold[0]], y[fold[0]])), y, fold) for fold in folds]
    return best(X, y), float(np.mean(aucs))


def papers_choice(X: Any, y: np.ndarray, k: int, folds: list[search.Fold]) -> tuple[int, float]:
    """The best validation AUC among the top k, which were ranked on those rows too."""
    top = rank_latents(X, y)[:k]
    aucs = [np.mean([_held_out(own, y, fold) for fold in folds]) for own in columns(X, top).T]
    return int(top[np.argmax(aucs)]), float(max(aucs))


def _held_out(values: np.ndarray, y: np.ndarray, fold: search.Fold) -> float:
    """A one-latent probe only picks a sign, so it needs no fit."""
    rows, held = fold
    return stats.auc(y[held], np.sign(stats.auc(y[rows], values[rows]) - 0.5) * values[held])


def _verdict(explanation: Explanation, judgement: Judgement) -> str:
    return "predictive but misdescribed" if explanation.unreliable else judgement.verdict
