"""Labels that are probably wrong, each with a suggestion and a reason."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from interp_probe.checks import class_names, noise, patterns, reasons
from interp_probe.checks.data import EXAMPLES, AuditData, excerpt
from interp_probe.checks.registry import (
    CLASSES,
    CheckResult,
    Earlier,
    Need,
    check,
    result_of,
    severity,
)
from interp_probe.checks.shortcuts import Artefact, SurfaceResult
from interp_probe.checks.views import held_out_views
from interp_probe.errors import counted
from interp_probe.policies import AuditPolicy
from interp_probe.results.audit import Finding, LabelErrors, Row, Severity, SuspectRow
from interp_probe.shortcuts.cues import without
from interp_probe.shortcuts.mining import CueRates
from interp_probe.support import stats

LEAST_TEXTS = 10
REVIEW_ROWS = (20, 200)  # least and most
FLIP_SHARE = 0.05

ENOUGH = Need(lambda data: len(data.texts) >= LEAST_TEXTS, f"it needs {LEAST_TEXTS} distinct texts")


@dataclass(frozen=True)
class Evidence:
    """All that the verdicts on labels rest on. The arrays have a line for each row of the data."""

    posterior: np.ndarray  # [rows, classes]: the true class
    belief: np.ndarray  # the same, by the text alone
    opinions: list[np.ndarray]  # scores of that shape, which owe nothing to the labels
    learned: list[int]  # the classes that the text predicts, whose labels can be faulted
    against: np.ndarray  # whether a row goes against a shortcut
    texts: list[str]  # the distinct ones, without the strong shortcuts
    auc: float
    zero_shot: bool


@dataclass(frozen=True)
class LabelResult(CheckResult):
    summary: LabelErrors | None = None
    review: Sequence[SuspectRow] = ()
    planted: tuple[np.ndarray, noise.NoiseModel] | None = None  # flipped labels, and their model
    evidence: Evidence | None = None


@check("label errors", [CLASSES, ENOUGH], after=["surface shortcuts"])
def label_errors(data: AuditData, earlier: Earlier) -> CheckResult:
    policy, artefacts = data.policy, result_of(earlier, SurfaceResult).artefacts
    # With the strong shortcuts left in, every row that goes against one would look mislabelled.
    strong = [artefact for artefact in artefacts if artefact.mined.gap >= policy.strong_gap]
    texts = [without(text, [artefact.mined.cue for artefact in strong]) for text in data.texts]
    labellings = [data.y, _flipped(data)] if data.settings.self_check else [data.y]
    model, *planted = _fit_models(data, texts, labellings, strong)
    members = [(data.y == c) * 1 for c in range(len(data.classes))]
    present = [c for c, own in enumerate(members) if 0 < own.sum() < len(own)]
    learned = [
        c for c in present if stats.beats_chance(members[c], model.belief[:, c], policy.chance)
    ]
    auc = float(np.mean([stats.auc(members[c], model.belief[:, c]) for c in present] or [0.5]))
    named = class_names.zero_shot(data, texts)
    trusted = named is not None and class_names.is_trusted(
        named, model.belief, data.y, policy.zero_shot
    )
    if trusted and named is not None:
        model = model.weighing(class_names.WEIGHT * named)
    evidence = Evidence(
        model.posterior(_evidence(data, model))[data.row_texts],
        model.belief[data.row_texts],
        [] if named is None else [named[data.row_texts]],
        learned,
        _against_shortcuts(data, artefacts),
        texts,
        auc,
        trusted,
    )
    result = verdicts(data, evidence)
    if result.summary and (unchecked := [data.classes[c] for c in present if c not in learned]):
        finding = _unpredictable(unchecked, result.summary, bool(strong))
        result = replace(result, findings=[finding, *result.findings])
    return replace(result, planted=(labellings[1], planted[0]) if planted else None)


def verdicts(data: AuditData, evidence: Evidence, read: Collection[int] = ()) -> LabelResult:
    """Rows that were `read` by a reviewer are settled: `evidence` is certain of them."""
    policy, texts, belief = data.policy, evidence.texts, evidence.belief
    is_given = np.arange(len(data.classes)) == data.row_labels[:, None]
    others, settled = evidence.posterior * ~is_given, np.isin(np.arange(len(belief)), list(read))
    scores, checkable = others.sum(axis=1), np.isin(data.row_labels, evidence.learned)
    flagged = (scores > policy.flag) & (checkable | settled)
    least_rate = float(np.mean(scores * flagged))
    if not read:
        # Slips from a common class make up more of a rare label. That orders rows, and flags none.
        sizes = np.bincount(data.row_labels)
        factor = np.minimum(sizes.max() / sizes[data.row_labels], policy.rarity)
        scores = factor * scores / (1 + (factor - 1) * scores)
    rival = (belief * ~is_given).max(axis=1)
    torn = (belief[is_given] < policy.ambiguous * rival) & (
        rival < policy.ambiguous * belief[is_given]
    )
    ambiguous = torn & checkable & ~flagged & ~settled
    against = evidence.against & ~flagged

    suggested, listed = others.argmax(axis=1), to_review(data, scores, flagged, read)
    rows = sorted({*listed, *np.flatnonzero(flagged).tolist()})
    why = reasons.explain(data, texts, rows, suggested, listed)
    names = {row: data.classes[suggested[row]] for row in why}
    review = [
        suspect(
            data,
            row,
            scores[row],
            names[row],
            why[row].text,
            why[row].spans(data.task.data.examples[row]),
        )
        for row in listed
    ]
    columns: dict[str, Sequence[Any]] = {
        "label_error_score": scores.tolist(),
        "flagged": flagged.tolist(),
        "ambiguous": ambiguous.tolist(),
        "suggested_label": [names.get(row) for row in range(len(scores))],
        "reason": [why[row].text if row in why else None for row in range(len(scores))],
        "against_shortcut": against.tolist(),
    }
    summary = LabelErrors(
        flagged=int(flagged.sum()),
        estimated_rate=least_rate,
        predictable=bool(evidence.learned),
        auc=evidence.auc,
        against_shortcut=int(against.sum()),
        histogram=np.histogram(scores, 10, (0, 1))[0].tolist(),
        ambiguous=int(ambiguous.sum()),
        zero_shot=evidence.zero_shot,
    )
    findings = [_finding(data, summary, review)] if flagged.any() else []
    findings += patterns.gathered(data, flagged, suggested)
    return LabelResult(findings, columns, summary, review, evidence=evidence)


def to_review(
    data: AuditData, scores: np.ndarray, flagged: np.ndarray, read: Collection[int] = ()
) -> list[int]:
    """The most suspect rows that are still unread. One of each text and label is enough."""
    firsts: dict[tuple[int, float], int] = {}
    for row in np.argsort(-scores, kind="stable").tolist():
        if row not in read:
            firsts.setdefault((data.row_texts[row], data.task.data.y[row]), row)
    rows = list(firsts.values())
    return rows[: np.clip(flagged[rows].sum(), *REVIEW_ROWS)]


def suspect(
    data: AuditData,
    row: int,
    score: float,
    suggested: str,
    reason: str,
    spans: Sequence[tuple[int, int]] = (),
) -> SuspectRow:
    own = data.task.data.take([row])
    shown = excerpt(row, own.labels[0], own.examples[0], spans)
    return SuspectRow(**vars(shown), score=float(score), suggested=suggested, reason=reason)


def _flipped(data: AuditData) -> np.ndarray:
    """Labels for the self-check."""
    rng = np.random.default_rng(data.settings.seed)
    chosen = rng.choice(len(data.y), max(round(FLIP_SHARE * len(data.y)), 1), replace=False)
    y = data.y.copy()
    y[chosen] = (y[chosen] + rng.integers(1, len(data.classes), len(chosen))) % len(data.classes)
    return y


def _unpredictable(classes: list[str], details: LabelErrors, cut: bool) -> Finding:
    which = "These labels"
    if details.predictable:
        which = (
            "The labels "
            + ", ".join(f'"{name}"' for name in classes[:5])
            + ", …" * (len(classes) > 5)
        )
    summary = (
        f"{which} cannot be predicted from the text{', once its shortcuts are cut out' * cut}, so "
        "none of them could be checked, and none is flagged. They may be random or out of step "
        "with the rows, or too few or too hard for the audit's models."
    )
    advice = "Read some rows, and check that each label stands beside its own text."
    level: Severity = "low" if details.predictable else "medium"
    return Finding(
        kind="unpredictable",
        severity=level,
        summary=summary,
        advice=advice,
        examples=[],
        details={"classes": classes},
    )


def _finding(data: AuditData, details: LabelErrors, review: list[SuspectRow]) -> Finding:
    summary = (
        f"{counted(details.flagged, 'row is', 'rows are')} more likely mislabelled than not. That "
        f"is at least {details.estimated_rate:.1%} of the labels. The true rate may be many times "
        "higher, since a mistake that is made consistently looks like a right label."
    )
    if details.ambiguous:
        summary += f" Another {counted(details.ambiguous, 'row fits', 'rows fit')} two classes."
    if (auc := details.auc or 0) < data.policy.weak_auc:
        summary += f" The labels are hard to predict (AUC {auc:.2f}), so both figures are rough."
    if against := details.against_shortcut:
        others = counted(against, "other row only goes", "other rows only go")
        summary += f" {others} against a shortcut."
    share, policy = details.flagged / len(data.row_labels), data.policy
    level = severity(share, policy.label_errors_high, policy.label_errors_medium)
    advice = (
        "Answer the rows of review.csv, and give it back with --reviewed to learn the true rate."
    )
    examples: list[Row] = [*review[:EXAMPLES]]
    return Finding(
        kind="label_errors",
        severity=level,
        summary=summary,
        advice=advice,
        examples=examples,
        details=details,
    )


def _fit_models(
    data: AuditData, texts: list[str], labellings: list[np.ndarray], strong: list[Artefact]
) -> list[noise.NoiseModel]:
    """A model for each labelling of the texts."""
    tables = held_out_views(data, texts, [np.eye(len(data.classes))[y] for y in labellings])
    models = []
    for y, table in zip(labellings, tables, strict=True):
        model = noise.fit(table, y)
        cues = [_as_view(cue, model) for cue in strong if _is_sound(cue, y, model, data.policy)]
        models.append(noise.fit(np.array([*table, *cues]), y) if cues else model)
    return models


def _is_sound(cue: Artefact, y: np.ndarray, model: noise.NoiseModel, policy: AuditPolicy) -> bool:
    """False if the rest of the text sides with the labels that go against the cue.

    That tells a shortcut, whose exceptions are right, from a keyword, whose exceptions are errors.
    """
    in_class = y == cue.target
    against = _against(cue.mined, cue.present, in_class)
    upheld = (model.belief[:, cue.target] > 1 / model.belief.shape[1]) == in_class
    return not (against.any() and upheld[against].mean() > policy.most_upheld)


def _as_view(cue: Artefact, model: noise.NoiseModel) -> np.ndarray:
    view = np.zeros_like(model.belief)
    view[:, cue.target] = (cue.present - cue.present.mean()) * np.sign(cue.mined.auc - 0.5)
    return view


def _evidence(data: AuditData, model: noise.NoiseModel) -> np.ndarray:
    """The votes for each text, discounted where copies of a row merely copy its label.

    Copies that were labelled separately disagree about twice as often as a label is wrong.
    """
    copies = data.votes.sum(axis=1, keepdims=True)
    repeated = copies[:, 0] > 1
    if not repeated.any():
        return data.votes
    disagreeing = np.mean((data.votes[repeated] > 0).sum(axis=1) > 1)
    separate = min(disagreeing / (2 * (1 - model.mixture.diagonal().mean())), 1)
    return np.asarray(data.votes / copies * (1 + separate * (copies - 1)))


def _against_shortcuts(data: AuditData, artefacts: Sequence[Artefact]) -> np.ndarray:
    against = np.zeros(len(data.row_labels), bool)
    for cue in artefacts:
        against |= _against(cue.mined, cue.present[data.row_texts], data.row_labels == cue.target)
    return against


def _against(mined: CueRates, has: np.ndarray, in_class: np.ndarray) -> np.ndarray:
    """Rows that show a cue, or lack it, as is rare for their class and usual in the other."""
    own, other = np.array(mined.rates)[in_class * 1], np.array(mined.rates)[1 - in_class]
    return np.where(has, own < other / 2, 1 - own < (1 - other) / 2)
