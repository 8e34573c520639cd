"""Prunes and diagnoses each of the benchmark's 8 shifted sets.

python experiments/shifted_sets.py [--preset NAME]
"""

import argparse
import tempfile

import interp_probe
from interp_probe.progress import hidden

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--preset")
preset = parser.parse_args().preset

print(
    "| Task | Test | Shifted | Pruned, test | Pruned, shifted | Gain | Dense, shifted | "
    "Main cause |"
)
for task in (task["name"] for task in interp_probe.tasks()["tasks"] if task["shift"]):
    with tempfile.TemporaryDirectory() as out, hidden():
        run = interp_probe.prune(task=task, preset=preset, out=f"{out}/prune")
        cause = interp_probe.diagnose(task=task, preset=preset, out=f"{out}/diagnose")["cause"]
    pruned, unpruned, _, dense, *_ = run["controls"]
    aucs = [row[key] for row in (unpruned, pruned) for key in ("id_auc", "ood_auc")]
    gain = "{difference:+.3f} ({low:+.3f} to {high:+.3f})".format(**unpruned["ood_lead"])
    print(
        f"| {task} |",
        *(f"{auc:.3f} |" for auc in aucs),
        f"{gain} | {dense['ood_auc']:.3f} | `{cause}` |",
        flush=True,
    )
