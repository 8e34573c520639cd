"""Feeds the authors' result tables to our quiver, which must reproduce their figures.

    python experiments/authors_tables.py RESULTS_FOLDER

RESULTS_FOLDER is `results/` in a clone of JoshEngels/SAE-Probes.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd

from interp_probe.quiver import Arrow, first_best

# The baselines' file and level column, then the SAE probes'.
TABLES = {
    "Standard": ("normal_settings/layer20_results.csv", None, "label_noise_setting", None),
    "Scarcity": ("scarcity/summary/all_results.csv", "num_train", "scarcity_setting", "num_train"),
    "Imbalance": ("imbalance/all_results.csv", "ratio", "class_imbalance_setting", "frac"),
}
WIDTHS = {"16k": 2**14, "131k": 2**17, "1m": 2**20}


def read(path, level):
    table = pd.read_csv(path, float_precision="round_trip")  # rounding would change the ties
    return table.assign(level=table[level].round(2) if level else 0)


def cells(results, baseline_file, baseline_level, sae_folder, sae_level):
    """For each task and level, every method's arrow and its test AUC."""
    found = defaultdict(dict)
    for row in read(
        results / "baseline_probes_gemma-2-9b" / baseline_file, baseline_level
    ).itertuples():
        name = "logistic" if row.method == "logreg" else row.method
        found[row.dataset, row.level][Arrow(name, row.val_auc)] = row.test_auc
    saes = read(results / "sae_probes_gemma-2-9b" / sae_folder / "all_metrics_old.csv", sae_level)
    saes = saes[saes.k.isin([16, 128]) & (saes.get("corrupt_frac", 0) == 0)]
    for row in saes.itertuples():
        width = WIDTHS[row.sae_id.split("/")[1].removeprefix("width_")]
        if (row.dataset, row.level) in found:
            found[row.dataset, row.level][
                Arrow(f"{row.sae_id} {row.k}", row.val_auc, (width, row.k))
            ] = row.test_auc
    return list(found.values())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    results = parser.parse_args().results
    print("| Regime | Cells | Without SAEs | Ties to baselines | Ties to SAEs |")
    for regime, source in TABLES.items():
        every = cells(results, *source)
        plain = np.mean([cell[first_best([a for a in cell if not a.sae])] for cell in every])
        line = f"| {regime} | {len(every)} | {plain:.6f} |"
        for ties in ("baseline", "sae"):
            picks = [first_best(list(cell), ties) for cell in every]
            mean = np.mean([cell[pick] for cell, pick in zip(every, picks, strict=True)])
            line += f" {sum(bool(pick.sae) for pick in picks)} picks, {mean:.6f} |"
        print(line)
