"""Does the first finding of `investigate` name the true fault? Twelve cases, three with none.

    python experiments/investigations.py FOLDER [--cases tuning|untuned|A,B] [--exchange DIR]

FOLDER is as for `real_shortcuts.py`. With --exchange, each case gets a folder of its own there,
named so that it gives nothing away; run again until no case is waiting. A finding names the fault
if it is of the right kind and, where the fault has rows, is about much the same ones.
"""

import argparse
import random
import re
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import real_shortcuts

import interp_probe
from interp_probe.data import benchmark, splits
from interp_probe.latents import translate
from interp_probe.llm.exchange import Waiting
from interp_probe.support.progress import hidden
from interp_probe.support.storage import digest

SST2 = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
POSITIVE = "The review is positive."


def rows(task, count=1200):
    """A task's distinct short texts, and its description."""
    loaded = benchmark.load(task)
    data = splits.distinct(loaded.data)[0]
    table = pd.DataFrame({"text": real_shortcuts.cut(pd.Series(data.examples)), "label": data.y})
    table = table.dropna().drop_duplicates("text").sample(frac=1, random_state=0)
    return table[:count].reset_index(drop=True), loaded.description


def says(pattern, *kinds):
    return lambda own: own.kind in kinds and bool(re.search(pattern, own.summary, re.IGNORECASE))


def planted(task, cue, strength, folder):
    data, description = rows(task, 900)
    rng = random.Random(0)

    def put(text):
        words = text.split(" ")
        words.insert(rng.randrange(len(words) + 1), cue)
        return " ".join(words)

    has = [(rng.random() < strength) == bool(label) for label in data.label]
    data.loc[has, "text"] = data.text[has].map(put)
    return {"data": data, "description": description}, says(re.escape(cue), "shortcut")


def topic(case, words, folder):
    build, description, _ = (real_shortcuts.TUNING | real_shortcuts.UNTUNED)[case]
    biased, _, shifted = (own[["text", "label"]] for own in build(folder, 0))
    return {"data": biased, "shifted": shifted, "description": description}, says(words, "shortcut")


def leak(task, folder):
    data, description = rows(task, 900)
    copies = data[:600].sample(75, random_state=0)
    test = pd.concat([data[600:], copies.assign(text=copies.text.str.lower() + " ")])
    return {"data": data[:600], "test": test, "description": description}, says("", "leak")


def mislabelled(source, words, description, folder):
    data = source().sample(frac=1, random_state=0).drop_duplicates("text")[:1500]
    inside = data.text.str.contains(rf"\b(?:{words})\b", case=False)
    data = data.assign(label=(data.label ^ inside) * 1)
    return {"data": data, "description": description}, says(words, "mislabelled")


def negation(things, verb, folder):
    """Statements about what kind of thing something is, and the same with "not"."""
    people = ["Ann", "Ben", "Carla", "Dev", "Emil", "Fay", "Gus", "Hana", "Ivo", "Jun"]
    rng = random.Random(0)

    def table(word, count):
        made = []
        for _ in range(count):
            kind, other = rng.sample(list(things), 2)
            true = rng.random() < 0.5
            thing = rng.choice(things[kind if true else other].split())
            text = f"{rng.choice(people)} {verb} that a {thing} is {word}{kind}."
            made.append((text, int(true != bool(word))))
        return pd.DataFrame(made, columns=["text", "label"]).drop_duplicates("text")

    about = {"data": table("", 900), "shifted": table("not ", 300), "pool": "last"}
    return about | {"description": "The statement is true."}, says(r'"(is )?not\b', "shift")


def negated_reviews(folder):
    good = "good great tasty friendly clean lovely fresh pleasant excellent helpful"
    bad = "bad awful bland rude dirty terrible stale unpleasant poor slow"
    nouns = "food soup room waiter service coffee hotel bread staff breakfast pasta bar"
    good, bad, things = map(str.split, (good, bad, nouns))
    starts = ["", "Honestly, ", "Last night ", "We thought ", "On Sunday ", "In the end "]
    rng = random.Random(0)

    def table(word, count):
        made = [
            (f"{rng.choice(starts)}the {rng.choice(things)} was {word}{rng.choice(own)}.", label)
            for _ in range(count // 2)
            for own, label in ((good, int(not word)), (bad, int(bool(word))))
        ]
        return pd.DataFrame(made, columns=["text", "label"]).drop_duplicates("text")

    about = {"data": table("", 800), "shifted": table("not ", 240), "description": POSITIVE}
    return about, says(r'"(was )?not\b', "shift")


def language(task, name, folder):
    data, description = rows(task, 960)
    shifted = data[800:].assign(text=translate._locally(data.text[800:].tolist(), name))
    about = {"data": data[:800], "shifted": shifted, "description": description}
    return about, says(f"{name}|another language", "shift")


def distilbert(folder):
    """Nobody knows its true fault, so any confirmed weak spot counts."""
    about = {"data": folder / "imdb_shifted.csv.gz", "classifier": SST2, "max_tokens": 512}
    return about | {"description": "The film review is positive."}, says("", "errors")


def random_errors(task, folder):
    data, description = rows(task, 1500)
    flips = np.random.default_rng(0).random(len(data)) < 0.2
    data = data.assign(predicted=data.label ^ flips)
    return {"data": data, "prediction_column": "predicted", "description": description}, None


def sound(task, folder):
    data, description = rows(task)
    return {"data": data[:900], "shifted": data[900:], "description": description}, None


def balanced(name, folder):
    data = pd.read_csv(folder / f"{name}_balanced.csv.gz")[["text", "label"]]
    return {"data": data, "description": real_shortcuts.RESTAURANT}, None


YELP = partial(real_shortcuts.texts, "111_yelp_data", ["0", "1"], ["3", "4"])
NEWS = partial(real_shortcuts.texts, "97_news_class", ["Technology"], ["Sport"])
THINGS = {
    "an animal": "dog cat horse rabbit goat sheep wolf tiger zebra mouse",
    "a fruit": "pear banana mango peach cherry lemon plum melon grape lime",
    "a vehicle": "truck bus tractor car van train taxi tram scooter ferry",
}
CASES = {
    "tuning": {
        "banana": partial(planted, 92, "banana", 0.9),
        "service": partial(topic, "service", "service|waiter|staff|server"),
        "copies": partial(leak, 92),
        "pizza": partial(mislabelled, YELP, "pizza|burgers?|sushi", POSITIVE),
        "kinds": partial(negation, THINGS, "says"),
        "French": partial(language, 92, "French"),
        "random": partial(random_errors, 92),
        "sound": partial(sound, 149),
    },
    "untuned": {
        "planted word": partial(planted, 96, "meanwhile", 0.85),
        "planted tag": partial(planted, 141, "[rt]", 0.95),
        "films": partial(topic, "films", "film|movie|bought|product"),
        "staff": partial(topic, "staff", "service|waiter|waitress|staff|server|rude"),
        "leak": partial(leak, 139),
        "mislabelled": partial(
            mislabelled, NEWS, "tennis|golf|olympics?", "The news is about sport."
        ),
        "negation": negated_reviews,
        "German": partial(language, 139, "German"),
        "distilbert": distilbert,
        "random errors": partial(random_errors, 141),
        "no shift": partial(sound, 139),
        "no shortcut": partial(balanced, "staff"),
    },
}


def report(name, about, names_it, llm=None):
    with tempfile.TemporaryDirectory() as scratch, hidden():
        try:
            run = interp_probe.investigate(**about, llm=llm, out=scratch)
        except Waiting:
            return f"| {name} | waiting in {llm} |"
    first = next((own for own in run.findings if own.confirmed), None)
    right = bool(first and names_it(first)) if names_it else not first
    calls = run.llm.calls + run.llm.cached if run.llm else 0
    return f"| {name} | {right} | {calls} | {len(run.transcript)} | {run.verdict} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cases", default="untuned")
    parser.add_argument("--exchange", type=Path)
    options = parser.parse_args()
    every = CASES["tuning"] | CASES["untuned"]
    print("| Case | Right | LLM calls | Tool calls | First finding |")
    for name in CASES.get(options.cases) or options.cases.split(","):
        llm = options.exchange and f"exchange/{options.exchange / digest(name)[:6]}"
        print(report(name, *every[name](options.folder), llm), flush=True)
