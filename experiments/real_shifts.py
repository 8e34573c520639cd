"""Prunes on data whose shift nobody planted: hateful tweets, and film reviews that people edited.

    python experiments/real_shifts.py FOLDER hate|imdb [--ranker LLM]

FOLDER holds `hate_train`, `hate_shifted`, `imdb_train` and `imdb_shifted`.
"""

import argparse
import tempfile
from pathlib import Path

import pandas as pd
from judge import FILES

import interp_probe
from interp_probe.support.progress import hidden

TRAIN_ROWS, SHIFTED_ROWS = 1000, {"hate": 1500, "imdb": 400}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("case", choices=FILES)
    parser.add_argument("--ranker")
    options = parser.parse_args()
    positive, description = FILES[options.case]
    train, shifted = (
        pd.read_csv(options.folder / f"{options.case}_{part}.csv.gz").sample(rows, random_state=0)
        for part, rows in (("train", TRAIN_ROWS), ("shifted", SHIFTED_ROWS[options.case]))
    )
    about = {"shifted": shifted, "positive": positive, "description": description}
    with tempfile.TemporaryDirectory() as scratch, hidden():
        run = interp_probe.prune(data=train, ranker=options.ranker, out=f"{scratch}/a", **about)
        print(run.to_frame("controls")[["name", "id_auc", "ood_auc"]].round(3))
        print("Lead under shift:", run.controls[1].ood_lead)
        print("Spurious:", *(f"\n  {own.description}" for own in run.latents if own.spurious))
        print("Concepts:", [(own.name, own.verdict) for own in run.concepts])
        if "group" in shifted:
            plain = {"methods": "sae", "ranking": "raw", "pool": "max", "k": 64}
            interp_probe.probe(data=train, out=f"{scratch}/b", **plain, **about)
            harmless = shifted[shifted.label != positive]
            for name, folder in (("unpruned", "b"), ("recommended", "a")):
                said = interp_probe.load(f"{scratch}/{folder}").predict(harmless.text)
                harmless = harmless.assign(**{name: said == positive})
            print("False positives:")
            print(harmless.groupby("group")[["unpruned", "recommended"]].agg(["mean", "size"]))
