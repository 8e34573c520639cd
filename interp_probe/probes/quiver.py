"""The quiver: choose one method on validation data, and live with its test result."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from interp_probe.support import stats

BASELINES = ("logistic", "pca", "knn", "xgboost", "mlp", "attention", "concat")
# Standard errors by which a method must lead. Several methods get the chance, so two is too few.
CLEAR_LEAD = 2.5
# Folds share most of their training rows, so their scores vary more than their held-out rows
# suggest. This is Nadeau and Bengio's correction for five folds.
SHARED_TRAINING = (1 + 5 / 4) ** 0.5


@dataclass(frozen=True)
class Arrow:
    name: str
    val_auc: float | None
    sae: tuple[int, int] | None = None  # the SAE's width, and k
    placements: np.ndarray | None = None


def first_best(arrows: Sequence[Arrow], ties: Literal["baseline", "sae"] = "baseline") -> Arrow:
    """The paper's rule: the best validation AUC. Among SAEs, ties go to narrower, then larger k."""
    baselines, saes = _ordered(arrows)
    order = baselines + saes if ties == "baseline" else saes + baselines
    return max(order, key=lambda arrow: arrow.val_auc or 0)


def simplest_unbeaten(arrows: Sequence[Arrow], y: np.ndarray) -> Arrow:
    """The strict rule: keep the simplest method unless another clearly beats it, row by row."""
    baselines, saes = _ordered(arrows)
    kept = (baselines + saes)[0]
    if np.bincount(y, minlength=2).min() < stats.FEW_ROWS:
        return kept
    # Baselines settle it first, so an SAE has to beat the method that it would replace.
    for challengers in (baselines, saes):
        clear = [arrow for arrow in challengers if _clearly_beats(arrow, kept, y)]
        kept = first_best(clear) if clear else kept
    return kept


def verdict(gain: stats.Difference) -> str:
    return "helped" if gain.low > 0 else "hurt" if gain.high < 0 else "no evidence"


def _clearly_beats(arrow: Arrow, other: Arrow, y: np.ndarray) -> bool:
    if arrow.placements is None or other.placements is None:
        return False
    lead = stats.difference(y, arrow.placements - other.placements)
    return lead.value > CLEAR_LEAD * SHARED_TRAINING * lead.error


def _ordered(arrows: Sequence[Arrow]) -> tuple[list[Arrow], list[Arrow]]:
    baselines = sorted((a for a in arrows if not a.sae), key=lambda a: BASELINES.index(a.name))
    sizes = {a.name: (a.sae[0], -a.sae[1]) for a in arrows if a.sae}
    return baselines, sorted((a for a in arrows if a.sae), key=lambda a: sizes[a.name])
