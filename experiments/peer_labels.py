"""Average precision at finding flipped labels, beside cleanlab on MiniLM embeddings.

    python experiments/peer_labels.py [--tasks tuning|untuned] [--cola RESULTS_FOLDER] [--speed]

Needs `pip install cleanlab`. RESULTS_FOLDER is `results/` in a clone of JoshEngels/SAE-Probes.
Texts are distinct, so neither tool can find a flip from a copy that kept its label.
"""

import argparse
import contextlib
import os
import random
import tempfile
from pathlib import Path

import cleanlab_audit
import numpy as np
import pandas as pd
import timings
from cleanlab_audit import embed
from cleanlab_audit import label_scores as theirs
from sklearn.metrics import average_precision_score

import interp_probe
from interp_probe.data import benchmark, splits
from interp_probe.support.progress import hidden

TASKS = {
    "tuning": [92, 149, 106, 139, 7],
    "untuned": [5, 26, 36, 51, 66, 91, 107, 113, 114, 120, 127, 148],
}
ROWS = 1500
NOISE = {"random": (0.1, 0.1), "by class": (0.02, 0.18)}  # the share flipped in each class


def ours(texts, y, description, quick=False):
    with tempfile.TemporaryDirectory() as out:
        data = {"text": texts, "label": y}
        interp_probe.audit(data=data, description=description, quick=quick, out=out)
        return pd.read_csv(Path(out, "rows.csv"))["label_error_score"].to_numpy()


def flipped_rows(task):
    """Distinct texts, and for each kind of noise the labels and which of them are wrong."""
    loaded = benchmark.load(task)
    part, _ = splits.distinct(loaded.data)
    part = part.take(random.Random(0).sample(range(len(part)), min(ROWS, len(part))))
    rng = np.random.default_rng(task)
    wrong = {name: rng.random(len(part)) < np.array(rates)[part.y] for name, rates in NOISE.items()}
    return part.examples, {name: (part.y ^ flips, flips) for name, flips in wrong.items()}


def flips(tasks):
    print("| Task | Random: cleanlab | Quick | Full | By class: cleanlab | Quick | Full |")
    table = []
    for task in tasks:
        texts, labellings = flipped_rows(task)
        embeddings, row = embed(texts), []
        for y, wrong in labellings.values():
            about = benchmark.load(task).description
            scores = (theirs(embeddings, y), ours(texts, y, about, True), ours(texts, y, about))
            row += [average_precision_score(wrong, own) for own in scores]
        table.append(row)
        print(f"| {benchmark.find(task)} |", *(f"{value:.3f} |" for value in row), flush=True)
    table = np.array(table)
    print("| Mean |", *(f"{value:.3f} |" for value in table.mean(axis=0)))
    for name, own in (("Quick", table[:, 1::3]), ("Full", table[:, 2::3])):
        ratio, least = own.mean() / table[:, ::3].mean(), (own - table[:, ::3]).min()
        print(f"{name} is {ratio:.2f}x; its least gain is {least:+.3f}.")


def speed():
    """Each tool's whole audit of a file, in a new process, with an empty cache."""
    peer = Path(cleanlab_audit.__file__).resolve()
    quick = ["-m", "interp_probe", "audit", "--quick", "--data"]
    print("| File | cleanlab | audit --quick | Speed-up |")
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        timings.write_files()
        threads = {"1", str(os.cpu_count())}
        for file in ("500.csv", "5000.csv", "50000.csv"):
            trials = {n: timings.in_new_process([peer, file], OMP_NUM_THREADS=n) for n in threads}
            best = min(trials, key=trials.get)
            if file == "5000.csv":
                threads = {best}  # the largest file takes too long to try both
            timings.empty_cache()
            theirs, own = trials[best][0], timings.in_new_process([*quick, file])[0]
            print(f"| {file} | {theirs:.1f} s | {own:.1f} s | {theirs / own:.1f}x |", flush=True)


def disputed_cola(results):
    """CoLA, and for the rows that the authors' LLM judges saw, whether they disputed it."""
    judged = pd.read_csv(results / "investigate" / "87_glue_cola_investigate.csv")
    task = benchmark.load(87)
    y = task.data.y
    assert judged["prompt"].tolist() == task.data.examples[-len(judged) :]
    return task, y, judged["ensemble"].to_numpy() != y[-len(judged) :]


def cola(results):
    task, y, disputed = disputed_cola(results)
    for name, find in (
        ("cleanlab", lambda: theirs(embed(task.data.examples), y)),
        ("quick", lambda: ours(task.data.examples, y, task.description, True)),
        ("full", lambda: ours(task.data.examples, y, task.description)),
    ):
        precision = average_precision_score(disputed, find()[-len(disputed) :])
        print(f"CoLA's {disputed.sum()} disputed rows, {name}: {precision:.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", choices=list(TASKS), default="untuned")
    parser.add_argument("--cola", type=Path)
    parser.add_argument("--speed", action="store_true")
    options = parser.parse_args()
    with hidden():
        if options.speed:
            speed()
        elif options.cola:
            cola(options.cola)
        else:
            flips(TASKS[options.tasks])
