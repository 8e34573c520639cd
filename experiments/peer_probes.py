"""Times interp-probe beside sae-probes on the same work, and compares their results.

    python experiments/peer_probes.py [activations] [probes] [whole] [scarcity]

The peer runs with one thread and with every core, and its better time counts. Loading models and
importing libraries are left out on both sides, except in `whole`.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from sae_probes import utils_training as peer
from sae_probes.generate_model_activations import _process_activations
from sae_probes.run_baselines import run_baseline_evals
from sae_probes.run_sae_evals import get_sorted_indices, mean_act_normalization
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits
from transformer_lens import HookedTransformer

import interp_probe
from interp_probe.analyses import methods
from interp_probe.config import ProbeSettings
from interp_probe.data import benchmark, regimes, splits
from interp_probe.data.targets import Binary
from interp_probe.model.extractor import Extractor
from interp_probe.model.opening import open_extractors
from interp_probe.support.progress import hidden
from interp_probe.support.storage import cache_dir

HOOK = "blocks.7.hook_resid_post"
TASKS = [92, 7, 66, 114, 128]
TEST_ROWS = 500
THREADS = sorted({1, os.cpu_count()})


def logistic_regression(penalty="l2", **options):
    """scikit-learn has dropped the `penalty` that the peer passes."""
    return LogisticRegression(l1_ratio=float(penalty == "l1"), **options)


peer.LogisticRegression = logistic_regression


def timed(function):
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


@contextmanager
def empty_cache():
    before = dict(os.environ)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["INTERP_PROBE_CACHE"] = folder
        yield
    os.environ.clear()
    os.environ.update(before)


def activations():
    model = HookedTransformer.from_pretrained_no_processing("gpt2", device="cpu")
    inputs = {"short": (26, 1024), "long": (158, 16), "mixed": (95, 96)}
    print("| Texts | sae-probes | Default | Speed-up | float32 | Speed-up | float32 error |")
    for name, (task, count) in inputs.items():
        texts = list(dict.fromkeys(benchmark.load(task).data.examples))[:count]
        run = partial(_process_activations, model, hook_names=[HOOK], max_layer=None, device="cpu")
        run = partial(run, batch_size=32, max_seq_len=1024)
        trials = {}
        for threads in THREADS:  # chosen on a few texts, since one thread takes long
            torch.set_num_threads(threads)
            trials[threads] = timed(partial(run, texts[: max(count // 16, 1)]))[0]
        torch.set_num_threads(min(trials, key=trials.get))
        theirs, expected = timed(partial(run, texts))
        torch.set_num_threads(THREADS[-1])
        row = f"| {name} | {theirs:.1f} s |"
        for dtype in ("auto", "float32"):
            with empty_cache():
                extractor = Extractor("gpt2", HOOK, device="cpu", dtype=dtype)
                extractor.dense(["Load the model."])
                ours, found = timed(partial(extractor.dense, texts))
            row += f" {ours:.1f} s | {theirs / ours:.1f}x |"
        error = np.linalg.norm(found - expected[HOOK].numpy()) / np.linalg.norm(found)
        print(f"{row} {error:.0e} |", flush=True)


def peer_jobs(extractor, split, ks):
    """The peer's searches, by our names, each returning its test AUC."""
    train, test = (extractor.dense(part.examples) for part in (split.train, split.test))
    data = (train, split.train.y, test, split.test.y)
    codes = [
        torch.from_numpy(extractor.latents(p.examples).toarray()) for p in (split.train, split.test)
    ]

    def sparse(k):
        top = get_sorted_indices(codes[0], split.train.y, mean_act_normalization)[:k]
        chosen = (codes[0][:, top].numpy(), split.train.y, codes[1][:, top].numpy(), split.test.y)
        return peer.find_best_reg(*chosen, penalty="l1", seed=42)

    return {
        "logistic": partial(peer.find_best_reg, *data),
        "pca": partial(peer.find_best_pcareg, *data),
        "knn": partial(peer.find_best_knn, *data, n_jobs=1),  # its worker pool only slows it
        "xgboost": partial(peer.find_best_xgboost, *data),
        "mlp": partial(peer.find_best_mlp, *data),
    } | {f"sae_k{k}": partial(sparse, k) for k in ks}


def best_threads(jobs):
    """For each of the peer's searches, its faster thread setting."""
    times = defaultdict(dict)
    for name, job in jobs.items():
        for threads in THREADS if not name.startswith("sae") else [1]:  # saga has one thread
            with threadpool_limits(threads):
                times[name][threads] = (
                    timed(job)[0] if len(THREADS) > 1 and "sae" not in name else 0
                )
    return {name: min(own, key=own.get) for name, own in times.items()}


def probes():
    settings = ProbeSettings(
        protocol="paper", methods="logistic,pca,knn,xgboost,mlp,sae", k="16,128", max_tokens=24
    )
    extractors = open_extractors(settings)
    planned = methods.plan(settings, extractors, 42, Binary())
    table, threads = defaultdict(list), None
    for task in TASKS:
        split = splits.split(benchmark.load(task), "paper")
        split = replace(split, test=split.test.first(TEST_ROWS), shifted=None)
        jobs = peer_jobs(extractors[0], split, settings.k)
        threads = threads or best_threads(jobs)
        for method in planned:
            with threadpool_limits(threads[method.name]):
                theirs, result = timed(jobs[method.name])
            shutil.rmtree(cache_dir() / "fits", ignore_errors=True)
            ours, (own,) = timed(partial(methods.run, [method], split, settings, 42))
            auc = own.tested["test"].metric
            gap = abs(auc - result.metrics.test_auc)
            table[method.name].append((theirs, ours, result.metrics.test_auc, auc, gap))
    print("| Probe | sae-probes | Ours | Speed-up | Its AUC | Our AUC | Mean gap |")
    means = {name: np.mean(rows, axis=0) for name, rows in table.items()}
    for name, (theirs, ours, *aucs) in means.items():
        print(
            f"| {name} | {theirs:.2f} s | {ours:.2f} s | {theirs / ours:.1f}x |",
            *(f"{a:.4f} |" for a in aucs),
        )
    theirs, ours = sum(row[:2] for row in means.values())
    print(f"| All | {theirs:.1f} s | {ours:.1f} s | {theirs / ours:.1f}x |", flush=True)


def whole(task="92_glue_sst2"):
    """From texts to five baselines, in float32, with each tool's start-up."""
    baselines = {
        "logistic": "logreg",
        "pca": "pca",
        "knn": "knn",
        "xgboost": "xgboost",
        "mlp": "mlp",
    }
    with empty_cache(), tempfile.TemporaryDirectory() as folder:
        run = partial(subprocess.run, cwd=folder, check=True, capture_output=True)
        options = ["--protocol", "paper", "--dtype", "float32", "--methods", ",".join(baselines)]
        command = [sys.executable, "-m", "interp_probe", "probe", "--task", task, "--json"]
        ours, done = timed(partial(run, command + options))
        own = np.mean([method["test_auc"] for method in json.loads(done.stdout)["methods"]])
        start = (
            "from sae_probes.run_baselines import ensure_dataset_activations as ensure;"
            f"ensure('gpt2', [{task!r}], [{HOOK!r}], {folder!r}, 'cpu')"
        )
        reading, fitting = timed(partial(run, [sys.executable, "-c", start]))[0], 0
        for method in baselines.values():
            trials = []
            for threads in THREADS:
                places = (Path(folder, str(threads)), folder, [task], "cpu")
                with threadpool_limits(threads):
                    fit = partial(run_baseline_evals, "gpt2", HOOK, "normal", method, *places)
                    trials.append(timed(fit)[0])
            fitting += min(trials)
        found = [json.loads(path.read_text())[0] for path in Path(folder, "1").rglob("*.json")]
    theirs, auc = reading + fitting, np.mean([row["test_auc"] for row in found])
    print(
        f"Whole task: sae-probes {theirs:.0f} s, of which {fitting:.0f} s fitting (mean AUC "
        f"{auc:.4f}); ours {ours:.0f} s ({own:.4f}): {theirs / ours:.1f}x",
        flush=True,
    )


def scarcity(task="26_headline_isfrontpage"):
    extractor, loaded = open_extractors(ProbeSettings())[0], benchmark.load(task)
    extractor.latents(loaded.data.examples)
    theirs, aucs = 0, []
    for size in regimes.levels(loaded, "scarcity", "paper"):
        jobs = peer_jobs(extractor, regimes.cut(loaded, "scarcity", size, "paper", 42), (16, 128))
        if size in (2, 14, 198):  # the better setting changes with the size
            threads = best_threads(jobs)
        for name, job in jobs.items():
            with threadpool_limits(threads[name]):
                seconds, result = timed(job)
            theirs += seconds
            aucs.append(result.metrics.test_auc)
    with tempfile.TemporaryDirectory() as out:
        options = {"protocol": "paper", "methods": "logistic,pca,knn,xgboost,mlp,sae", "out": out}
        ours, run = timed(partial(interp_probe.sweep, tasks=task, regime="scarcity", **options))
    own = np.mean([row["mean"] for row in run["summary"] if row["method"] in jobs])
    print(
        f"Scarcity: sae-probes {theirs:.0f} s (mean AUC {np.mean(aucs):.4f}); ours {ours:.1f} s "
        f"({own:.4f}): {theirs / ours:.1f}x"
    )


if __name__ == "__main__":
    parts = {"activations": activations, "probes": probes, "whole": whole, "scarcity": scarcity}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    warnings.simplefilter("ignore")
    with hidden(), empty_cache():
        for part in parser.parse_args().parts or parts:
            parts[part]()
