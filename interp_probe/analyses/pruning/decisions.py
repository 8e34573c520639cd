"""Which latents go. These are pure functions of the evidence and the policy."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from interp_probe.latents.interpreter import Judgement
from interp_probe.policies import PrunePolicy
from interp_probe.support.stats import Estimate

SIZES = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384)
# The validation AUC that some latents lose beside the whole set; None if there are too few rows.
Loss = Callable[[list[int]], Estimate | None]


@dataclass(frozen=True)
class LatentEvidence:
    top: Sequence[int]
    judgements: Mapping[int, Judgement]
    # Every latent that fires once the spurious cues are cut out of the texts, best first.
    ranking: Sequence[int]
    # For each of those cues, by name: how many of its standard deviations it moves each latent.
    shifts: Mapping[str, np.ndarray]
    # If the rows were balanced: the share of each latent's difference of means that is left.
    retained: np.ndarray | None = None


@dataclass(frozen=True)
class Ruling:
    judgements: dict[int, Judgement]
    dropped: dict[int, str]  # of the top latents, with the reason
    spares: list[int]  # the latents that are not ruled out, best first


def rule_out(
    evidence: LatentEvidence,
    policy: PrunePolicy,
    keep: Collection[int] = (),
    drop: Collection[int] = (),
) -> Ruling:
    top, judgements = evidence.top, dict(evidence.judgements)
    barred = dict.fromkeys(set(top) - set(evidence.ranking), "it fires only with a shortcut")
    barred |= {
        i: "it was judged spurious"
        for i in top
        if judgements[i].spurious and not judgements[i].tentative
    }
    if evidence.retained is not None:
        faded = np.flatnonzero(evidence.retained < policy.retained).tolist()
        barred |= dict.fromkeys(faded, "it predicts much less once the rows are reweighted")
    for cue, shifts in evidence.shifts.items():
        barred |= dict.fromkeys(
            np.flatnonzero(shifts > policy.moved).tolist(), f"it is moved by {cue}"
        )
        for latent in (i for i in top if shifts[i] > policy.driven):
            judgements[latent] = Judgement(0, True, f"It responds to {cue}.")
    barred |= dict.fromkeys(drop, "it was named with --drop")
    dropped = {i: barred[i] for i in top if i in barred and i not in keep}
    return Ruling(judgements, dropped, [i for i in evidence.ranking if i not in barred])


def may_be_added(judgement: Judgement, formatting_share: float, balanced: bool = True) -> bool:
    """A latent that only marks formatting is not brought in, unless it is vouched for.

    Unless a concept was `balanced`, nothing bears out a tentative verdict, so validation decides.
    """
    if judgement.tentative and not balanced:
        return formatting_share <= 0.5
    return not judgement.spurious and (judgement.known or formatting_share <= 0.5)


def doubt(
    stability: float | None,
    firing: float,
    shifted_firing: float | None,
    policy: PrunePolicy,
    judgement: Judgement | None = None,
) -> str | None:
    """`firing` is the share of rows that the latent fires in, in the class where it is highest."""
    if judgement and judgement.spurious:
        return "it was judged spurious"
    if judgement and judgement.survives is False:
        return "it is not expected to survive the shift"
    if stability is not None and stability < policy.unstable:
        return "it is unstable when texts are reworded"
    return (
        "it fires far more under shift" if (shifted_firing or 0) > firing + policy.surge else None
    )


def spare(
    kept: list[int],
    doubts: Mapping[int, str | None],
    safe: Collection[int],
    validate: Callable[[list[int]], float | None],
    policy: PrunePolicy,
) -> list[int]:
    """The doubtful latents that can go. `kept` is best first, and its first always stays."""
    leaving = [i for i in kept[1:] if doubts.get(i) and i not in safe]
    before = validate(kept) if leaving else None
    while leaving and before is not None:
        if (validate([i for i in kept if i not in leaving]) or 0) >= before - policy.free_to_drop:
            return leaving
        leaving = leaving[(len(leaving) + 1) // 2 :]
    return []


def smallest(kept: list[int], safe: Collection[int], loss: Loss, policy: PrunePolicy) -> list[int]:
    """The fewest of the best latents that validation shows to be no worse, within a margin."""
    for size in (size for size in SIZES if size < len(kept)):
        some = kept[:size] + [i for i in kept[size:] if i in safe]
        if (lost := loss(some)) and lost.value + lost.error <= policy.smaller:
            return some
    return kept


def plainest(
    kept: list[int],
    safe: Collection[int],
    agreement: Callable[[list[int]], Mapping[int, float]],
    loss: Loss,
    policy: PrunePolicy,
) -> tuple[list[int], dict[int, str]]:
    """Without the weights that are zero, or that oppose their latent and that validation can spare.

    `agreement` gives each weight of a fit, made positive where it says what its latent says.
    """
    gone: dict[int, str] = {}
    while True:
        signs = {i: sign for i, sign in agreement(kept).items() if i not in safe}
        leaving = {i: "it gets no weight" for i in signs if signs[i] == 0}
        if not leaving:
            leaving = {
                i: "its weight would reverse what it predicts alone" for i in signs if signs[i] < 0
            }
            rest = [i for i in kept if i not in leaving]
            if not (leaving and rest and (lost := loss(rest)) and lost.value <= policy.smaller):
                return kept, gone
        if len(leaving) == len(kept):
            return kept, gone
        kept, gone = [i for i in kept if i not in leaving], gone | leaving
