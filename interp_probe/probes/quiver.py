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
class Contender:
    name: str
    val_auc: float | None
    sae: tuple[int, int] | None = None  # the SAE's width, and k
    placements: np.ndarray | None = None


def first_best(
    contenders: Sequence[Contender], ties: Literal["baseline", "sae"] = "baseline"
) -> Contender:
    """The paper's rule: the best validation AUC. Among SAEs, ties go to narrower, then larger k."""
    baselines, saes = _ordered(contenders)
    order = baselines + saes if ties == "baseline" else saes + baselines
    return max(order, key=lambda contender: contender.val_auc or 0)


def simplest_unbeaten(contenders: Sequence[Contender], y: np.ndarray) -> Contender:
    """The strict rule: keep the simplest method unless another clearly beats it, row by row."""
    baselines, saes = _ordered(contenders)
    kept = (baselines + saes)[0]
    if np.bincount(y, minlength=2).min() < stats.FEW_ROWS:
        return kept
    # Baselines settle it first, so an SAE has to beat the method that it would replace.
    for challengers in (baselines, saes):
        clear = [contender for contender in challengers if _clearly_beats(contender, kept, y)]
        kept = first_best(clear) if clear else kept
    return kept


def verdict(gain: stats.Difference) -> str:
    return "helped" if gain.low > 0 else "hurt" if gain.high < 0 else "no evidence"


def _clearly_beats(contender: Contender, other: Contender, y: np.ndarray) -> bool:
    if contender.placements is None or other.placements is None:
        return False
    lead = stats.difference(y, contender.placements - other.placements)
    return lead.value > CLEAR_LEAD * SHARED_TRAINING * lead.error


def _ordered(contenders: Sequence[Contender]) -> tuple[list[Contender], list[Contender]]:
    baselines = sorted((a for a in contenders if not a.sae), key=lambda a: BASELINES.index(a.name))
    sizes = {a.name: (a.sae[0], -a.sae[1]) for a in contenders if a.sae}
    return baselines, sorted((a for a in contenders if a.sae), key=lambda a: sizes[a.name])
