"""Average precision at finding flipped labels, beside cleanlab on MiniLM embeddings.

    python experiments/peer_labels.py [--tasks tuning|untuned] [--cola RESULTS_FOLDER]

Needs `pip install cleanlab`. RESULTS_FOLDER is `results/` in a clone of JoshEngels/SAE-Probes.
Texts are distinct, so neither tool can find a flip from a copy that kept its label.
"""

import argparse
import contextlib
import io
import random
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from cleanlab import Datalab
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.model_selection import cross_val_predict
from transformers import AutoModel, AutoTokenizer

import interp_probe
from interp_probe.data import benchmark, splits
from interp_probe.progress import hidden

TASKS = {
    "tuning": [92, 149, 106, 139, 7],
    "untuned": [5, 26, 36, 51, 66, 91, 107, 113, 114, 120, 127, 148],
}
ROWS = 1500
NOISE = {"random": (0.1, 0.1), "by class": (0.02, 0.18)}  # the share flipped in each class
MINILM = "sentence-transformers/all-MiniLM-L6-v2"


@torch.no_grad()
def embed(texts):
    """As sentence-transformers does it: sorted batches, mean pooling, unit length."""
    tokenizer, model = AutoTokenizer.from_pretrained(MINILM), AutoModel.from_pretrained(MINILM)
    order, vectors = np.argsort([len(text) for text in texts]), np.empty((len(texts), 384))
    for rows in np.array_split(order, len(texts) // 32):
        batch = tokenizer(
            [texts[i] for i in rows],
            padding=True,
            truncation=True,
            max_length=256,
            return_tensors="pt",
        )
        summed = (model(**batch).last_hidden_state * batch["attention_mask"][..., None]).sum(1)
        vectors[rows] = torch.nn.functional.normalize(summed)
    return vectors


def theirs(embeddings, y):
    """cleanlab's text tutorial: out-of-fold logistic regression, then Datalab."""
    chances = cross_val_predict(
        LogisticRegression(max_iter=400), embeddings, y, method="predict_proba"
    )
    with contextlib.redirect_stdout(io.StringIO()):
        lab = Datalab({"label": y}, label_name="label")
        lab.find_issues(
            pred_probs=chances,
            issue_types={
                "label": {"clean_learning_kwargs": {"find_label_issues_kwargs": {"n_jobs": 1}}}
            },
        )
    return 1 - lab.get_issues("label")["label_score"].to_numpy()


def ours(texts, y, description):
    with tempfile.TemporaryDirectory() as out:
        interp_probe.audit(
            data={"text": texts, "label": y}, description=description, self_check=False, out=out
        )
        return pd.read_csv(Path(out, "rows.csv"))["label_error_score"].to_numpy()


def flipped_rows(task):
    """Distinct texts, and for each kind of noise the labels and which of them are wrong."""
    loaded = benchmark.load(task)
    part, _ = splits.distinct(loaded.binary(loaded.rows))
    part = part.take(random.Random(0).sample(range(len(part)), min(ROWS, len(part))))
    rng = np.random.default_rng(task)
    wrong = {name: rng.random(len(part)) < np.array(rates)[part.y] for name, rates in NOISE.items()}
    return part.texts, {name: (part.y ^ flips, flips) for name, flips in wrong.items()}


def flips(tasks):
    print("| Task | Random: cleanlab | Ours | By class: cleanlab | Ours |")
    table = []
    for task in tasks:
        texts, labellings = flipped_rows(task)
        embeddings, row = embed(texts), []
        for y, wrong in labellings.values():
            scores = (theirs(embeddings, y), ours(texts, y, benchmark.load(task).description))
            row += [average_precision_score(wrong, own) for own in scores]
        table.append(row)
        print(f"| {benchmark.find(task)} |", *(f"{value:.3f} |" for value in row), flush=True)
    table = np.array(table)
    print("| Mean |", *(f"{value:.3f} |" for value in table.mean(axis=0)))
    gains = table[:, 1::2] - table[:, ::2]
    print(
        f"Ours is {table[:, 1::2].mean() / table[:, ::2].mean():.2f}x; its least gain is "
        f"{gains.min():+.3f}."
    )


def disputed_cola(results):
    """CoLA, and for the rows that the authors' LLM judges saw, whether they disputed it."""
    judged = pd.read_csv(results / "investigate" / "87_glue_cola_investigate.csv")
    task = benchmark.load(87)
    y = task.binary(task.rows).y
    assert judged["prompt"].tolist() == task.rows.texts[-len(judged) :]
    return task, y, judged["ensemble"].to_numpy() != y[-len(judged) :]


def cola(results):
    task, y, disputed = disputed_cola(results)
    for name, find in (
        ("cleanlab", lambda: theirs(embed(task.rows.texts), y)),
        ("ours", lambda: ours(task.rows.texts, y, task.description)),
    ):
        start = time.perf_counter()
        precision = average_precision_score(disputed, find()[-len(disputed) :])
        print(
            f"CoLA's {disputed.sum()} disputed rows, {name}: {precision:.3f} in "
            f"{time.perf_counter() - start:.0f} s"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", choices=list(TASKS), default="untuned")
    parser.add_argument("--cola", type=Path)
    options = parser.parse_args()
    with hidden():
        cola(options.cola) if options.cola else flips(TASKS[options.tasks])
