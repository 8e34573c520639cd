"""Labels that are probably wrong, each with a suggestion and a reason."""

from contextlib import nullcontext
from typing import Any

import numpy as np

from interp_probe.checks import noise, reasons, self_check
from interp_probe.checks.base import EXAMPLES, Artefact, Audit, Finding, Severity, Skip, by_share
from interp_probe.checks.views import KernelRidge, views
from interp_probe.errors import counted
from interp_probe.shortcuts.cues import without
from interp_probe.shortcuts.mining import CueRates
from interp_probe.support import stats, threads
from interp_probe.support.progress import track

LEAST_TEXTS = 10
REVIEW_ROWS = (20, 200)  # least and most
WEAK_AUC = 0.7
STRONG_GAP = 0.5
MOST_UPHELD = 0.5
CHANCE = 0.001  # of taking noise for a class that the text predicts


def label_errors(audit: Audit) -> list[Finding]:
    if len(audit.texts) < LEAST_TEXTS:
        raise Skip(f"it needs {LEAST_TEXTS} distinct texts")
    # With the strong shortcuts left in, every row that goes against one would look mislabelled.
    strong = [artefact for artefact in audit.artefacts if artefact.mined.gap >= STRONG_GAP]
    texts = [without(text, [artefact.mined.cue for artefact in strong]) for text in audit.texts]
    labellings = [audit.y, self_check.flip(audit)] if audit.settings.self_check else [audit.y]
    model, *planted = _fit_models(audit, texts, labellings, strong)
    if planted:
        audit.planted = (labellings[1], planted[0])

    posterior = model.posterior(_evidence(audit, model))[audit.row_texts]
    others = posterior * (np.arange(len(audit.classes)) != audit.row_labels[:, None])
    scores = others.sum(axis=1)
    # A label can be faulted only in a class that the text is shown to predict.
    members = [(audit.y == c) * 1 for c in range(len(audit.classes))]
    present = [c for c, own in enumerate(members) if 0 < own.sum() < len(own)]
    learned = [c for c in present if stats.beats_chance(members[c], model.belief[:, c], CHANCE)]
    flagged = (scores > 0.5) & np.isin(audit.row_labels, learned)
    against = _against_shortcuts(audit) & ~flagged
    audit.columns |= {"label_error_score": scores.tolist(), "flagged": flagged.tolist()}
    _review(audit, texts, scores, flagged, suggested=others.argmax(axis=1))
    audit.columns["against_shortcut"] = against.tolist()

    aucs = [stats.auc(members[c], model.belief[:, c]) for c in present]
    details = {
        "flagged": int(flagged.sum()),
        "estimated_rate": float(np.mean(scores * flagged)),
        "predictable": bool(learned),
        "auc": float(np.mean(aucs or [0.5])),
        "against_shortcut": int(against.sum()),
    }
    audit.extras["labels"] = details | {"histogram": np.histogram(scores, 10, (0, 1))[0].tolist()}
    unchecked = [audit.classes[c] for c in present if c not in learned]
    findings = [_unpredictable(unchecked, details, bool(strong))] if unchecked else []
    return findings + ([_finding(audit, details)] if flagged.any() else [])


def _review(
    audit: Audit, texts: list[str], scores: np.ndarray, flagged: np.ndarray, suggested: np.ndarray
) -> None:
    """Leave a list of the most suspect rows, and a reason for every flagged one."""
    # One row of each text and label is enough to review.
    firsts: dict[tuple[int, int], int] = {}
    for row in np.argsort(-scores, kind="stable").tolist():
        firsts.setdefault((audit.row_texts[row], audit.row_labels[row]), row)
    review = list(firsts.values())
    review = review[: np.clip(flagged[review].sum(), *REVIEW_ROWS)]
    rows = sorted({*review, *np.flatnonzero(flagged).tolist()})
    why = reasons.explain(audit, texts, rows, suggested, review)
    audit.columns |= {
        "suggested_label": [
            audit.classes[c] if row in why else None for row, c in enumerate(suggested)
        ],
        "reason": [why[row].text if row in why else None for row in range(len(scores))],
    }
    audit.extras["review"] = [
        audit.example(audit.row_texts[row], why[row].spans(audit.task.rows.texts[row]))
        | {"row": row, "label": audit.classes[audit.row_labels[row]], "score": float(scores[row])}
        | {"suggested": audit.classes[suggested[row]], "reason": why[row].text}
        for row in review
    ]


def _unpredictable(classes: list[str], details: dict[str, Any], cut: bool) -> Finding:
    which = "These labels"
    if details["predictable"]:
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
    severity: Severity = "low" if details["predictable"] else "medium"
    return Finding("unpredictable", severity, summary, advice, [], {"classes": classes})


def _finding(audit: Audit, details: dict[str, Any]) -> Finding:
    summary = (
        f"{counted(details['flagged'], 'row is', 'rows are')} more likely mislabelled than not, "
        f"which suggests that at least {details['estimated_rate']:.1%} of the labels are wrong. "
        "That is a lower bound: mistakes that are made consistently look like the rule, so the "
        "true rate may be many times higher."
    )
    if (auc := details["auc"]) < WEAK_AUC:
        summary += f" The labels are hard to predict (AUC {auc:.2f}), so both figures are rough."
    if against := details["against_shortcut"]:
        others = counted(against, "other row only goes", "other rows only go")
        summary += f" {others} against a shortcut."
    severity = by_share(details["flagged"] / len(audit.row_labels), 0.05, 0.01)
    advice = "Read the review list from the top, and stop when the labels there are mostly right."
    examples = audit.extras["review"][:EXAMPLES]
    return Finding("label_errors", severity, summary, advice, examples, details)


def _fit_models(
    audit: Audit, texts: list[str], labellings: list[np.ndarray], strong: list[Artefact]
) -> list[noise.NoiseModel]:
    """A model for each labelling of the texts. The costly part is shared between them."""

    def held_out(view: Any) -> list[np.ndarray]:
        slow = len(texts) >= threads.LARGE_ROWS
        with track("Scoring labels from another view of the text") if slow else nullcontext():
            ridge = KernelRidge(view)
        return [ridge.held_out(y, len(audit.classes)) for y in labellings]

    every = views(audit.explainer.extractor, texts, audit.settings.quick)
    models = []
    by_view = threads.each(held_out, every, len(texts))
    for y, *table in zip(labellings, *by_view, strict=True):
        model = noise.fit(np.array(table), y)
        cues = [_as_view(cue, model) for cue in strong if _is_sound(cue, y, model)]
        models.append(noise.fit(np.array(table + cues), y) if cues else model)
    return models


def _is_sound(cue: Artefact, y: np.ndarray, model: noise.NoiseModel) -> bool:
    """False if the rest of the text sides with the labels that go against the cue.

    That tells a shortcut, whose exceptions are right, from a keyword, whose exceptions are errors.
    """
    in_class = y == cue.target
    against = _against(cue.mined, cue.present, in_class)
    upheld = (model.belief[:, cue.target] > 1 / model.belief.shape[1]) == in_class
    return not (against.any() and upheld[against].mean() > MOST_UPHELD)


def _as_view(cue: Artefact, model: noise.NoiseModel) -> np.ndarray:
    view = np.zeros_like(model.belief)
    view[:, cue.target] = (cue.present - cue.present.mean()) * np.sign(cue.mined.auc - 0.5)
    return view


def _evidence(audit: Audit, model: noise.NoiseModel) -> np.ndarray:
    """The votes for each text, discounted where copies of a row merely copy its label.

    Copies that were labelled separately disagree about twice as often as a label is wrong.
    """
    copies = audit.votes.sum(axis=1, keepdims=True)
    repeated = copies[:, 0] > 1
    if not repeated.any():
        return audit.votes
    disagreeing = np.mean((audit.votes[repeated] > 0).sum(axis=1) > 1)
    separate = min(disagreeing / (2 * (1 - model.mixture.diagonal().mean())), 1)
    return np.asarray(audit.votes / copies * (1 + separate * (copies - 1)))


def _against_shortcuts(audit: Audit) -> np.ndarray:
    against = np.zeros(len(audit.row_labels), bool)
    for cue in audit.artefacts:
        against |= _against(cue.mined, cue.present[audit.row_texts], audit.row_labels == cue.target)
    return against


def _against(mined: CueRates, has: np.ndarray, in_class: np.ndarray) -> np.ndarray:
    """Rows that show a cue, or lack it, as is rare for their class and usual in the other."""
    own, other = np.array(mined.rates)[in_class * 1], np.array(mined.rates)[1 - in_class]
    return np.where(has, own < other / 2, 1 - own < (1 - other) / 2)
