"""The quiver: choose one method on validation data, and live with its test result."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from interp_probe.data.dataset import Labels
from interp_probe.policies import QuiverPolicy
from interp_probe.probes.registry import PROBES
from interp_probe.support import stats

Ties = Literal["baseline", "sae"]


@dataclass(frozen=True)
class Contender:
    name: str
    validation: float | None
    sae: tuple[int, int] | None = None  # the SAE's width, and k
    contributions: np.ndarray | None = None


def first_best(contenders: Sequence[Contender], ties: Ties = "baseline") -> Contender:
    """The paper's rule: the best in validation. Among SAEs, ties go to narrower, then larger k."""
    baselines, saes = _ordered(contenders)
    order = baselines + saes if ties == "baseline" else saes + baselines
    return max(order, key=lambda contender: contender.validation or 0)


def simplest_unbeaten(
    contenders: Sequence[Contender], labels: Labels, policy: QuiverPolicy
) -> Contender:
    """The strict rule: keep the simplest method unless another clearly beats it, row by row."""

    def clearly_beats(one: Contender, other: Contender) -> bool:
        if one.contributions is None or other.contributions is None:
            return False
        lead = labels.estimate(one.contributions - other.contributions)
        return lead.value > policy.clear_lead * policy.shared_training * lead.error

    baselines, saes = _ordered(contenders)
    kept = (baselines + saes)[0]
    if (np.sort(labels.counts)[-2] if labels.target.classes else len(labels)) < stats.FEW_ROWS:
        return kept
    # The stack is as linear, and has no search to be lucky in, so any lead will do.
    kept = first_best([kept, *(own for own in baselines if own.name == "stack")])
    # Baselines settle it first, so an SAE has to beat the method that it would replace.
    for challengers in (baselines, saes):
        clear = [challenger for challenger in challengers if clearly_beats(challenger, kept)]
        kept = first_best(clear) if clear else kept
    return kept


def verdict(gain: stats.Estimate) -> str:
    return "helped" if gain.low > 0 else "hurt" if gain.high < 0 else "no evidence"


def _ordered(contenders: Sequence[Contender]) -> tuple[list[Contender], list[Contender]]:
    baselines = sorted(
        (c for c in contenders if not c.sae), key=lambda c: list(PROBES).index(c.name)
    )
    sizes = {c.name: (c.sae[0], -c.sae[1]) for c in contenders if c.sae}
    return baselines, sorted((c for c in contenders if c.sae), key=lambda c: sizes[c.name])
