"""What does choosing layers and poolings gain over last-token logistic regression at block 7?

    python experiments/default_probe.py RESULTS.jsonl [--part 0 --parts 2]

Each finished task is a line of the file, so a run can be resumed, or shared between processes.
"""

import argparse
import json
import tempfile
from pathlib import Path

import pandas as pd

import interp_probe
from interp_probe.data import benchmark, splits
from interp_probe.data.dataset import Labels
from interp_probe.probes.search import Tested

TRAIN_ROWS, TEST_ROWS, TOKENS = 512, 250, 24
TUNED_ON = list(benchmark.catalog())[3::7]
PROBES = {
    "paper": {"methods": "logistic", "hook": "blocks.7.hook_resid_post", "pool": "last"},
    "default": {"methods": "logistic,stack"},
}


def measure(task):
    split = splits.split(benchmark.load(task))
    train, test = split.train.first(TRAIN_ROWS), split.test.first(TEST_ROWS)
    data = {"data": list(zip(train.examples, train.y.tolist(), strict=True)), "max_tokens": TOKENS}
    data["test"] = list(zip(test.examples, test.y.tolist(), strict=True))
    tested = {}
    for name, options in PROBES.items():
        with tempfile.TemporaryDirectory() as folder:
            run = interp_probe.probe(**data, **options, out=folder)
            scores = interp_probe.load(run).decision_function(test.examples)
        tested[name] = Tested(Labels.of(test.y, groups=test.groups), scores)
    gain = tested["default"].against(tested["paper"])
    figures = {name: own.metric for name, own in tested.items()}
    picked = run.quiver.with_sae.name
    return {
        "task": task,
        **figures,
        "gain": gain.value,
        "high": gain.high,
        "low": gain.low,
        "picked": picked,
    }


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("results", type=Path)
parser.add_argument("--part", type=int, default=0)
parser.add_argument("--parts", type=int, default=1)
given = parser.parse_args()
given.results.touch()
done = {json.loads(line)["task"] for line in given.results.read_text().splitlines()}
for task in list(benchmark.catalog())[given.part :: given.parts]:
    if task not in done:
        line = json.dumps(measure(task))
        with given.results.open("a") as file:
            print(line, file=file)

table = pd.read_json(given.results, lines=True, dtype={"task": str})
for name, rows in {"All": table, "Not tuned on": table[~table.task.isin(TUNED_ON)]}.items():
    print(
        f"{name}: {len(rows)} tasks, from {rows.paper.mean():.4f} to {rows.default.mean():.4f}; a "
        f"gain of {rows.gain.mean():+.4f} ± {1.96 * rows.gain.sem():.4f}. Clearly better on "
        f"{(rows.low > 0).sum()}, and clearly worse on {rows.task[rows.high < 0].tolist()}. The "
        f"worst is {rows.gain.min():+.3f}. The stack is picked on {(rows.picked == 'stack').sum()}."
    )
