"""Which latents go. These are pure functions of the evidence and the policy."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from interp_probe.latents.interpreter import Judgement
from interp_probe.policies import PrunePolicy


@dataclass(frozen=True)
class LatentEvidence:
    top: Sequence[int]
    judgements: Mapping[int, Judgement]
    # Every latent that fires once the spurious cues are cut out of the texts, best first.
    ranking: Sequence[int]
    # For each of those cues, by name: how many of its standard deviations it moves each latent.
    shifts: Mapping[str, np.ndarray]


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
    barred = dict.fromkeys(set(top) - set(evidence.ranking), "fires only with a cue")
    barred |= {i: "judged spurious" for i in top if judgements[i].spurious}
    for cue, shifts in evidence.shifts.items():
        barred |= dict.fromkeys(np.flatnonzero(shifts > policy.moved).tolist(), f"moved by {cue}")
        for latent in (i for i in top if shifts[i] > policy.driven):
            judgements[latent] = Judgement(0, True, f"It responds to {cue}.")
    barred |= dict.fromkeys(drop, "named with --drop")
    dropped = {i: barred[i] for i in top if i in barred and i not in keep}
    return Ruling(judgements, dropped, [i for i in evidence.ranking if i not in barred])


def may_be_added(judgement: Judgement, formatting_share: float) -> bool:
    """A latent that only marks formatting is not brought in, unless it is vouched for."""
    return not judgement.spurious and (judgement.known or formatting_share <= 0.5)


def doubt(
    stability: float | None,
    firing: float,
    shifted_firing: float | None,
    policy: PrunePolicy,
    survives: bool | None = None,
) -> str | None:
    """`firing` is the share of rows that the latent fires in, in the class where it is highest."""
    if survives is False:
        return "not expected to survive the shift"
    if stability is not None and stability < policy.unstable:
        return "unstable in other words"
    return "fires far more under shift" if (shifted_firing or 0) > firing + policy.surge else None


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
