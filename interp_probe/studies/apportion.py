"""Shares a probe's fall in AUC under shift among four causes."""

from dataclasses import dataclass

from interp_probe.interpret.changes import Changes

CAUSES = {
    "changed_task": "the shifted set changed the task",
    "spurious": "the probe leans on spurious latents",
    "no_transfer": "the latents are right, but do not carry over",
    "no_concept": "the model lacks the concept there",
}
SMALL_FALL = 0.03
WEAK = 0.65
REVERSED = 0.35


@dataclass(frozen=True)
class Ladder:
    """AUCs on the shifted rows, as one handicap after another is taken away."""

    start: float  # the probe on the test rows: where the fall begins
    shifted: float
    reread: float  # the same latents, max-pooled, so that it no longer matters how a row ends
    pruned: float  # the recommended probe
    retrained: float  # a dense probe, trained on shifted rows
    dense: float  # the dense probe, as trained


def apportion(ladder: Ladder, changes: Changes) -> dict[str, float]:
    """Each cause gets what removing it wins back, so the four add up to the fall."""
    shares = dict.fromkeys(CAUSES, 0.0)
    reached = min(ladder.shifted, ladder.start)

    def climb(cause: str, auc: float) -> None:
        nonlocal reached
        gain = max(min(auc, ladder.start) - reached, 0)
        shares[cause] += gain
        reached += gain

    if changes.ending:
        climb("changed_task", ladder.reread)
    climb("spurious", reached + ladder.pruned - ladder.shifted)
    # If even the pruned probe and the dense one get it backwards, the labels have turned round.
    turned = max(ladder.pruned, ladder.dense) < REVERSED
    climb(
        "changed_task" if turned or changes.unanswerable else "no_transfer",
        max(ladder.retrained, ladder.dense),
    )
    climb("changed_task" if changes.unanswerable else "no_concept", ladder.start)
    return shares


def verdict(ladder: Ladder, changes: Changes) -> tuple[str | None, str]:
    """The main cause, if the probe fell at all, and the finding in words."""
    shares, fall = apportion(ladder, changes), ladder.start - ladder.shifted
    moved = f"AUC goes from {ladder.start:.3f} to {ladder.shifted:.3f}"
    cause = None
    if fall >= SMALL_FALL:
        cause = max(shares, key=shares.__getitem__)
        text = f"{moved}, mainly because {CAUSES[cause]} ({shares[cause] / fall:.0%} of the fall)."
    elif ladder.start < WEAK:
        text = f"The probe is weak even without shift, so it has little to lose: {moved}."
    else:
        text = f"The probe holds up under this shift: {moved}."
    if changes.unanswerable:
        text += f" The shifted set is not the same task: {'; '.join(changes.unanswerable)}."
    if changes.ending:
        text += (
            f" The shifted set also changed where the answer lies: {changes.ending}. With max "
            f"pooling, which takes that confound away, the same latents reach {ladder.reread:.3f}."
        )
    return cause, text
