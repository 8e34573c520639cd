"""The mean held-out scores of the descriptions of each task's top 8 latents.

python experiments/descriptions.py [--tasks 66 7] [--llm LLM]
"""

import argparse
import tempfile

import numpy as np

import interp_probe
from interp_probe.support.progress import hidden

TASKS = [5, 21, 26, 36, 41, 51, 54, 67, 73, 87, 96, 105, 107, 113, 114, 125, 128, 130, 148, 155]
SCORES = ["detection", "hard", "fuzzing", "floor"]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--tasks", nargs="*", default=TASKS)
parser.add_argument("--llm")
options = parser.parse_args()

print("| Task | Scored |", *(f"{name} |" for name in SCORES))
every = []
for task in options.tasks:
    with tempfile.TemporaryDirectory() as out, hidden():
        run = interp_probe.explain(task=task, llm=options.llm, out=out)
    scored = [latent["scores"] for latent in run["latents"] if latent["score"] is not None]
    rows = [[scores[name]["value"] for name in SCORES] for scores in scored]
    every += rows
    print(
        f"| {run['task']['name']} | {len(rows)} |",
        *(f"{mean:.3f} |" for mean in np.mean(rows, axis=0)),
        flush=True,
    )
print(f"| Mean | {len(every)} |", *(f"{mean:.3f} |" for mean in np.mean(every, axis=0)))
