"""What LLMs make of the labels: whether classes fit their names, and votes on suspect rows."""

import math
from collections import Counter
from functools import partial
from typing import Any

import numpy as np

from interp_probe.checks.base import EXAMPLES, Audit, Finding, Skip, by_share
from interp_probe.llm import prompts, tokens
from interp_probe.llm.messages import Answer, CallFailed, Request, check_ids
from interp_probe.probes import search
from interp_probe.probes.linear import LogisticProbe, SparseProbe

CLASS_EXAMPLES = 16
MOST_CLASSES = 20
FEW_CLASSES, FEW_EXAMPLES = 4, 8  # of a call, where the window is small
MOST_CHARACTERS = 600
SUSPECTS, RANDOM_ROWS, TEXTS_A_CALL = 100, 200, 20
TRAIN_ROWS = 1024


class ClassReading(Answer):
    id: str
    about: str
    fits: bool


class ClassReadings(Answer):
    classes: list[ClassReading]


class Votes(Answer):
    labels: list[str]


def class_names(audit: Audit) -> list[Finding]:
    client = audit.explainer.interpreters.main_client
    if client is None:
        raise Skip("it needs an LLM: add --llm")
    codes = np.arange(len(audit.classes))[:MOST_CLASSES]
    requests = [_classes(audit, codes, CLASS_EXAMPLES)]
    if not client.fits(requests[0]):
        groups = np.array_split(codes, math.ceil(len(codes) / FEW_CLASSES))
        requests = [_classes(audit, group, FEW_EXAMPLES) for group in groups]
    readings: dict[str, ClassReading] = {}
    for outcome in client.insist(requests, "Reading the classes"):
        if outcome.answer is None:
            raise CallFailed(outcome.failure)
        readings |= {reading.id: reading for reading in outcome.answer.classes}
    return [
        Finding(
            "class_names",
            "medium",
            f'The class "{audit.classes[code]}" may not be what it is said to be. {client.name} '
            f"reads it as: {reading.about}",
            "Read some of its rows, then mend the name, the description or the data.",
            [audit.example(i) for i in np.flatnonzero(audit.y == code)[:EXAMPLES]],
        )
        for code in codes
        if not (reading := readings[f"class_{code}"]).fits
    ]


def _classes(audit: Audit, codes: np.ndarray, examples: int) -> Request[ClassReadings]:
    classes = {
        f"class_{code}": {
            "name": audit.classes[code],
            "texts": _shown(audit, np.flatnonzero(audit.y == code)[:examples]),
        }
        for code in codes
    }
    return prompts.build(
        "classes",
        ClassReadings,
        {"classes": classes, "dataset": audit.task.name, **_task(audit)},
        answer_tokens=100 * len(codes),
        max_tokens=4000 + 100 * len(codes),
        check=lambda answer: check_ids(list(classes), answer.classes),
    )


def judges(audit: Audit) -> list[Finding]:
    if not audit.settings.judges:
        raise Skip("no --judges were named")
    review = audit.extras.get("review", [])[:SUSPECTS]
    suspects = [int(audit.row_texts[entry["row"]]) for entry in review]
    # The suspects were chosen by probes, so probes are compared on rows that were chosen by lot.
    sample = list(range(min(RANDOM_ROWS, len(audit.texts) // 3)))
    voted = _vote(audit, sorted({*suspects, *sample}))
    if not voted:
        raise CallFailed("no text got a majority")
    for entry, text in zip(review, suspects, strict=True):
        entry["voted"] = voted.get(text)
    audit.columns["voted_label"] = [voted.get(text) for text in audit.row_texts.tolist()]
    overturned = [entry for entry in review if entry["voted"] not in (None, entry["label"])]
    sample = [text for text in sample if text in voted]
    disputed = [text for text in sample if voted[text] != audit.classes[audit.y[text]]]
    audit.extras["judges"] = {
        "judges": list(audit.settings.judges),
        "random_rows": len(sample),
        "disputed": len(disputed),
        "probes": _compare_probes(audit, sample, voted) if sample else [],
    }
    if not overturned and not disputed:
        return []
    summary = (
        f"The judges' majority (model-labelled) overturns {len(overturned)} of {len(review)} "
        f"suspect labels, and {len(disputed)} of {len(sample)} chosen at random."
    )
    severity = by_share(len(disputed) / max(len(sample), 1), 0.15, 0.05)
    return [
        Finding(
            "judges", severity, summary, "The review list shows each vote.", overturned[:EXAMPLES]
        )
    ]


def _vote(audit: Audit, texts: list[int]) -> dict[int, str]:
    """The label that most of the judges give each text. They see no label and no score."""
    batches = [texts[i : i + TEXTS_A_CALL] for i in range(0, len(texts), TEXTS_A_CALL)]
    ballot = partial(_ballot, audit)
    ballots: dict[int, Counter[str]] = {text: Counter() for text in texts}
    for name in audit.settings.judges:
        client = audit.explainer.interpreters.client(name)
        groups = [group for batch in batches for group in client.split(batch, ballot)]
        outcomes = client.ask([ballot(group) for group in groups], "Voting")
        for group, outcome in zip(groups, outcomes, strict=True):
            for text, label in zip(
                group, outcome.answer.labels if outcome.answer else [], strict=False
            ):
                ballots[text][label] += 1
    majority = len(audit.settings.judges) / 2
    return {
        text: label for text, votes in ballots.items() for label, n in votes.items() if n > majority
    }


def _ballot(audit: Audit, texts: list[int]) -> Request[Votes]:
    return prompts.build(
        "vote",
        Votes,
        {"classes": audit.classes, "texts": _shown(audit, texts), **_task(audit)},
        answer_tokens=50 + len(texts) * (4 + max(map(tokens.count, audit.classes))),
        check=partial(_check_votes, len(texts), audit.classes),
    )


def _compare_probes(audit: Audit, sample: list[int], voted: dict[int, str]) -> list[dict[str, Any]]:
    """The paper's CoLA table: probes learn the original labels, and are marked against both."""
    extractor, target = audit.explainer.extractor, audit.classes.index(audit.task.positive)
    train = [text for text in range(len(audit.texts)) if text not in voted][:TRAIN_ROWS]
    y = (audit.y == target).astype(int)
    if len(set(y[train])) < 2:
        return []
    majority = np.array([voted[text] == audit.task.positive for text in sample])
    disputed = majority != y[sample]
    probes = [("logistic", LogisticProbe(), "dense")]
    if extractor.source:
        probes += [(f"sae_k{k}", SparseProbe(k), "latents") for k in (128, 1)]
    table = []
    for name, probe, reads in probes:
        X = extractor.features(
            reads, [audit.texts[text] for text in train + sample], audit.settings.pool
        )
        said = search.fit(probe, X[: len(train)], y[train]).probe.predict(X[len(train) :])
        on_disputed = float(np.mean((said == majority)[disputed])) if disputed.any() else None
        accuracy = {
            "original": float(np.mean(said == y[sample])),
            "voted": float(np.mean(said == majority)),
        }
        table.append({"name": name, **accuracy, "disputed": on_disputed})
    return table


def _task(audit: Audit) -> dict[str, Any]:
    """With many classes and no --positive, the description is of the dataset, not of a class."""
    task = audit.task
    settled = len(audit.classes) == 2 or task.positive_by == "option"
    return {"task": task.description, "positive": task.positive if settled else None}


def _shown(audit: Audit, texts: Any) -> list[str]:
    half = MOST_CHARACTERS // 2
    whole = (audit.texts[text] for text in texts)
    return [
        text if len(text) <= MOST_CHARACTERS else f"{text[:half]} … {text[-half:]}"
        for text in whole
    ]


def _check_votes(count: int, classes: list[str], answer: Votes) -> str | None:
    fine = len(answer.labels) == count and set(answer.labels) <= set(classes)
    return None if fine else "did not give one of the labels for each text"
