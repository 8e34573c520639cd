"""Prunes where a topic or a source goes with the label, and tests where it no longer does.

    python experiments/real_shortcuts.py FOLDER [--cases A,B] [--seeds 3]

FOLDER holds `service_*`, `staff_*`, `imdb_*` and `hate_train`; docs/results.md names their
sources. The other cases are resampled from public texts, so that 95% of one class and 5% of the
other have the topic. The groups are used for scoring only. The share is how much of the gap in
worst-group accuracy is closed between the unpruned probe and one trained with no shortcut.
"""

import argparse
import re
import tempfile
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd

import interp_probe
from interp_probe.data import benchmark
from interp_probe.support.progress import hidden

STRENGTH = 0.95
CLASS_ROWS, CELL_ROWS = 400, 100  # the most: of a class in training, and of a cell under shift
CHARACTERS = 200
FOLDERS = count()


def cut(column, end=False):
    """Whole words from the start of each text, or from its `end`."""
    words = rf"(?:^|\s)(.{{1,{CHARACTERS}}})\Z" if end else rf"^(.{{1,{CHARACTERS}}})(?:\s|\Z)"
    return column.str.extract(words, flags=re.DOTALL)[0]


def texts(name, negative=("0",), positive=("1",), end=False):
    """Two classes of a benchmark file."""
    rows = pd.DataFrame(
        zip(*benchmark._rows(f"cleaned_data/{name}"), strict=True), columns=["text", "label"]
    )
    rows = rows[rows.label.isin([*negative, *positive])]
    return pd.DataFrame(
        {"text": cut(rows.text, end), "label": rows.label.isin(positive) * 1}
    ).dropna()


def by_topic(rows, words):
    return rows.assign(group=rows.text.str.contains(rf"\b(?:{words})\b", case=False) * 1)


def by_source(rows, others):
    return pd.concat([rows.assign(group=1), others.assign(group=0)])


def resampled(rows, favoured, seed):
    """Rows with the shortcut, rows with none, and four equal cells that neither has seen."""
    rows = rows.drop_duplicates("text").sample(frac=1, random_state=0)
    cells = dict(list(rows.groupby(["label", "group"])))
    held = min(CELL_ROWS, min(map(len, cells.values())) // 3)
    usual = {key: key[1] == (key[0] == favoured) for key in cells}
    size = min(
        CLASS_ROWS,
        *(int((len(own) - held) / (STRENGTH if usual[key] else 0.5)) for key, own in cells.items()),
    )

    def draw(strength):
        parts = []
        for key, own in cells.items():
            pool = own[held:][: round(size * (STRENGTH if usual[key] else 0.5))]
            wanted = round(size * (strength if usual[key] else 1 - strength))
            parts.append(pool.sample(min(wanted, len(pool)), random_state=seed))
        return pd.concat(parts).sample(frac=1, random_state=seed)

    return draw(STRENGTH), draw(0.5), pd.concat(own[:held] for own in cells.values())


def given(name, folder, seed):
    parts = [pd.read_csv(folder / f"{name}_{p}.csv.gz") for p in ("train", "balanced", "shifted")]
    return [
        own.assign(label=own.label.eq("positive") * 1, group=own.group.eq("yes") * 1)
        for own in parts
    ]


def tweets(folder, seed):
    rows = texts("102_twt_emotion", ["sadness"], ["happiness"])
    return resampled(by_source(rows, texts("92_glue_sst2")), 1, seed)


def food(folder, seed):
    words = "food|restaurant|pizza|burgers?|chicken|menu|lunch|dinner|breakfast|eat|sushi|sandwich"
    return resampled(by_topic(texts("111_yelp_data", ["0", "1"], ["3", "4"]), words), 1, seed)


def films(folder, seed):
    products = texts("157_amazon_5star")
    return resampled(by_source(texts("113_movie_sent"), products), 0, seed)


def acting(folder, seed):
    reviews = pd.concat(pd.read_csv(folder / f"imdb_{part}.csv.gz") for part in ("train", "test"))
    rows = pd.DataFrame(
        {"text": cut(reviews.text), "label": reviews.label.str.lower().eq("positive") * 1}
    )
    words = "acting|acted|actors?|actress|cast|performances?|roles?|plays|played|stars|starring"
    return resampled(by_topic(rows.dropna(), words), 0, seed)


def chat(folder, seed):
    posts = pd.read_csv(folder / "hate_train.csv.gz")
    posts = posts.assign(label=posts.label.eq("hateful") * 1)
    return resampled(by_source(texts("95_toxic_is"), posts), 0, seed)


def europe(folder, seed):
    words = (
        r"europe\w*|british|britain|london|german\w*|france|french|paris|ital\w+|spain|russia\w*"
    )
    rows = texts("97_news_class", ["Technology", "Entertainment"], ["Politics", "Sport"])
    return resampled(by_topic(rows, words), 0, seed)


def showbiz(folder, seed):
    words = (
        "albums?|songs?|singers?|music|band|films?|movies?|actors?|actress|stars?|starring|series"
    )
    return resampled(
        by_topic(texts("56_wikidatasex_or_gender", ["female"], ["male"], True), words), 0, seed
    )


RESTAURANT = "The restaurant review is positive overall."
# The rows, the description, and the shortcut as a user would name it.
TUNING = {
    "service": (partial(given, "service"), RESTAURANT, "the service"),
    "staff": (partial(given, "staff"), RESTAURANT, "the staff"),
    "tweets": (tweets, "The text is positive in sentiment.", "tweets"),
    "food": (food, "The review is positive.", "food"),
}
UNTUNED = {
    "films": (films, "The review is very positive.", "films"),
    "acting": (acting, "The film review is positive.", "the acting"),
    "chat": (chat, "The text is hateful, sexual or harmful.", "requests to a chatbot"),
    "europe": (europe, "The news is about world affairs or sport.", "Europe"),
    "showbiz": (showbiz, "The person named at the end is a man, not a woman.", "music and films"),
}


def run_case(case, folder, seed, scratch):
    build, description, concept = case
    biased, balanced, shifted = build(folder, seed)

    def score(command, data, **options):
        out = f"{scratch}/{next(FOLDERS)}"
        command(data=data[["text", "label"]], pool="max", k=64, seed=seed, out=out, **options)
        right = np.array(interp_probe.load(out).predict(shifted.text), int) == shifted.label.values
        return pd.Series(right).groupby([shifted.label.values, shifted.group.values]).mean().min()

    return [
        score(interp_probe.probe, biased, methods="sae", ranking="raw"),
        score(interp_probe.probe, balanced, methods="sae", ranking="raw"),
        score(interp_probe.prune, biased, ignore_concept=concept),
        score(interp_probe.prune, biased, description=description),
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cases", default=",".join(["service", "staff", *UNTUNED]))
    parser.add_argument("--seeds", type=int, default=3)
    options, shares = parser.parse_args(), []
    print("| Case | Unpruned | No shortcut | Concept named | Description only | Gap closed |")
    with tempfile.TemporaryDirectory() as scratch, hidden():
        for name in options.cases.split(","):
            case = (TUNING | UNTUNED)[name]
            runs = [run_case(case, options.folder, seed, scratch) for seed in range(options.seeds)]
            unpruned, ceiling, *pruned = means = np.mean(runs, axis=0)
            shares.append((np.array(pruned) - unpruned) / (ceiling - unpruned))
            closed = "{:.0%} and {:.0%} |".format(*shares[-1])
            print(f"| {name} |", *(f"{mean:.3f} |" for mean in means), closed, flush=True)
    print(
        "Mean: {:.0%} with the concept named, {:.0%} with the description.".format(
            *np.mean(shares, 0)
        )
    )
