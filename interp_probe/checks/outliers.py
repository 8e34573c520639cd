"""Numbers that are far from what their texts predict."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.optimize import nnls
from scipy.special import expit, logit, ndtr, ndtri

from interp_probe.checks.data import EXAMPLES, AuditData
from interp_probe.checks.labels import ENOUGH, LabelResult, suspect, to_review
from interp_probe.checks.noise import USUAL_ERROR_RATE
from interp_probe.checks.registry import CheckResult, Earlier, Need, check, severity
from interp_probe.checks.views import held_out_views
from interp_probe.errors import counted
from interp_probe.results.audit import Finding, LabelErrors

FREEDOM = 4  # of the Student's t that honest errors are taken to follow
LEAST_SPREAD = 0.1  # of those errors, in normal scores
REASON = "texts like it have other numbers"


@check("unlikely numbers", [Need(lambda data: data.is_number), ENOUGH])
def unlikely_numbers(data: AuditData, earlier: Earlier) -> CheckResult:
    y, policy = data.task.data.y, data.policy
    z = normal_scores(y)
    own = z[data.first_rows]
    views = held_out_views(data, data.texts, [own[:, None]])[0, :, :, 0].T
    predicted = (views @ nnls(views, own - own.mean())[0] + own.mean())[data.row_texts]
    r2 = float(1 - np.mean(np.square(z - predicted)) / (z.var() or 1)) if z.any() else 0.0
    scores, predictable = error_chances(z, predicted), r2 >= policy.least_r2
    flagged = (scores > policy.flag_number) & predictable
    suggested = [f"{value:.4g}" for value in np.quantile(y, ndtr(predicted))]
    listed = to_review(data, scores, flagged)
    review = [suspect(data, row, scores[row], suggested[row], REASON) for row in listed]
    shown = flagged | np.isin(np.arange(len(y)), listed)
    columns: dict[str, Sequence[Any]] = {
        "label_error_score": scores.tolist(),
        "flagged": flagged.tolist(),
        "suggested_label": [s if on else None for s, on in zip(suggested, shown, strict=True)],
    }
    summary = LabelErrors(
        flagged=int(flagged.sum()),
        estimated_rate=float(np.mean(scores * flagged)),
        auc=None,
        r2=r2,
        against_shortcut=0,
        histogram=np.histogram(scores, 10, (0, 1))[0].tolist(),
    )
    advice = "Answer the rows of review.csv. An unusual number need not be a wrong one."
    findings = []
    if not predictable:
        said = (
            f"The text predicts these numbers too loosely (R² {r2:.2f}, of their ranks' normal "
            "scores) to call any of them wrong, so none is flagged."
        )
        findings = [Finding(kind="unpredictable", severity="low", summary=said, advice=advice)]
    elif flagged.any():
        rows = counted(summary.flagged, "row has a number that is", "rows have numbers that are")
        findings = [
            Finding(
                kind="label_errors",
                severity=severity(
                    flagged.mean(), policy.label_errors_high, policy.label_errors_medium
                ),
                summary=f"{rows} far from what the text predicts.",
                advice=advice,
                examples=[*review[:EXAMPLES]],
                details=summary,
            )
        ]
    return LabelResult(findings, columns, summary, review)


def normal_scores(y: np.ndarray) -> np.ndarray:
    """Van der Waerden's, so that neither a skew nor one wild number sets the scale."""
    ordered = np.sort(y)
    ranks = (ordered.searchsorted(y, "left") + ordered.searchsorted(y, "right") + 1) / 2
    return np.asarray(ndtri(ranks / (len(y) + 1)))


def error_chances(z: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """The posterior of a mixture: a number lies near its prediction, or is unrelated to it."""

    def log_density(values: np.ndarray, spread: float) -> np.ndarray:
        squares = np.square(values / spread)
        return np.asarray(-(FREEDOM + 1) / 2 * np.log1p(squares / FREEDOM) - np.log(spread))

    spread = max(float(np.median(np.abs(z - predicted))) / ndtri(0.75), LEAST_SPREAD)
    odds = log_density(z, 1) - log_density(z - predicted, spread)
    return np.asarray(expit(logit(USUAL_ERROR_RATE) + odds))
