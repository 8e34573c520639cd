"""Times what is written by hand here beside the libraries that could replace it, on one thread.

    pip install skglm celer
    python experiments/solvers.py

For L1 logistic regression, quality is the worst ratio of a solver's objective to the best one, over
the ten values of C.
"""

import time
import warnings
from collections import defaultdict

import celer
import numpy as np
import skglm
import torch
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedGroupKFold
from threadpoolctl import threadpool_limits

from interp_probe.data import benchmark, splits
from interp_probe.data.folds import strict_folds
from interp_probe.model.extractor import Extractor
from interp_probe.probes.lasso import lasso_path
from interp_probe.probes.linear import C_GRID
from interp_probe.probes.ranking import columns, rank_latents
from interp_probe.probes.sequence import AttentionProbe
from interp_probe.support.progress import hidden

TASKS = [5, 121, 149]
CS = sorted(C_GRID)
STEPS = 100


def timed(function, *arguments):
    start = time.process_time()
    result = function(*arguments)
    return time.process_time() - start, result


def path(model, setting):
    def solve(X, y):
        own = clone(model)
        fits = (own.set_params(**setting(C, len(y))).fit(X, y) for C in CS)
        return [(fit.coef_[0].copy(), np.ravel(fit.intercept_)[0]) for fit in fits]

    return solve


def by_c(C, rows):
    return {"C": C}


# It penalises the intercept, but less at a larger scaling.
LIBLINEAR = LogisticRegression(l1_ratio=1, solver="liblinear", intercept_scaling=100)

L1 = {
    "Ours": lambda X, y: lasso_path(X, y, np.ones(len(y)), CS),
    "liblinear": path(LIBLINEAR, lambda C, rows: {"alpha": 1 / C}),
    "skglm": path(
        skglm.SparseLogisticRegression(warm_start=True), lambda C, n: {"alpha": 1 / C / n}
    ),
    "celer": path(celer.LogisticRegression(), by_c),
}


def l1(extractor, trains):
    for k in (16, 128):
        table = defaultdict(list)
        for train in [trains[0], *trains]:  # the first round compiles skglm, and is left out
            latents = extractor.latents(train.examples)
            X, signs = (
                columns(latents, rank_latents(latents, train, True)[:k]).astype(float),
                2 * train.y - 1,
            )
            found = {name: timed(solve, X, train.y) for name, solve in L1.items()}
            objectives = {
                name: np.array(
                    [
                        C * np.logaddexp(0, -signs * (X @ w + b)).sum() + np.abs(w).sum()
                        for C, (w, b) in zip(CS, own, strict=True)
                    ]
                )
                for name, (_, own) in found.items()
            }
            best = np.min(list(objectives.values()), axis=0)
            for name, (seconds, _) in found.items():
                table[name].append((seconds, (objectives[name] / best).max()))
        for name, rows in table.items():
            seconds, ratios = np.array(rows[1:]).T
            print(
                f"| L1, k = {k} | {name} | {seconds.mean():.3f} s | {ratios.max():.2f} |",
                flush=True,
            )


def autograd(sequences, y):
    """The attention probe's steps, on padded tensors."""
    X = torch.nn.utils.rnn.pad_sequence([torch.from_numpy(s) for s in sequences], batch_first=True)
    padding, target = ~X.any(dim=2), torch.from_numpy(y).float()
    heads = torch.nn.Linear(X.shape[2], 2)
    adam = torch.optim.Adam(heads.parameters(), 1e-4)
    for _ in range(STEPS):
        scores, values = heads(X).unbind(2)
        margins = (scores.masked_fill(padding, -1e9).softmax(1) * values).sum(1)
        adam.zero_grad()
        torch.nn.functional.binary_cross_entropy_with_logits(margins, target).backward()
        adam.step()


def attention(extractor, trains):
    rows = []
    for train in trains[:2]:
        X = extractor.sequences(train.examples)
        ours = timed(AttentionProbe(steps=STEPS).fit, X, train.y)[0]
        rows.append((ours, timed(autograd, X, train.y)[0]))
    print("| Attention | ours {:.2f} s | torch {:.2f} s |".format(*np.mean(rows, axis=0)))


def folds(trains):
    theirs = StratifiedGroupKFold(shuffle=True, random_state=0).split
    rows = [
        (timed(strict_folds, own, 0)[0], timed(list, theirs(own.y, own.y, own.groups))[0])
        for own in trains
    ]
    print("| Folds | ours {:.4f} s | scikit-learn {:.4f} s |".format(*np.mean(rows, axis=0)))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    starter = Extractor(sae="starter", max_tokens=24)
    sets = [splits.split(benchmark.load(task), "paper").train for task in TASKS]
    with hidden():
        for own in sets:
            starter.latents(own.examples)
        for own in sets[:2]:
            starter.sequences(own.examples)
        torch.set_num_threads(1)
        with threadpool_limits(1):
            l1(starter, sets)
            attention(starter, sets)
            folds(sets)
