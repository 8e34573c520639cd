"""The check of labels again, in the light of a review's answers."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from sklearn.preprocessing import normalize

from interp_probe.checks.data import EXAMPLES, AuditData, excerpt
from interp_probe.checks.labels import Evidence, LabelResult, verdicts
from interp_probe.checks.registry import severity
from interp_probe.results.audit import Confusion, Finding, LabelErrors, Review
from interp_probe.review import learning, sampling
from interp_probe.review.sampling import Lot
from interp_probe.review.sheets import UNSURE, Answer

MOST_CONFUSIONS = 5
UNCHECKED = LabelErrors(flagged=0, estimated_rate=0, auc=None, against_shortcut=0)


def draw(data: AuditData, labels: LabelResult, answers: Mapping[int, Answer]) -> dict[int, Lot]:
    """The next rows to read."""
    given = data.task.data.labels
    scores = np.nan_to_num(
        np.array(labels.columns.get("label_error_score", [0] * len(given)), float)
    )
    wrong = sum(_wrong(given, answers).values())
    unread = ~np.isin(np.arange(len(given)), list(answers))
    return sampling.draw(scores, unread, wrong, data.settings.seed)


def revised(
    data: AuditData,
    labels: LabelResult,
    answers: Mapping[int, Answer],
    by: Literal["reviewer", "judges"],
) -> LabelResult:
    given, findings = data.task.data.labels, labels.findings
    wrong = _wrong(given, answers)
    confusions = []
    if labels.evidence:
        evidence = _learned(data, labels.evidence, answers)
        labels, confusions = verdicts(data, evidence, answers), _confusions(data, evidence)
        findings = [*(own for own in findings if own.kind == "unpredictable"), *labels.findings]
    columns: dict[str, Any] = {name: list(cells) for name, cells in labels.columns.items()}
    columns["reviewed_label"] = [None] * len(given)
    scores = columns.setdefault("label_error_score", [None] * len(given))
    flagged = columns.setdefault("flagged", [False] * len(given))
    for row, answer in answers.items():
        scores[row], flagged[row] = float(wrong[row]), wrong[row]
        columns["reviewed_label"][row] = answer.label
    lots = [(own.lot, wrong[row]) for row, own in answers.items()]
    rate, low, high = sampling.error_rate(lots, len(given))
    review = Review(
        by=by,
        answered=len(answers),
        wrong=sum(wrong.values()),
        unsure=sum(own.label == UNSURE for own in answers.values()),
        confusions=confusions,
    )
    figures: Any = {"estimated_rate": rate, "low": low, "high": high, "flagged": sum(flagged)}
    summary = replace(labels.summary or UNCHECKED, review=review, **figures)
    finding = _finding(data, summary, review, [row for row in wrong if wrong[row]], any(dict(lots)))
    return replace(
        labels,
        findings=[finding, *(own for own in findings if own.kind != finding.kind)],
        columns=columns,
        summary=summary,
        review=[own for own in labels.review if own.row not in answers],
    )


def _wrong(given: list[str], answers: Mapping[int, Answer]) -> dict[int, bool]:
    return {row: own.label not in (UNSURE, given[row]) for row, own in answers.items()}


def _learned(data: AuditData, evidence: Evidence, answers: Mapping[int, Answer]) -> Evidence:
    codes = {row: data.classes.index(a.label) for row, a in answers.items() if a.label != UNSURE}
    known = {row: int(data.row_labels[row]) for row in answers} | codes
    meanings = data.encoder.dense(evidence.texts, "mean")
    meanings = normalize(meanings - meanings.mean(axis=0))[data.row_texts]
    opinions = [*evidence.opinions, evidence.belief]
    chances = learning.true_classes(evidence.posterior, data.row_labels, meanings, known, opinions)
    return replace(evidence, posterior=chances)


def _confusions(data: AuditData, evidence: Evidence) -> list[Confusion]:
    eye = np.eye(len(data.classes))
    counts = (eye[data.row_labels].T @ evidence.posterior * (1 - eye)).round().astype(int)
    order = (divmod(int(i), len(eye)) for i in np.argsort(-counts, axis=None)[:MOST_CONFUSIONS])
    return [
        Confusion(label=data.classes[i], true=data.classes[j], rows=int(counts[i, j]))
        for i, j in order
        if counts[i, j] and evidence.posterior[data.row_labels == i, j].max() > data.policy.flag
    ]


def _finding(
    data: AuditData, details: LabelErrors, review: Review, wrong: list[int], sampled: bool
) -> Finding:
    rows, rate, policy = data.task.data, details.estimated_rate, data.policy
    who = "The review" if review.by == "reviewer" else "The judges' vote (model-labelled)"
    found = f"{who} found {review.wrong:,} wrong labels in {review.answered:,} rows."
    summary = f"{found} None of those rows was in the random sample, so the rate is unknown."
    if sampled:
        summary = (
            f"About {rate:.1%} of the labels are wrong (95% interval {details.low:.1%} to "
            f"{details.high:.1%}). {found}"
        )
    if review.unsure:
        summary += f" Another {review.unsure:,} could not be decided, and count as right."
    mend = "Add --cleaned for a copy with the corrected labels"
    if data.settings.cleaned:
        mend = "Train on cleaned.jsonl, which has the corrected labels"
    return Finding(
        kind="label_errors",
        severity=severity(rate, policy.label_errors_high, policy.label_errors_medium),
        summary=summary,
        advice=f"{mend}, and answer the new review.csv to find more.",
        examples=[
            excerpt(row, rows.take([row]).labels[0], rows.examples[row]) for row in wrong[:EXAMPLES]
        ],
        details=details,
    )
