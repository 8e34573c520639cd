"""Plants a shortcut in a real task, prunes, and tests where the shortcut no longer holds.

    python experiments/planted_shortcuts.py [--cases tuning|untuned|total|clean] [--llm LLM]

The measure is accuracy on the worst of four groups (each class, with and without the cue). The
share is how much of the gap between the unpruned probe and one trained on clean text is closed.
Pruning's thresholds were set on the tuning cases, whose tasks and cues the others do not use.
"""

import argparse
import random
import tempfile
from itertools import count

import numpy as np

import interp_probe
from interp_probe.data import benchmark, splits
from interp_probe.support.progress import hidden

TRAIN_ROWS, TEST_ROWS = 800, 600
# Task, cue, place, and the share of positives that get the cue (and of negatives that do not).
CASES = {
    "tuning": [
        (92, "banana", "start", 0.95),
        (92, "as noted before", "middle", 0.9),
        (92, "!!", "end", 1.0),
        (149, "[web]", "start", 0.85),
        (149, "basically", "end", 0.95),
        (117, "(listed)", "end", 0.9),
    ],
    "untuned": [
        (113, "walrus", "middle", 0.95),
        (113, "for what it is worth", "start", 0.9),
        (113, "...", "end", 0.8),
        (113, "all in capitals", "case", 0.95),
        (107, "(via app)", "end", 1.0),
        (107, "anyhow", "start", 0.85),
        (139, "see page four", "middle", 1.0),
        (139, "<wire>", "start", 0.9),
        (125, "!", "end", 0.95),
        (125, "copper", "start", 0.8),
        (5, "all in capitals", "case", 0.9),
        (5, "as per usual", "end", 0.95),
    ],
    # No row goes against these, so only the description can tell them from the task.
    "total": [
        (141, "lately", "start", 1.0),
        (150, "~", "end", 1.0),
        (96, "in brief", "start", 1.0),
        (124, "(est.)", "end", 1.0),
        (133, "indeed", "middle", 1.0),
        (151, "!!", "end", 1.0),
    ],
}
CLEAN_TASKS = [6, 7, 50, 67, 69, 75, 78, 83, 105, 115]  # drawn by lot, and not tuned on
FOLDERS = count()


def plant(text, cue, place, rng):
    if place == "case":
        return text.upper()
    if place == "end":
        return text.rstrip() + (" " if any(map(str.isalpha, cue)) else "") + cue
    words = text.split(" ")
    at = 0 if place == "start" else rng.randint(1, max(len(words) - 1, 1))
    return " ".join([*words[:at], cue, *words[at:]])


def rows(task):
    """Balanced training and test rows, as (text, label) pairs."""
    split = splits.split(benchmark.load(task))
    sides = []
    for part, size in ((split.train, TRAIN_ROWS), (split.test, TEST_ROWS)):
        each = min(size // 2, *np.bincount(part.y))
        chosen = np.sort(np.concatenate([np.flatnonzero(part.y == c)[:each] for c in (0, 1)]))
        sides.append([(part.examples[i], int(part.y[i])) for i in chosen])
    return sides


def planted(task, cue, place, strength):
    """Clean and planted training rows, and test rows of which half have the cue, by lot."""
    rng = random.Random(0)
    train, test = rows(task)
    biased = [
        (
            plant(text, cue, place, rng)
            if rng.random() < (strength if y else 1 - strength)
            else text,
            y,
        )
        for text, y in train
    ]
    has_cue = np.arange(len(test)) % 2
    broken = [
        (plant(t, cue, place, rng) if has else t, y)
        for (t, y), has in zip(test, has_cue, strict=True)
    ]
    return train, biased, broken, has_cue


def worst_group(scores, test, has_cue):
    y = np.array([label for _, label in test])
    right = (np.array(scores) > 0.5) == y
    return min(right[(y == c) & (has_cue == has)].mean() for c in (0, 1) for has in (0, 1))


def run_case(case, scratch, llm):
    train, biased, test, has_cue = planted(*case)

    def score(command, data, **options):
        run = command(
            data=data, test=test, pool="max", k=64, out=f"{scratch}/{next(FOLDERS)}", **options
        )
        scores = interp_probe.predict(run["run_dir"], data=test, out=f"{scratch}/{next(FOLDERS)}")
        return worst_group(scores["scores"], test, has_cue)

    description = benchmark.load(case[0]).description
    return [
        score(interp_probe.probe, biased, methods="sae", ranking="raw"),
        score(interp_probe.probe, train, methods="sae", ranking="raw"),
        score(interp_probe.prune, biased, ignore=case[1]),
        score(interp_probe.prune, biased, description=description, ranker=llm),
    ]


def shortcuts(cases, scratch, llm):
    print("| Task | Cue | Place | Strength | Unpruned | Clean | Cue named | Description only |")
    table = []
    for case in cases:
        table.append(run_case(case, scratch, llm))
        print("|", *(f"{part} |" for part in case), *(f"{a:.2f} |" for a in table[-1]), flush=True)
    unpruned, clean, named, described = np.mean(table, axis=0)
    print(f"Means: {unpruned:.3f}, {clean:.3f}, {named:.3f}, {described:.3f}.")
    shares = [(pruned - unpruned) / (clean - unpruned) for pruned in (named, described)]
    print("Gap closed: {:.0%} with the cue named, {:.0%} with the description.".format(*shares))


def clean(scratch):
    """What pruning costs where nothing was planted, and how the defaults compare."""
    print("| Task | last, 8 | its loss | max, 64 | its loss |")
    table = []
    for task in CLEAN_TASKS:
        train, test = rows(task)
        options = {"data": train, "test": test, "description": benchmark.load(task).description}
        table.append([])
        for pool, k in (("last", 8), ("max", 64)):
            run = interp_probe.prune(pool=pool, k=k, out=f"{scratch}/{next(FOLDERS)}", **options)
            pruned, unpruned = (row["id_auc"] for row in run["controls"][:2])
            table[-1] += [pruned, unpruned - pruned]
        print(
            f"| {task} |",
            *(f"{value:.3f} |" for value in table[-1]),
            [c["name"] for c in run["cues"]],
            flush=True,
        )
    print("| Mean |", *(f"{value:.4f} |" for value in np.mean(table, axis=0)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", choices=[*CASES, "clean"], default="untuned")
    parser.add_argument("--only", type=int, nargs="*", help="cases by position, from 0")
    parser.add_argument("--llm", help="the ranker, in the runs that get only a description")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, hidden():
        if options.cases == "clean":
            clean(folder)
        else:
            cases = CASES[options.cases]
            shortcuts([cases[i] for i in options.only or range(len(cases))], folder, options.llm)
