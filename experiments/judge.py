"""Scores the local judge's "spurious" verdicts against 200 model-labelled latents and cues.

    python experiments/judge.py FOLDER [--tasks tuning|untuned] [--list]

FOLDER is as for `real_shortcuts.py`. `judge_labels.csv` holds the labels, which a language model
gave from the description, the class rates and two examples, as `--list` prints them. The
judge's thresholds were set on the tuning tasks.
"""

import argparse
from pathlib import Path

import pandas as pd
import real_shortcuts

from interp_probe.analyses.pruning import evidence
from interp_probe.config import PruneSettings
from interp_probe.data import benchmark, splits
from interp_probe.policies import PrunePolicy
from interp_probe.probes.ranking import rank_latents
from interp_probe.support.progress import hidden
from interp_probe.support.storage import digest

ROWS, SIGNALS, CUES, LEAST_GAP = 800, 20, 4, 0.1
TASKS = {
    "tuning": ["service", "tweets", "food", "141", "96"],
    "untuned": ["hate", "imdb", "films", "chat", "139"],
}
FILES = {
    "hate": ("hateful", "The text is hateful towards a group of people."),
    "imdb": ("positive", "The film review is positive."),
}


def rows(name, folder):
    if name.isdigit():
        task = benchmark.load(int(name))
        train = splits.split(task).train.first(ROWS)
        return {"text": train.examples, "label": train.y}, task.description
    if name in FILES:
        table, (positive, description) = pd.read_csv(folder / f"{name}_train.csv.gz"), FILES[name]
        table = table.assign(label=table.label.str.lower().eq(positive) * 1)
        return table.sample(ROWS, random_state=0)[["text", "label"]], description
    build, description, _ = (real_shortcuts.TUNING | real_shortcuts.UNTUNED)[name]
    return build(folder, 0)[0][:ROWS][["text", "label"]], description


def prepared(name, folder):
    """The strongest cues and latents of a task."""
    data, description = rows(name, folder)
    settings = PruneSettings(data=data, description=description)
    context = evidence.prepare(settings, PrunePolicy(shortcut_gap=LEAST_GAP))[2]
    cues = evidence.find_cues(context)[1][:CUES]
    X = context.latents(context.train.examples)
    return context, X, rank_latents(X, context.train)[: SIGNALS - len(cues)].tolist(), cues


def verdicts(name, folder):
    """Each signal's key, its verdict, and what a labeller is shown."""
    context, X, latents, cues = prepared(name, folder)
    explained, judged, _ = evidence.review(context, X, latents, context.ranker)
    for latent in latents:
        examples = [example.marked for example in explained[latent].evidence.firing[:2]]
        yield str(latent), judged[latent], f"{explained[latent].rule} {examples}"
    for suspect in evidence.judge_cues(context, cues, context.train, ()):
        key = f"cue {digest(suspect.name)[:6]}"
        yield key, suspect.judgement, f"{suspect.name} {suspect.rates.rates}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tasks", choices=TASKS, default="untuned")
    parser.add_argument("--list", action="store_true")
    options = parser.parse_args()
    with hidden():
        found = pd.DataFrame(
            [
                (name, key, judgement.verdict, shown)
                for name in TASKS[options.tasks]
                for key, judgement, shown in verdicts(name, options.folder)
            ],
            columns=["task", "signal", "verdict", "shown"],
        )
    table = found.merge(pd.read_csv(Path(__file__).with_name("judge_labels.csv"), dtype=str))
    if options.list:
        print(table.to_csv(index=False))
    print(pd.crosstab([table.task, table.spurious], table.verdict))
    said, truth = table.verdict == "spurious", table.spurious == "1"
    print(
        f'Of {len(table)} signals, "spurious" is right for {truth[said].sum()} of {said.sum()}, '
        f"and catches {said[truth].sum()} of {truth.sum()}."
    )
