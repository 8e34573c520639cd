"""Shares a probe's fall in AUC under shift among the causes that there is evidence for."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from interp_probe.data.dataset import Labels
from interp_probe.policies import DiagnosePolicy
from interp_probe.results.pruning import Change, Changes
from interp_probe.support import stats

CAUSES = {
    "inverted": "a new word reverses what the text says, and the probe does not follow",
    "changed_task": "the shifted set changed the task",
    "spurious": "the probe leans on spurious signals",
    "no_transfer": "what the probe learned does not carry over, though the model can do the task",
    "no_concept": "the model lacks the concept there, or those labels do not follow the text",
    "unexplained": "unexplained",
}


@dataclass(frozen=True)
class Ablations:
    """Probes on the shifted rows, as one handicap after another is taken away.

    Each is given by its rows' placements, so that every step has a paired interval.
    """

    start: stats.Estimate  # the probe's AUC on the test rows: where the fall begins
    as_few: stats.Estimate  # that of `retrained`'s method on as many training rows
    labels: Labels
    shifted: np.ndarray
    reread: np.ndarray  # the same probe, max-pooled, so that it no longer matters how a row ends
    pruned: np.ndarray | None  # the recommended probe, or a dense one without the spurious cues
    without_cues: np.ndarray | None  # a probe that never sees the cues that the shift breaks
    dense: np.ndarray | None  # the dense probe as trained, if the probe is not that one
    retrained: np.ndarray  # a dense probe, trained on other shifted rows
    turned: np.ndarray | None = None  # the probe, reversed where a new word reverses the text

    def auc(self, placements: np.ndarray) -> stats.Estimate:
        return self.labels.estimate(placements)

    @property
    def fall(self) -> stats.Estimate:
        return self.start.minus(self.auc(self.shifted))

    def inverted(self, policy: DiagnosePolicy) -> bool:
        return (auc := self.auc(self.shifted)).high < 0.5 and auc.value < policy.reversed_auc

    @property
    def aucs(self) -> dict[str, float]:
        names = ("shifted", "turned", "reread", "pruned", "without_cues", "dense", "retrained")
        aucs = {s: self.auc(own).value for s in names if (own := getattr(self, s)) is not None}
        return {"start": self.start.value, **aucs, "as_few": self.as_few.value}


def apportion(steps: Ablations, changes: Changes, policy: DiagnosePolicy) -> dict[str, float]:
    """Each cause gets what removing it clearly wins back. With no clear fall, none gets any."""
    shares = dict.fromkeys(CAUSES, 0.0)
    if steps.fall.low <= 0 or steps.fall.value < policy.small_fall:
        return shares
    best, reached = steps.shifted, steps.auc(steps.shifted).value

    def credit(cause: str, auc: float) -> None:
        nonlocal reached
        gain = max(min(auc, steps.start.value) - reached, 0)
        shares[cause] += gain
        reached += gain

    def climb(cause: str, step: np.ndarray | None) -> None:
        nonlocal best
        if step is not None and steps.auc(step - best).low > 0:
            credit(cause, steps.auc(step).value)
            best = step

    climb("inverted", steps.turned)
    if changes.ending:
        climb("changed_task", steps.reread)
    climb("spurious", steps.pruned)
    climb("spurious", steps.without_cues)
    # If even the best probe so far and the dense one get it backwards, the labels have turned.
    dense = steps.shifted if steps.dense is None else steps.dense
    backwards = max(reached, steps.auc(dense).value) < policy.reversed_auc
    for step in (steps.retrained, dense):
        if steps.auc(step).low > 0.5:
            climb("changed_task" if backwards or changes.unanswerable else "no_transfer", step)
    retrained = steps.auc(steps.retrained)
    if changes.unanswerable:
        credit("changed_task", steps.start.value)
    elif max(retrained.value, reached) < policy.weak_auc and steps.as_few.minus(retrained).low > 0:
        credit("no_concept", steps.as_few.value)  # so few rows were enough before the shift
    credit("unexplained", steps.start.value)
    return shares


def verdict(
    steps: Ablations,
    changes: Changes,
    policy: DiagnosePolicy,
    differences: Sequence[Change] = (),
    shortcuts: Sequence[str] = (),
) -> tuple[str | None, str]:
    """The main cause, if the probe clearly fell, and the finding: first in words, then figures."""
    shares, fall, aucs = apportion(steps, changes, policy), steps.fall, steps.aucs
    cause = max(shares, key=shares.__getitem__) if any(shares.values()) else None
    if cause:
        said = [_finding(cause, differences, shortcuts)]
    elif fall.value >= policy.small_fall:
        said = ["There are too few rows to tell whether the probe does worse under shift."]
    elif aucs["start"] < policy.weak_auc:
        said = ["The probe is weak even without shift, so it has little to lose."]
    else:
        said = ["The probe shows no fall worth explaining under this shift."]
    said.append(
        f"Between the test rows and the shifted rows, the AUC goes from {aucs['start']:.3f} to "
        f"{aucs['shifted']:.3f}, a change of "
        f"{-fall.value:+.3f} (95% interval {-fall.high:+.3f} to {-fall.low:+.3f})."
    )
    if cause:
        what = "No test here explains" if cause == "unexplained" else "That cause accounts for"
        said.append(f"{what} {shares[cause] / fall.value:.0%} of the fall.")
    if steps.inverted(policy):
        said.append("The probe is inverted there: it gets most rows backwards.")
    if changes.new_words:
        said.append(
            "The shifted rows share few words with the training rows, as a translation would."
        )
    elif carriers := [_changed(own) for own in differences if own.carries_errors][:2]:
        said.append(f"Its errors gather in the rows that {' and those that '.join(carriers)}.")
    if changes.unanswerable:
        said.append(f"The shifted set is not the same task: {'; '.join(changes.unanswerable)}.")
    if changes.ending:
        said.append(
            f"The shifted rows also end differently: {changes.ending}. With max pooling, where "
            f"the ending matters less, the same probe reaches {aucs['reread']:.3f}."
        )
    return cause, " ".join(said)


def _finding(cause: str, differences: Sequence[Change], shortcuts: Sequence[str]) -> str:
    if cause == "inverted":
        word = next(own for own in differences if own.reverses)
        return (
            f"The probe does not follow {word.name}, which reverses what a text says. It is in "
            f"{word.after:.0%} of the shifted rows, and {word.before:.0%} of the training rows."
        )
    if cause == "spurious" and shortcuts:
        return f"The probe leans on {' and '.join(shortcuts[:2])}, which misleads it under shift."
    if cause == "unexplained":
        return "The probe fails under shift, and the cause is unknown."
    if cause == "no_transfer":
        return (
            "The probe fails under shift, though the model's activations can still tell the "
            "classes apart."
        )
    return f"The probe fails under shift because {CAUSES[cause]}."


def _changed(change: Change) -> str:
    return f"{'have' if change.after > change.before else 'lack'} {change.name}"
