"""Latents that look unsafe under shift, and go if validation can spare them."""

from collections.abc import Callable, Collection, Mapping

FREE_TO_DROP = 0.004  # the validation AUC that doubts alone may cost
UNSTABLE = 0.2
SURGE = 0.25  # more of the shifted rows than of either class


def doubt(stability: float | None, firing: float, shifted_firing: float | None) -> str | None:
    """`firing` is the share of rows that the latent fires in, in the class where that is higher."""
    if stability is not None and stability < UNSTABLE:
        return "unstable in other words"
    return "fires far more under shift" if (shifted_firing or 0) > firing + SURGE else None


def spare(
    kept: list[int],
    doubts: Mapping[int, str | None],
    safe: Collection[int],
    validate: Callable[[list[int]], float | None],
) -> list[int]:
    """The doubtful latents that can go. `kept` is best first, and its first always stays."""
    leaving = [i for i in kept[1:] if doubts.get(i) and i not in safe]
    before = validate(kept) if leaving else None
    while leaving and before is not None:
        if (validate([i for i in kept if i not in leaving]) or 0) >= before - FREE_TO_DROP:
            return leaving
        leaving = leaving[(len(leaving) + 1) // 2 :]
    return []
