"""Runs an LLM's votes on labels, and its rewrites of rows, on small samples of real data.

    python experiments/llm_jobs.py FOLDER votes|rewrites LLM

FOLDER holds `news_human_labels` and `service_balanced`.
"""

import argparse
import tempfile
from pathlib import Path

import pandas as pd
from real_shortcuts import RESTAURANT

import interp_probe
from interp_probe.support.progress import hidden


def votes(folder, llm, out):
    news = pd.read_csv(folder / "news_human_labels.csv.gz").sample(160, random_state=0)
    about = {"description": "The section of the newspaper that the story is from.", "quick": True}
    run = interp_probe.audit(data=news[["text", "label"]], judges=llm, out=out, **about)
    print(*(own.summary for own in run.findings if own.kind == "judges"))
    print(f"{(news.label != news.true_label).mean():.1%} differ from AG News's own labels.")


def rewrites(folder, llm, out):
    rows = pd.read_csv(folder / "service_balanced.csv.gz").sample(50, random_state=0)
    about = {"description": RESTAURANT, "corpus": rows.text.tolist(), "k": 1, "ranker": "local"}
    run = interp_probe.prune(
        data=rows, augment="Spanish,paraphrase,counterfactual", llm=llm, out=out, **about
    )
    print(run.to_frame("augmented"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("job", choices=["votes", "rewrites"])
    parser.add_argument("llm")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, hidden():
        {"votes": votes, "rewrites": rewrites}[options.job](options.folder, options.llm, scratch)
