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
    "tuning": [92, 149, 106, 139, 7, 6, 23],
    "untuned": [5, 22, 51, 114, 123, 127],
}
ROWS, FLIPPED = 1000, 0.1


def ours(texts, y, description, quick=False):
    with tempfile.TemporaryDirectory() as out:
        data = {"text": texts, "label": y}
        interp_probe.audit(data=data, description=description, quick=quick, out=out)
        return pd.read_csv(Path(out, "rows.csv"))["label_error_score"].to_numpy()


def flips(tasks):
    print("| Task | cleanlab | Quick | Full |")
    table = []
    for task in tasks:
        loaded = benchmark.load(task)
        part, _ = splits.distinct(loaded.data)
        part = part.take(random.Random(0).sample(range(len(part)), min(ROWS, len(part))))
        wrong = np.random.default_rng(task).random(len(part)) < FLIPPED
        texts, y, about = part.examples, part.y ^ wrong, loaded.description
        scores = (theirs(embed(texts), y), ours(texts, y, about, True), ours(texts, y, about))
        table.append([average_precision_score(wrong, own) for own in scores])
        print(f"| {loaded.name} |", *(f"{value:.3f} |" for value in table[-1]), flush=True)
    peer, quick, full = np.array(table).T
    for name, own in (("Quick", quick), ("Full", full)):
        ratio, least = own.mean() / peer.mean(), (own - peer).min()
        print(f"{name}: {own.mean():.3f}, or {ratio:.2f}x; its least gain is {least:+.3f}.")


def speed():
    """Each tool's whole audit of a file, in a new process, with an empty cache."""
    peer = Path(cleanlab_audit.__file__).resolve()
    print("| File | cleanlab | audit | Speed-up |")
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        timings.write_files()
        for file, options in (("500.csv", []), ("5000.csv", ["--quick"])):
            threads = {"1", str(os.cpu_count())}
            theirs = min(
                timings.in_new_process([peer, file], OMP_NUM_THREADS=n)[0] for n in threads
            )
            timings.empty_cache()
            own = timings.in_new_process(["-m", "interp_probe", "audit", "--data", file, *options])[
                0
            ]
            print(f"| {file} {options} | {theirs:.1f} s | {own:.1f} s | {theirs / own:.1f}x |")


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
