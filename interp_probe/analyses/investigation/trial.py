"""The held-out rows, and the measurements that a claim can be put to on them."""

import re
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from interp_probe.analyses.investigation import opinions
from interp_probe.analyses.investigation.claims import Claim, Predicate
from interp_probe.analyses.investigation.inquiry import Answered, Inquiry, Reserve, together
from interp_probe.analyses.slices import share
from interp_probe.results.investigation import Edited, InvestigatedFinding, Measurement, ShownRow
from interp_probe.results.pruning import Changes
from interp_probe.shortcuts import edits
from interp_probe.shortcuts.changes import find_changes
from interp_probe.shortcuts.concept_search import clip
from interp_probe.support import stats

EDIT_ROWS, EXAMPLES = 48, 3
FIGURE = re.compile(r"\d(?:[.,]?\d)*")


class Trial:
    """The held-out rows and then the shifted ones, which are those that have `moved`."""

    def __init__(self, inquiry: Inquiry, reserve: Reserve, claims: int):
        """Each p-value is multiplied by the number of `claims` (Bonferroni's correction)."""
        self.inquiry, self.reserve, self.claims = inquiry, reserve, claims
        self.policy, self.noun = inquiry.policy, inquiry.subject.noun
        self.answered = unseen = reserve.unseen
        if shifted := reserve.shifted:
            scores = np.vstack([unseen.probabilities, shifted.probabilities])
            self.answered = Answered(together(unseen.rows, shifted.rows), scores)
        self.rows, self.wrong = self.answered.rows, self.answered.wrong
        self.moved = np.arange(len(self.rows)) >= len(unseen.rows)

    @cached_property
    def changes(self) -> Changes:
        split = self.reserve.split
        return find_changes(split.train, split.shifted) if split.shifted else Changes()

    def compare(
        self,
        what: str,
        events: np.ndarray,
        inside: np.ndarray,
        strata: np.ndarray | None = None,
        among: np.ndarray | None = None,
    ) -> Measurement | None:
        """How common the events are inside, beside the rest. None if either side has no rows."""
        own = slice(None) if among is None else among
        strata = np.zeros(len(events)) if strata is None else strata
        found = stats.excess(events[own], inside[own], strata[own], self.rows.groups[own])
        if not found:
            return None
        chance = min(found.chance * self.claims, 1)
        return replace(counted(what, found.hits), against=found.expected, chance=chance)

    def excess(self, found: Measurement | None) -> float:
        """By how much its share exceeds that of the other rows; 0 if chance could do that."""
        if not found or (found.chance or 0) > self.policy.false_alarm:
            return 0
        return found.share.value - (found.against or 0)

    def gathers(self, errors: Measurement | None) -> bool:
        large = errors and errors.share.value >= self.policy.least_ratio * (errors.against or 0)
        return bool(large and self.excess(errors) >= self.policy.least_excess)

    def is_backwards(self, inside: np.ndarray) -> bool:
        """Whether the classifier orders those rows clearly worse than chance would."""
        rows = self.rows.take(np.flatnonzero(inside))
        if len(rows.counts) > 2 or not rows.counts.all():
            return False
        return rows.estimate(rows.contributions(self.answered.probabilities[inside, 1])).high < 0.5

    def mistaken_for(self, inside: np.ndarray) -> int:
        return int(np.bincount(self.answered.said[inside & self.wrong], minlength=1).argmax())

    def edit(self, where: Predicate | None, code: int) -> Edited | None:
        """What the commonest of its cues, or of its words, does to a class's probability."""
        read, texts = self.inquiry.subject.read, self.reserve.unseen.rows.examples
        if not (read and where and (cue := opinions.commonest(where, self.rows.examples))):
            return None
        made = edits.make(cue, texts, EDIT_ROWS, self.inquiry.settings.seed)
        effect = made.effect(lambda some: read(some)[:, code])
        return Edited(cue=str(cue), label=self.inquiry.classes[code], effect=effect)


@dataclass
class Outcome:
    """A finding, while its evidence comes in. It is confirmed if no doubt arises."""

    claim: Claim
    summary: str
    inside: np.ndarray  # the rows whose errors it would account for
    evidence: list[Measurement] = field(default_factory=list)
    doubt: str | None = None
    cost: float = 0
    edit: Edited | None = None
    examples: list[ShownRow] = field(default_factory=list)  # if they are not among those rows
    vague: bool = False  # it says that something is wrong, but not what
    open_question: bool = False  # it is real, and the user can say whether it is a fault
    cause: str = "no_transfer"  # of a shift, as `diagnose` names it

    def add(self, found: Measurement | None) -> Measurement | None:
        self.evidence += [found] if found else []
        return found

    def need(self, holds: object, doubt: str) -> bool:
        """Whether the claim still stands. The first doubt is the one that is reported."""
        self.doubt = self.doubt or (None if holds else doubt)
        return not self.doubt

    @property
    def moves(self) -> float:
        return self.edit.effect.difference if self.edit and self.edit.effect.low > 0 else 0

    def finding(self, trial: Trial) -> InvestigatedFinding:
        claim, errors = self.claim, self.inside & trial.wrong
        shown = errors if errors.any() else self.inside
        return InvestigatedFinding(
            kind=claim.kind,
            confirmed=not self.doubt,
            summary=self.summary,
            where=claim.where.name if claim.where else None,
            words=list(claim.where.words) if claim.where else [],
            label=None if claim.label is None else trial.inquiry.classes[claim.label],
            found_by=claim.by,
            claim=claim.said and FIGURE.sub("#", claim.said),
            doubt=self.doubt,
            cost=0 if self.doubt else float(self.cost),
            evidence=self.evidence,
            edit_test=self.edit,
            examples=self.examples or examples(trial.answered, shown),
        )


def counted(what: str, events: np.ndarray) -> Measurement:
    return Measurement(what=what, rows=len(events), share=share(events))


def examples(answered: Answered, among: np.ndarray) -> list[ShownRow]:
    """Those that the classifier is surest of, from each class in turn."""
    rows, classes = answered.rows, answered.rows.target.classes
    order = [i for i in np.argsort(-answered.probabilities.max(axis=1), kind="stable") if among[i]]
    places = replace(rows, rows=np.arange(len(rows))).take(order).each_class(EXAMPLES - 1).rows
    return [
        ShownRow(
            text=clip(rows.examples[i]),
            label=classes[rows.y[i]],
            predicted=classes[answered.said[i]],
        )
        for i in places[:EXAMPLES]
    ]
