"""Labels that are probably wrong, each with a suggestion and a reason."""

from collections.abc import Sequence

import numpy as np

from interp_probe import stats
from interp_probe.checks import noise, reasons, self_check
from interp_probe.checks.base import EXAMPLES, Audit, Finding, Skip, by_share
from interp_probe.checks.views import Smoother, views
from interp_probe.interpret.cues import without
from interp_probe.interpret.mining import Mined
from interp_probe.progress import track

LEAST_TEXTS = 10
REVIEW_ROWS = 200
WEAK_AUC = 0.7
STRONG_GAP = 0.5
MOST_UPHELD = 0.5


def label_errors(audit: Audit) -> list[Finding]:
    if len(audit.texts) < LEAST_TEXTS:
        raise Skip(f"it needs {LEAST_TEXTS} distinct texts")
    # With the shortcuts left in, every row that goes against one would look mislabelled.
    texts = [without(text, [mined.cue for _, mined in _strong(audit)]) for text in audit.texts]
    labellings = [audit.y]
    if audit.settings.self_check:
        labellings.append(self_check.flip(audit))
    model, *planted = fit_models(audit, texts, labellings)
    if planted:
        audit.planted = (labellings[1], planted[0])

    posterior = model.posterior(_evidence(audit, model))[audit.row_texts]
    others = posterior * (np.arange(len(audit.classes)) != audit.row_labels[:, None])
    scores, suggested = others.sum(axis=1), others.argmax(axis=1)
    flagged = scores > 0.5
    ranked = np.argsort(-scores, kind="stable")
    # One row of each text and label is enough to review.
    firsts = {(audit.row_texts[row], audit.row_labels[row]): row for row in ranked[::-1].tolist()}
    review = [
        row for row in ranked.tolist() if firsts[audit.row_texts[row], audit.row_labels[row]] == row
    ]
    review = review[: min(max(int(flagged[review].sum()), 20), REVIEW_ROWS)]
    why = reasons.explain(
        audit, texts, sorted({*review, *np.flatnonzero(flagged).tolist()}), suggested, review
    )

    audit.columns |= {
        "label_error_score": scores.tolist(),
        "flagged": flagged.tolist(),
        "suggested_label": [
            audit.classes[c] if row in why else None for row, c in enumerate(suggested)
        ],
        "reason": [why[row].text if row in why else None for row in range(len(scores))],
        "against_shortcut": (against := _against_shortcuts(audit) & ~flagged).tolist(),
    }
    audit.extras["review"] = [
        audit.example(audit.row_texts[row], why[row].spans(audit.task.rows.texts[row]))
        | {"row": row, "label": audit.classes[audit.row_labels[row]], "score": float(scores[row])}
        | {"suggested": audit.classes[suggested[row]], "reason": why[row].text}
        for row in review
    ]
    present = [c for c in range(len(audit.classes)) if 0 < (audit.y == c).sum() < len(audit.y)]
    auc = float(
        np.mean([stats.auc((audit.y == c) * 1, model.belief[:, c]) for c in present] or [0.5])
    )
    details = {
        "flagged": int(flagged.sum()),
        "estimated_rate": float(scores.mean()),
        "auc": auc,
        "against_shortcut": int(against.sum()),
    }
    audit.extras["labels"] = details | {"histogram": np.histogram(scores, 10, (0, 1))[0].tolist()}
    if not flagged.any():
        return []
    summary = (
        f"{flagged.sum():,} rows are more likely mislabelled than not; about {scores.mean():.1%} "
        "of all labels may be wrong."
    )
    if auc < WEAK_AUC:
        summary += f" The labels are hard to predict (AUC {auc:.2f}), so both figures are rough."
    if against.any():
        summary += f" {against.sum():,} other rows go against a shortcut, but look right."
    advice = "Read the review list from the top, and stop when the labels there are mostly right."
    examples = audit.extras["review"][:EXAMPLES]
    return [
        Finding(
            "label_errors",
            by_share(float(flagged.mean()), 0.05, 0.01),
            summary,
            advice,
            examples,
            details,
        )
    ]


def fit_models(
    audit: Audit, texts: list[str], labellings: Sequence[np.ndarray]
) -> list[noise.NoiseModel]:
    """A model for each labelling of the texts. The costly part is shared between them."""
    tables: list[list[np.ndarray]] = [[] for _ in labellings]
    for view in views(audit.reader.bench, texts):
        with track("Scoring labels from another view of the text"):
            smoother = Smoother(view)
            for table, y in zip(tables, labellings, strict=True):
                table.append(smoother.held_out(y, len(audit.classes)))
    models = []
    for table, y in zip(tables, labellings, strict=True):
        model = noise.fit(np.array(table), y)
        cues = [
            view for cue in _strong(audit) if (view := _if_sound(audit, *cue, y, model)) is not None
        ]
        models.append(noise.fit(np.array(table + cues), y) if cues else model)
    return models


def _strong(audit: Audit) -> list[tuple[int, Mined]]:
    """The shortcuts that could outvote the rest of a text."""
    return [(target, mined) for target, mined in audit.artefacts if mined.gap >= STRONG_GAP]


def _if_sound(
    audit: Audit, target: int, mined: Mined, y: np.ndarray, model: noise.NoiseModel
) -> np.ndarray | None:
    """A cue as one more view, unless the rest of the text sides with the labels that go against it.

    That tells a shortcut, whose exceptions are right, from a keyword, whose exceptions are errors.
    """
    has = np.array([mined.cue.found(text) for text in audit.texts])
    against = _against(mined, has, y == target)
    upheld = (model.belief[:, target] > np.mean(y == target)) == (y == target)
    if against.any() and upheld[against].mean() > MOST_UPHELD:
        return None
    view = np.zeros_like(model.belief)
    view[:, target] = (has - has.mean()) * np.sign(mined.auc - 0.5)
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
    separate = min(disagreeing / (2 * (1 - model.confusion.diagonal().mean())), 1)
    return np.asarray(audit.votes / copies * (1 + separate * (copies - 1)))


def _against_shortcuts(audit: Audit) -> np.ndarray:
    against = np.zeros(len(audit.row_labels), bool)
    for target, mined in audit.artefacts:
        has = np.array([mined.cue.found(text) for text in audit.texts])[audit.row_texts]
        against |= _against(mined, has, audit.row_labels == target)
    return against


def _against(mined: Mined, has: np.ndarray, in_class: np.ndarray) -> np.ndarray:
    """Rows that show a cue, or lack it, as is rare for their class and usual in the other."""
    own, other = np.array(mined.rates)[in_class * 1], np.array(mined.rates)[1 - in_class]
    return np.where(has, own < other / 2, 1 - own < (1 - other) / 2)
