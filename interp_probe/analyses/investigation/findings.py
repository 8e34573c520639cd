"""Orders tested claims, leaves out those that another accounts for, and adds the remedies."""

from collections.abc import Sequence
from dataclasses import replace
from typing import get_args

import numpy as np

from interp_probe.analyses import remedies
from interp_probe.analyses.investigation.trial import Outcome, Trial
from interp_probe.config import AuditSettings, PruneSettings
from interp_probe.policies import InvestigatePolicy
from interp_probe.results.investigation import Fault
from interp_probe.results.pruning import Remedy
from interp_probe.runs.records import command_line

# Of two like findings the plainer stands, which is usually an agent's, or one about a single cue.
EDGE = 1.5


def rank(
    outcomes: Sequence[Outcome], wrong: np.ndarray, policy: InvestigatePolicy
) -> list[Outcome]:
    """The confirmed ones, causes first and then by cost; then doubtful ones that are worth a look.

    A cause accounts for the `wrong` answers in its rows, so `Fault` lists causes before symptoms.
    """

    def precedence(own: Outcome) -> tuple[bool, int, float]:
        worded = own.claim.where and len(own.claim.where.cues) == 1 and own.claim.kind == "shortcut"
        edge = EDGE ** ((own.claim.by == "agent") + bool(worded) / 3)
        return own.vague, get_args(Fault).index(own.claim.kind), -own.cost * edge

    def earlier(own: Outcome) -> Outcome | None:
        """The kept one that shares most of its errors, if together they have enough of them."""
        same = next((other for other in kept if other.summary == own.summary), None)
        if same or not (kept and (errors := own.inside & wrong).any()):
            return same
        shared = np.array([other.inside[errors] for other in kept])
        enough = shared.any(axis=0).mean() >= policy.same_errors
        return kept[shared.sum(axis=1).argmax()] if enough else None

    kept: list[Outcome] = []
    for own in sorted((own for own in outcomes if not own.doubt), key=precedence):
        if not (other := earlier(own)):
            kept.append(own)
        elif own.claim.kind == other.claim.kind and not other.claim.said:
            other.claim = replace(other.claim, said=own.claim.said)
    doubtful = [
        own
        for own in outcomes
        if own.doubt and (own.claim.by == "agent" or (own.open_question and not earlier(own)))
    ]
    return (
        sorted(kept, key=lambda own: (own.claim.kind == "errors", own.vague, -own.cost)) + doubtful
    )


def remedy(outcome: Outcome, trial: Trial) -> Remedy | None:
    claim, settings = outcome.claim, trial.inquiry.context.settings
    if outcome.doubt:
        return None

    def audit(advice: str, **options: bool) -> Remedy:
        own = {"pool": None, "max_tokens": None, **options}
        return Remedy(advice=advice, command=command_line("audit", AuditSettings, settings, own))

    if claim.kind == "leak":
        return audit("Take the copies out of the training rows, and score again.", cleaned=True)
    if claim.kind == "mislabelled":
        return audit("Read those rows and mend their labels. An audit lists the likeliest errors.")
    if claim.kind == "errors":
        return audit("Add labelled rows of that kind. An audit shows whether their labels hold.")
    if claim.kind == "shift":
        found = remedies.remedy(outcome.cause, trial.changes, [], trial.reserve.split, settings)
    elif claim.where and claim.where.ignore:
        command = command_line("prune", PruneSettings, settings, claim.where.ignore)
        found = Remedy(advice="Fit a probe that does without the shortcut.", command=command)
    else:
        found = Remedy(advice="Add rows that go against the shortcut.")
    if found and found.command and not trial.inquiry.subject.fitted:
        advice = (
            "Your classifier needs training again. To see what that can win, try it on a probe."
        )
        return replace(found, advice=f"{advice} {found.advice}")
    return found
