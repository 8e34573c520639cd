"""`survey`: the best single latent of each task, described and judged."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from interp_probe.analyses.inputs import open_explainer
from interp_probe.config import SurveySettings
from interp_probe.data import benchmark
from interp_probe.data.dataset import Labels
from interp_probe.data.folds import Fold, make_folds
from interp_probe.data.splits import split
from interp_probe.latents.interpreter import Case
from interp_probe.policies import DescriptionPolicy
from interp_probe.probes.ranking import column, columns, rank_latents
from interp_probe.results.latents import BestLatent, SurveyResult
from interp_probe.support import stats
from interp_probe.support.progress import track


def run(settings: SurveySettings, folder: Path) -> SurveyResult:
    tasks = [benchmark.load(name) for name in benchmark.find_all(settings.tasks)]
    explainer = open_explainer(settings, DescriptionPolicy())
    extractor, interpreters = explainer.extractor, explainer.interpreters
    choose = papers_choice if settings.protocol == "paper" else nested_choice
    aucs, evidence, read = [], [], []
    with track("Finding each task's best latent", len(tasks)) as advance:
        for task in tasks:
            rows = split(task, settings.protocol, settings.seed)
            train, test = rows.train, rows.test
            texts, own = explainer.texts(train.examples, task.name)
            X = extractor.traced_latents(train.examples, settings.pool, texts)
            folds = make_folds(train, settings.protocol, settings.seed)
            latent, val_auc = choose(X, train, settings.k, folds)
            train_auc = stats.auc(train.y, column(X, latent))
            values = column(extractor.latents(test.examples, settings.pool), latent)
            aucs.append(
                (train_auc, val_auc, stats.auc(test.y, values if train_auc >= 0.5 else -values))
            )
            evidence += explainer.evidence([latent], texts, own)
            read += train.examples + test.examples
            advance(1)
    found = list(zip(tasks, aucs, explainer.explain(evidence), strict=True))
    cases = [Case([own.signal(auc[0])], task.description) for task, auc, own in found]
    table = [
        BestLatent(
            **vars(replace(own.card, train_auc=train_auc)),
            task=task.name,
            val_auc=val_auc,
            test_auc=test_auc,
            verdict="predictive but misdescribed" if own.unreliable else judgement.verdict,
            reason=judgement.reason,
        )
        for (task, (train_auc, val_auc, test_auc), own), (judgement,) in zip(
            found, interpreters.main.judge(cases), strict=True
        )
    ]
    return SurveyResult(
        features=extractor.info,
        cut_texts=extractor.cut_texts(read),
        latents=table,
        mean_test_auc=float(np.mean([row.test_auc for row in table])),
        interpreter=interpreters.main.name,
        llm=interpreters.ledger.usage,
        policy=explainer.policy.thresholds(),
        error=interpreters.failure(table),
    )


def nested_choice(X: Any, labels: Labels, k: int, folds: list[Fold]) -> tuple[int, float]:
    """The best of the top k, and the AUC that choosing so earns on rows that had no say."""

    def best(X: Any, own: Labels) -> int:
        top = rank_latents(X, own)[:k]
        return int(top[np.argmax([abs(stats.auc(own.y, v) - 0.5) for v in columns(X, top).T])])

    chosen = [column(X, best(X[rows], labels.take(rows))) for rows, _ in folds]
    aucs = [_held_out(own, labels.y, fold) for own, fold in zip(chosen, folds, strict=True)]
    return best(X, labels), float(np.mean(aucs))


def papers_choice(X: Any, labels: Labels, k: int, folds: list[Fold]) -> tuple[int, float]:
    """The best validation AUC among the top k, which were ranked on those rows too."""
    top = rank_latents(X, labels)[:k]
    aucs = [np.mean([_held_out(v, labels.y, fold) for fold in folds]) for v in columns(X, top).T]
    return int(top[np.argmax(aucs)]), float(max(aucs))


def _held_out(values: np.ndarray, y: np.ndarray, fold: Fold) -> float:
    """A one-latent probe only picks a sign, so it needs no fit."""
    rows, held = fold
    return stats.auc(y[held], np.sign(stats.auc(y[rows], values[rows]) - 0.5) * values[held])
