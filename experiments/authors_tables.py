"""Feeds the authors' result tables to our quiver, which must reproduce their figures.

    python experiments/authors_tables.py RESULTS_FOLDER

RESULTS_FOLDER is `results/` in a clone of JoshEngels/SAE-Probes.
"""

import argparse
from pathlib import Path

import pandas as pd

from interp_probe.probes.quiver import Contender, first_best

# The baselines' file and level column, then the SAE probes'.
TABLES = {
    "standard": ("normal_settings/layer20_results.csv", None, "label_noise_setting", None),
    "scarcity": ("scarcity/summary/all_results.csv", "num_train", "scarcity_setting", "num_train"),
    "imbalance": ("imbalance/all_results.csv", "ratio", "class_imbalance_setting", "frac"),
    "noise": ("corrupt/all_results.csv", "ratio", "label_noise_setting", "corrupt_frac"),
}
BASELINES, SAES = "baseline_probes_gemma-2-9b", "sae_probes_gemma-2-9b"
WIDTHS = {"16k": 2**14, "131k": 2**17, "1m": 2**20}


def read(results, regime):
    """A row for each task, level and method, under our names. SAE probes have a width."""

    def table(path, level):
        rows = pd.read_csv(path, float_precision="round_trip")  # rounding would change the ties
        return rows.assign(task=rows.dataset, level=rows[level].round(2) if level else 0)

    baseline_file, baseline_level, sae_folder, sae_level = TABLES[regime]
    baselines = table(results / BASELINES / baseline_file, baseline_level)
    saes = table(results / SAES / sae_folder / "all_metrics_old.csv", sae_level)
    if regime == "standard":  # the zero-noise rows stand in for a table that is not published
        saes = saes[saes.corrupt_frac == 0]
    saes = saes[saes.k.isin([16, 128])].merge(baselines[["task", "level"]].drop_duplicates())
    widths = saes.sae_id.str.extract(r"width_(\w+)")[0].map(WIDTHS)
    saes = saes.assign(method="sae_k" + saes.k.astype(str), width=widths)
    return pd.concat([baselines.replace({"logreg": "logistic"}).assign(width=0), saes])


def quiver(rows, ties="baseline"):
    """The row that the quiver picks for each task and level."""
    picks = []
    for _, cell in rows.groupby(["task", "level"]):
        contenders = {
            Contender(f"{row.method} {row.width}", row.val_auc, (row.width, row.k))
            if row.width
            else Contender(row.method, row.val_auc): row
            for row in cell.itertuples(index=False)
        }
        picks.append(contenders[first_best(list(contenders), ties)])
    return pd.DataFrame(picks)


def as_sweep(results, regime, tasks):
    """What our `results.csv` would hold, with the narrowest SAE standing for the single probes."""
    rows = read(results, regime)
    rows = rows[rows.task.isin(tasks)]
    single = rows[rows.width <= WIDTHS["16k"]]
    picks = {
        "quiver_without_sae": quiver(rows[rows.width == 0]),
        "quiver_with_sae": quiver(rows, "baseline" if regime == "standard" else "sae"),
    }
    named = [own.assign(picked=own.method, method=name) for name, own in picks.items()]
    return pd.concat([single, *named])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    results = parser.parse_args().results
    print("| Regime | Cells | Without SAEs | Ties to baselines | Ties to SAEs |")
    for regime in ("standard", "scarcity", "imbalance"):
        rows = read(results, regime)
        plain = quiver(rows[rows.width == 0])
        line = f"| {regime} | {len(plain)} | {plain.test_auc.mean():.6f} |"
        for picks in (quiver(rows, ties) for ties in ("baseline", "sae")):
            line += f" {(picks.width > 0).sum()} picks, {picks.test_auc.mean():.6f} |"
        print(line)
