"""Shares a probe's fall in AUC under shift among the causes that there is evidence for."""

from dataclasses import dataclass

import numpy as np

from interp_probe.shortcuts.changes import Changes
from interp_probe.support import stats

CAUSES = {
    "changed_task": "the shifted set changed the task",
    "spurious": "the probe leans on spurious latents",
    "no_transfer": "what the probe learned does not carry over, though the model can do the task",
    "no_concept": "the model lacks the concept there, or those labels do not follow the text",
    "unexplained": "unexplained",
}
SMALL_FALL = 0.03
WEAK = 0.65
REVERSED = 0.35


@dataclass(frozen=True)
class Ablations:
    """Probes on the shifted rows, as one handicap after another is taken away.

    Each is given by its rows' placements, so that every step has a paired interval.
    """

    start: stats.Difference  # the probe's AUC on the test rows: where the fall begins
    as_few: stats.Difference  # that of `retrained`'s method on as many training rows
    y: np.ndarray
    shifted: np.ndarray
    reread: np.ndarray  # the same latents, max-pooled, so that it no longer matters how a row ends
    pruned: np.ndarray  # the recommended probe
    without_cues: np.ndarray | None  # a probe that never sees the cues that the shift breaks
    dense: np.ndarray  # the dense probe, as trained
    retrained: np.ndarray  # a dense probe, trained on other shifted rows

    def auc(self, placements: np.ndarray) -> stats.Difference:
        return stats.difference(self.y, placements)

    @property
    def fall(self) -> stats.Difference:
        return self.start.minus(self.auc(self.shifted))

    def to_record(self) -> dict[str, float]:
        steps = ("shifted", "reread", "pruned", "without_cues", "dense", "retrained")
        aucs = {s: self.auc(own).value for s in steps if (own := getattr(self, s)) is not None}
        return {"start": self.start.value, **aucs, "as_few": self.as_few.value}


def apportion(ladder: Ablations, changes: Changes) -> dict[str, float]:
    """Each cause gets what removing it clearly wins back. With no clear fall, none gets any."""
    shares = dict.fromkeys(CAUSES, 0.0)
    if ladder.fall.low <= 0 or ladder.fall.value < SMALL_FALL:
        return shares
    best, reached = ladder.shifted, ladder.auc(ladder.shifted).value

    def credit(cause: str, auc: float) -> None:
        nonlocal reached
        gain = max(min(auc, ladder.start.value) - reached, 0)
        shares[cause] += gain
        reached += gain

    def climb(cause: str, step: np.ndarray | None) -> None:
        nonlocal best
        if step is not None and ladder.auc(step - best).low > 0:
            credit(cause, ladder.auc(step).value)
            best = step

    if changes.ending:
        climb("changed_task", ladder.reread)
    climb("spurious", ladder.pruned)
    climb("spurious", ladder.without_cues)
    # If even the best probe so far and the dense one get it backwards, the labels have turned.
    turned = max(reached, ladder.auc(ladder.dense).value) < REVERSED
    for step in (ladder.retrained, ladder.dense):
        if ladder.auc(step).low > 0.5:
            climb("changed_task" if turned or changes.unanswerable else "no_transfer", step)
    retrained = ladder.auc(ladder.retrained)
    if changes.unanswerable:
        credit("changed_task", ladder.start.value)
    elif max(retrained.value, reached) < WEAK and ladder.as_few.minus(retrained).low > 0:
        credit("no_concept", ladder.as_few.value)  # so few rows were enough before the shift
    credit("unexplained", ladder.start.value)
    return shares


def verdict(ladder: Ablations, changes: Changes) -> tuple[str | None, str]:
    """The main cause, if the probe clearly fell, and the finding in words."""
    shares, fall, aucs = apportion(ladder, changes), ladder.fall, ladder.to_record()
    moved = (
        f"AUC goes from {aucs['start']:.3f} to {aucs['shifted']:.3f}, a change of "
        f"{-fall.value:+.3f} (95% interval {-fall.high:+.3f} to {-fall.low:+.3f})."
    )
    cause = max(shares, key=shares.__getitem__) if any(shares.values()) else None
    if cause == "unexplained":
        text = f"{moved} No test here explains {shares[cause] / fall.value:.0%} of the fall."
    elif cause:
        share = shares[cause] / fall.value
        text = f"{moved} The main cause ({share:.0%} of the fall) is that {CAUSES[cause]}."
    elif fall.value >= SMALL_FALL:
        text = f"There are too few rows to tell whether the probe falls. {moved}"
    elif aucs["start"] < WEAK:
        text = f"The probe is weak even without shift, so it has little to lose. {moved}"
    else:
        text = f"The probe shows no fall worth explaining under this shift. {moved}"
    if changes.new_words:
        text += " The shifted rows share few words with the training rows, as a translation would."
    if changes.unanswerable:
        text += f" The shifted set is not the same task: {'; '.join(changes.unanswerable)}."
    if changes.ending:
        text += (
            f" The shifted rows also end differently: {changes.ending}. With max pooling, where "
            f"the ending matters less, the same latents reach {aucs['reread']:.3f}."
        )
    return cause, text
