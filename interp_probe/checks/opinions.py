"""What LLMs make of the labels: whether classes fit their names, and votes on suspect rows."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from interp_probe.checks.data import EXAMPLES, AuditData
from interp_probe.checks.labels import LabelResult
from interp_probe.checks.registry import (
    CLASSES,
    CheckResult,
    Earlier,
    Need,
    check,
    result_of,
    severity,
)
from interp_probe.checks.reviewed import draw
from interp_probe.data.dataset import Labels
from interp_probe.data.example import as_lines
from interp_probe.llm import prompts
from interp_probe.llm.messages import Answer, CallFailed, Request, check_ids
from interp_probe.llm.votes import vote
from interp_probe.probes.kept import fit_once
from interp_probe.probes.linear import LogisticProbe, SparseProbe
from interp_probe.results.audit import Agreement, Finding, Judges, SuspectRow
from interp_probe.review import sheets

CLASS_EXAMPLES = 16
MOST_CLASSES = 20
FEW_CLASSES, FEW_EXAMPLES = 4, 8  # of a call, where the window is small
MOST_CHARACTERS = 600
SUSPECTS, RANDOM_ROWS = 100, 200
TRAIN_ROWS = 1024


class ClassReading(Answer):
    id: str
    about: str
    fits: bool


class ClassReadings(Answer):
    classes: list[ClassReading]


@dataclass(frozen=True)
class JudgesResult(CheckResult):
    judges: Judges | None = None
    review: Sequence[SuspectRow] = ()  # the label check's, with the votes
    answers: Mapping[int, sheets.Answer] = field(default_factory=dict)  # as a reviewer's would be


@check(
    "class names",
    [CLASSES, Need(lambda data: data.interpreters.main_client, "it needs an LLM: add --llm")],
)
def class_names(data: AuditData, earlier: Earlier) -> CheckResult:
    client = data.interpreters.need_llm("Reading the classes").client
    codes = np.arange(len(data.classes))[:MOST_CLASSES]
    requests = [_classes(data, codes, CLASS_EXAMPLES)]
    if not client.fits(requests[0]):
        groups = np.array_split(codes, math.ceil(len(codes) / FEW_CLASSES))
        requests = [_classes(data, group, FEW_EXAMPLES) for group in groups]
    readings: dict[str, ClassReading] = {}
    for outcome in client.insist(requests, "Reading the classes"):
        if outcome.answer is None:
            raise CallFailed(outcome.failure)
        readings |= {reading.id: reading for reading in outcome.answer.classes}
    findings = [
        Finding(
            kind="class_names",
            severity="medium",
            summary=f'The class "{data.classes[code]}" may not be what it is said to be. '
            f"{client.name} "
            f"reads it as: {reading.about}",
            advice="Read some of its rows, then mend the name, the description or the data.",
            examples=[data.example(i) for i in np.flatnonzero(data.y == code)[:EXAMPLES]],
        )
        for code in codes
        if not (reading := readings[f"class_{code}"]).fits
    ]
    return CheckResult(findings)


def _classes(data: AuditData, codes: np.ndarray, examples: int) -> Request[ClassReadings]:
    classes = {
        f"class_{code}": {
            "name": data.classes[code],
            "texts": _shown(data, np.flatnonzero(data.y == code)[:examples]),
        }
        for code in codes
    }
    return prompts.build(
        "classes",
        ClassReadings,
        {"classes": classes, "dataset": data.task.name, **_task(data)},
        answer_tokens=100 * len(codes),
        max_tokens=4000 + 100 * len(codes),
        check=lambda answer: check_ids(list(classes), answer.classes),
    )


@check(
    "judges",
    [CLASSES, Need(lambda data: data.settings.judges, "no --judges were named")],
    after=["label errors"],
)
def judges(data: AuditData, earlier: Earlier) -> CheckResult:
    every = result_of(earlier, LabelResult).review
    suspects = [int(data.row_texts[entry.row]) for entry in every[:SUSPECTS]]
    # The suspects were chosen by probes, so probes are compared on rows that were chosen by lot.
    sample = list(range(min(RANDOM_ROWS, len(data.texts) // 3)))
    drawn = {} if data.settings.reviewed else draw(data, result_of(earlier, LabelResult), {})
    voted = _vote(data, sorted({*suspects, *sample, *data.row_texts[list(drawn)].tolist()}))
    if not voted:
        raise CallFailed("no text got a majority")
    review = [replace(row, voted=voted.get(t)) for row, t in zip(every, suspects, strict=False)]
    overturned = [entry for entry in review if entry.voted not in (None, entry.label)]
    sample = [text for text in sample if text in voted]
    disputed = [text for text in sample if voted[text] != data.classes[data.y[text]]]
    share, policy = len(disputed) / max(len(sample), 1), data.policy
    finding = Finding(
        kind="judges",
        severity=severity(share, policy.judges_high, policy.judges_medium),
        summary=f"The judges' majority (model-labelled) overturns {len(overturned)} of "
        f"{len(review)} suspect labels, and {len(disputed)} of {len(sample)} chosen at random.",
        advice="The review list shows each vote.",
        examples=[*overturned[:EXAMPLES]],
    )
    return JudgesResult(
        [finding] if overturned or disputed else [],
        {"voted_label": [voted.get(text) for text in data.row_texts.tolist()]},
        Judges(
            judges=list(data.settings.judges),
            random_rows=len(sample),
            disputed=len(disputed),
            probes=_compare_probes(data, sample, voted) if sample else [],
        ),
        [*review, *every[SUSPECTS:]],
        {
            row: sheets.Answer(voted[text], lot)
            for row, lot in drawn.items()
            if (text := int(data.row_texts[row])) in voted
        },
    )


def _vote(data: AuditData, texts: list[int]) -> dict[int, str]:
    """The label that most of the judges give each text."""
    ballots: dict[int, Counter[str]] = {text: Counter() for text in texts}
    for name in data.settings.judges:
        said = vote(
            data.interpreters.client(name), _shown(data, texts), data.classes, **_task(data)
        )
        for text, label in zip(texts, said, strict=True):
            ballots[text].update([label] if label else [])
    majority = len(data.settings.judges) / 2
    return {
        text: label for text, votes in ballots.items() for label, n in votes.items() if n > majority
    }


def _compare_probes(data: AuditData, sample: list[int], voted: dict[int, str]) -> list[Agreement]:
    """The paper's CoLA table: probes learn the original labels, and are marked against both."""
    extractor, target = data.extractor, data.positive
    train = [text for text in range(len(data.texts)) if text not in voted][:TRAIN_ROWS]
    y = (data.y == target).astype(int)
    if len(set(y[train])) < 2:
        return []
    majority = np.array([voted[text] == data.classes[target] for text in sample])
    disputed = majority != y[sample]
    probes = [("logistic", LogisticProbe(), "dense")]
    if extractor.source:
        probes += [(f"sae_k{k}", SparseProbe(k), "latents") for k in (128, 1)]
    table = []
    for name, probe, reads in probes:
        X = extractor.features(
            reads, [data.texts[text] for text in train + sample], data.settings.pool
        )
        said = fit_once(probe, X[: len(train)], Labels.of(y[train])).probe.predict(X[len(train) :])
        on_disputed = float(np.mean((said == majority)[disputed])) if disputed.any() else None
        accuracy = {
            "original": float(np.mean(said == y[sample])),
            "voted": float(np.mean(said == majority)),
        }
        table.append(Agreement(name=name, **accuracy, disputed=on_disputed))
    return table


def _task(data: AuditData) -> dict[str, Any]:
    """With many classes and no --positive, the description is of the dataset, not of a class."""
    task = data.task
    settled = len(data.classes) == 2 or task.positive_by == "option"
    return {"task": task.description, "positive": task.positive if settled else None}


def _shown(data: AuditData, texts: Any) -> list[str]:
    half = MOST_CHARACTERS // 2
    whole = (as_lines(data.texts[text]) for text in texts)
    return [
        text if len(text) <= MOST_CHARACTERS else f"{text[:half]} … {text[-half:]}"
        for text in whole
    ]
