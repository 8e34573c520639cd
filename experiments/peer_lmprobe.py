"""From text to a fitted probe, beside lmprobe, on GPT-2 and the same rows.

    pip install lmprobe && python experiments/peer_lmprobe.py

Each has its defaults, an empty cache and every core. Times include loading the model, and scoring
the test rows, but not imports.
"""

import os
import tempfile
import time

import study
import torch

import interp_probe
from interp_probe.data import benchmark, splits
from interp_probe.support import stats

TASKS, TRAIN_ROWS, TEST_ROWS = ["6", "22", "120"], 512, 128

os.environ["LMPROBE_CACHE_DIR"] = tempfile.mkdtemp()
import lmprobe  # noqa: E402

interp_probe.Model().latents(["So that neither pays for imports."])
rows = []
for task in TASKS:
    split = splits.split(benchmark.load(task))
    train, test = split.train.first(TRAIN_ROWS), split.test.first(TEST_ROWS)
    start = time.perf_counter()
    theirs = lmprobe.Probe("openai-community/gpt2", device="cpu", random_state=0, batch_size=32)
    theirs.fit(
        *([t for t, y in zip(train.examples, train.y, strict=True) if y == c] for c in (1, 0))
    )
    auc = stats.auc(test.y, theirs.predict_proba(test.examples)[:, 1])
    row = [benchmark.find(task), time.perf_counter() - start, auc]
    os.environ["INTERP_PROBE_CACHE"] = tempfile.mkdtemp()
    start = time.perf_counter()
    data, held = (list(zip(own.examples, own.y.tolist(), strict=True)) for own in (train, test))
    run = interp_probe.probe(data=data, test=held, methods="logistic,stack", out=tempfile.mkdtemp())
    rows.append([*row, time.perf_counter() - start, run.quiver.with_sae.test_auc])
print(f"On {torch.get_num_threads()} threads:")
study.show(["Task", "lmprobe, s", "Its AUC", "Ours, s", "Our AUC"], rows)
