"""Tests claims on rows that had no part in making them. Every figure in a finding is from here."""

import re
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from interp_probe.analyses.investigation import opinions
from interp_probe.analyses.investigation.claims import Claim, Predicate
from interp_probe.analyses.investigation.inquiry import Answered, Inquiry, Reserve, together
from interp_probe.probes.ranking import best_contrast
from interp_probe.results.base import Score
from interp_probe.results.investigation import Edited, InvestigatedFinding, Measurement, ShownRow
from interp_probe.results.pruning import Changes
from interp_probe.shortcuts import differences, edits
from interp_probe.shortcuts.changes import find_changes
from interp_probe.shortcuts.concept_search import clip
from interp_probe.support import stats

EDIT_ROWS, EXAMPLES = 48, 3
FIGURE = re.compile(r"\d(?:[.,]?\d)*")
NO_ROWS = "Too few held-out rows are like that, or unlike it, to tell."


@dataclass(frozen=True)
class Outcome:
    claim: Claim
    finding: InvestigatedFinding
    # The held-out rows, and then the shifted ones, whose errors it accounts for.
    blamed: np.ndarray
    vague: bool = False  # it says that something is wrong, but not what
    open_question: bool = False  # it is real, and the user can say whether it is a fault
    cause: str | None = None  # of a shift, as `diagnose` names it


@dataclass
class Draft:
    """A finding, while its evidence comes in. The first doubt stands."""

    summary: str = ""
    evidence: list[Measurement] = field(default_factory=list)
    doubt: str | None = None

    def need(self, holds: object, doubt: str) -> bool:
        self.doubt = self.doubt or (None if holds else doubt)
        return not self.doubt


class Trial:
    def __init__(self, inquiry: Inquiry, reserve: Reserve, claims: int):
        """Each p-value is multiplied by the number of `claims` (Bonferroni's correction)."""
        self.inquiry, self.reserve, self.claims = inquiry, reserve, claims
        self.policy, self.noun = inquiry.policy, inquiry.subject.noun
        self.all = unseen = reserve.unseen
        if shifted := reserve.shifted:
            scores = np.vstack([unseen.probabilities, shifted.probabilities])
            self.all = Answered(together(unseen.rows, shifted.rows), scores)
        self.moved = np.arange(len(self.all.rows)) >= len(unseen.rows)

    def test(self, claim: Claim) -> Outcome:
        tests = {"leak": self._leak, "shortcut": self._shortcut, "shift": self._shift}
        return tests.get(claim.kind, self._errors)(claim, Draft())

    @cached_property
    def changes(self) -> Changes:
        split = self.reserve.split
        return find_changes(split.train, split.shifted) if split.shifted else Changes()

    def _errors(self, claim: Claim, draft: Draft) -> Outcome:
        y, wrong, inside = self.all.rows.y, self.all.wrong, claim.inside(self.all.rows)
        which, inside = self._rows(claim), inside & ~self.moved
        draft.summary = f"The {self.noun} errs on the {which}."
        strata = y if claim.where else np.zeros_like(y)
        found = self._compare(draft, "Errors on those rows", wrong, inside, strata, ~self.moved)
        gathers = self._gathers(found)
        if found:
            others = "other rows of the same class" if claim.where else "the other classes"
            draft.summary = (
                f"The {self.noun} gets {found.share.value:.0%} of the {which} wrong, against "
                f"{found.against:.0%} for {others}."
            )
        kind, cost = "errors", self._excess(found) * inside.sum() / (~self.moved).sum()
        suspected = claim.kind == "mislabelled" or (gathers and found and found.share.low > 0.4)
        if suspected and claim.where and inside.any():
            theirs = self.all.rows.take(np.flatnonzero(inside))
            disputed = opinions.disputed(self.inquiry, claim, theirs)
            what = "Their labels that a second model, trained on no such rows, disputes"
            draft.evidence.append(share := _share(what, disputed))
            if share.share.low > 0.5 and opinions.text_agrees(self.inquiry, theirs):
                kind, cost = "mislabelled", disputed.sum() / (~self.moved).sum()
                draft.summary = (
                    f"The {which} look mislabelled: a second model, trained on no such rows, "
                    f"disputes {share.share.value:.0%} of their labels."
                )
        if kind == "errors" and draft.need(found, NO_ROWS):
            upheld = (
                "A second model does not dispute their labels, and e"
                if claim.kind == "mislabelled"
                else "E"
            )
            draft.need(gathers, f"{upheld}rrors are not clearly commoner there.")
        mistaken = np.bincount(self.all.said[inside & wrong], minlength=1).argmax()
        edit = self._edit(claim.where, int(mistaken)) if kind == "errors" and gathers else None
        shown = inside & wrong if (inside & wrong).any() else inside
        return self._outcome(replace(claim, kind=kind), draft, inside, cost, edit, shown)  # type: ignore[arg-type]

    def _shortcut(self, claim: Claim, draft: Draft) -> Outcome:
        assert claim.where
        rows, seen, policy = self.all.rows, self.inquiry.seen.rows, self.policy
        contrast, auc = best_contrast(claim.where.present(seen) * 1.0, seen)
        members = rows.contrasts[contrast].y == 1
        has, favoured = claim.where.present(rows), members == (auc >= 0.5)
        sides = seen.contrasts[contrast]
        label = sides.name if auc >= 0.5 else sides.rest
        draft.summary = f'The {self.noun} takes the rows that {claim.where.name} for "{label}".'
        what, nowhere = f'"{label}" rows that are like that', np.zeros(len(rows))
        goes = self._compare(draft, what, has, favoured, nowhere, ~self.moved)
        gap = self._excess(goes)
        draft.need(
            self._clear(goes) and gap >= policy.shortcut_gap * 2 / 3,
            "On held-out rows it does not go with the label.",
        )
        against = has != favoured
        errs = self._compare(
            draft,
            "Errors on the rows that go against it",
            self.all.wrong,
            against,
            rows.y + self.moved * len(rows.counts),
        )
        code = self.inquiry.classes.index(label) if label in self.inquiry.classes else None
        edit = None if draft.doubt or code is None else self._edit(claim.where, code)
        moves = edit.effect.difference if edit and edit.effect.low > 0 else 0
        draft.need(
            self._gathers(errs) or moves >= policy.leans,
            f"It goes with the label, but nothing shows that the {self.noun} leans on it.",
        )
        if draft.doubt:
            return self._outcome(claim, draft, against, 0, edit)
        judgement = claim.judgement or opinions.judge(self.inquiry, claim.where)
        if judgement.verdict == "fitting":
            draft.need(False, f"It may be the task itself. {judgement.reason}")
        elif not judgement.spurious and not self._breaks(draft, has, favoured, gap):
            draft.need(
                claim.by == "agent",
                f"It is not known whether it is part of the task. {judgement.reason}",
            )
        assert goes
        if not draft.doubt:
            draft.summary = (
                f'The {self.noun} leans on a shortcut: {goes.share.value:.0%} of "{label}" rows '
                f"{claim.where.name}, against {goes.against:.0%} of the others."
            )
            if judgement.verdict == "unknown" and not self.moved.any():
                draft.summary += " That this is no part of the task is the agent's judgement."
        cost = gap * max(self._excess(errs) * self._clear(errs), moves) / 2
        outcome = self._outcome(claim, draft, against, cost, edit)
        return replace(outcome, open_question=judgement.verdict == "unknown")

    def _breaks(self, draft: Draft, has: np.ndarray, favoured: np.ndarray, gap: float) -> bool:
        """Whether shifted rows still have it, though it no longer tells their labels."""
        sides = [has[self.moved & (favoured == side)] for side in (True, False)]
        if not all(map(len, sides)) or max(own.mean() for own in sides) <= self.policy.broken_rate:
            return False
        what = "Shifted rows of that class that are like that"
        draft.evidence.append(replace(_share(what, sides[0]), against=float(sides[1].mean())))
        left = stats.mean(sides[0] * 1.0).minus(stats.mean(sides[1] * 1.0))
        return left.high < self.policy.broken_share * gap

    def _shift(self, claim: Claim, draft: Draft) -> Outcome:
        rows, wrong, moved, policy = self.all.rows, self.all.wrong, self.moved, self.policy
        draft.summary = f"The {self.noun} fails under shift."
        fall = self._compare(draft, "Errors on the shifted rows", wrong, moved, rows.y)
        if not draft.need(fall, "There are no shifted rows.") or not fall:
            return self._outcome(claim, draft, moved, 0)
        cost = self._excess(fall)
        draft.need(
            self._clear(fall) and cost >= policy.least_fall,
            "Errors are not clearly commoner under shift.",
        )
        rise = f"Errors rise from {fall.against:.0%} to {fall.share.value:.0%}."
        if self.changes.new_words and not draft.doubt:
            language = opinions.language(self.reserve.split)
            draft.summary = (
                f"The {self.noun} does not carry over to the shifted rows, which "
                + (
                    f"are in {language}."
                    if language
                    else "share few words with the others, as if in another language."
                )
                + f" {rise}"
            )
            return replace(
                self._outcome(replace(claim, where=None), draft, moved, cost), cause="no_transfer"
            )
        if not claim.where:
            signs = "; ".join([*self.changes.unanswerable, *filter(None, [self.changes.ending])])
            if not draft.doubt:
                draft.summary += f" {rise} " + (
                    f"There, {signs}." if signs else "What causes that is not known."
                )
            return replace(
                self._outcome(claim, draft, moved, cost), vague=True, cause="no_transfer"
            )
        return self._change(claim, claim.where, draft, cost, rise)

    def _change(
        self, claim: Claim, where: Predicate, draft: Draft, cost: float, rise: str
    ) -> Outcome:
        """A fall under shift, put down to something that the shifted rows gained or lost."""
        rows, moved, policy = self.all.rows, self.moved, self.policy
        has = where.present(rows)
        gained = bool(has[moved].mean() >= has[~moved].mean())
        changed, which = has == gained, f"{'' if gained else 'no longer '}{where.name}"
        draft.summary = f"The {self.noun} fails on the shifted rows that {which}."
        differs = self._compare(
            draft, "Shifted rows that are like that", changed, moved, np.zeros(len(rows))
        )
        draft.need(
            self._clear(differs) and self._excess(differs) >= policy.change_gap / 2,
            "The shifted rows do not clearly differ in that.",
        )
        errs = self._compare(
            draft,
            "Errors on those, against other shifted rows",
            self.all.wrong,
            changed,
            rows.y,
            moved,
        )
        having = [text for text, own in zip(rows.examples, has & moved, strict=True) if own]
        reversing = (
            differences.reversal(cue, list(filter(cue.found, having)))
            for cue in where.cues[:EXAMPLES]
            if gained and not draft.doubt
        )
        word = next(filter(None, reversing), None)
        carries = self._clear(errs) and self._excess(errs) >= policy.least_fall
        mistaken = np.bincount(
            self.all.said[changed & moved & self.all.wrong], minlength=1
        ).argmax()
        edit = self._edit(where, int(mistaken)) if gained and not (word or draft.doubt) else None
        everywhere = (moved & ~changed).sum() < 2 * stats.FEW_ROWS
        if everywhere:  # no shifted row is left to compare with
            carries = bool(
                word or (edit and edit.effect.low > 0 and edit.effect.difference >= policy.leans)
            )
        if draft.need(carries, "Nothing ties the errors to that change."):
            draft.summary = (
                f"The {self.noun} does not follow {word}, which reverses what a shifted text says."
                if word
                else draft.summary
            ) + f" {rise}"
        share = self.all.wrong[changed & moved].sum() / max(self.all.wrong[moved].sum(), 1)
        outcome = self._outcome(
            claim, draft, changed & moved, cost * (1 if word else 0.9 * share), edit
        )
        return replace(outcome, cause="inverted" if word else "no_transfer")

    def _leak(self, claim: Claim, draft: Draft) -> Outcome:
        test, copies = self.reserve.task.test, self.reserve.copies
        nothing = np.zeros(len(self.all.rows), bool)
        draft.summary = "Test rows copy training rows."
        if (
            not draft.need(
                test, "There is no --test file, and this run's own split keeps copies together."
            )
            or not test
        ):
            return self._outcome(claim, draft, nothing, 0)
        copied = np.arange(len(test)) < len(copies.rows if copies else ())
        draft.evidence.append(_share("Test rows that copy a training row", copied))
        if not draft.need(copied.mean() >= self.policy.least_leak, "Hardly any do.") or not copies:
            return self._outcome(claim, draft, nothing, 0)
        draft.summary = (
            f"{copied.sum():,} of the {len(test):,} test rows ({copied.mean():.0%}) are copies or "
            "near copies of training rows, so a score on them may come from memory."
        )
        outcome = self._outcome(claim, draft, nothing, float(copied.mean()))
        examples = _examples(copies, np.ones(len(copies.rows), bool))
        return replace(outcome, finding=replace(outcome.finding, examples=examples))

    def _compare(
        self,
        draft: Draft,
        what: str,
        events: np.ndarray,
        inside: np.ndarray,
        strata: np.ndarray,
        among: np.ndarray | None = None,
    ) -> Measurement | None:
        own = slice(None) if among is None else among
        found = stats.excess(events[own], inside[own], strata[own], self.all.rows.groups[own])
        if not found:
            return None
        low, high = stats.wilson(found.rate, found.rows)
        draft.evidence.append(
            Measurement(
                what=what,
                rows=found.rows,
                share=Score(value=found.rate, low=low, high=high),
                against=found.expected,
                chance=min(found.chance * self.claims, 1),
            )
        )
        return draft.evidence[-1]

    def _clear(self, found: Measurement | None) -> bool:
        return bool(found and found.chance is not None and found.chance <= self.policy.false_alarm)

    def _excess(self, found: Measurement | None) -> float:
        return found.share.value - (found.against or 0) if found else 0

    def _gathers(self, found: Measurement | None) -> bool:
        large = found and found.share.value >= self.policy.least_ratio * (found.against or 0)
        return bool(
            large and self._clear(found) and self._excess(found) >= self.policy.least_excess
        )

    def _edit(self, where: Predicate | None, code: int) -> Edited | None:
        """With the commonest of its cues, or of its words."""
        read, texts = self.inquiry.subject.read, self.reserve.unseen.rows.examples
        if not (read and where and (cue := opinions.commonest(where, self.all.rows.examples))):
            return None
        made = edits.make(cue, texts, EDIT_ROWS, self.inquiry.settings.seed)
        effect = made.effect(lambda some: read(some)[:, code])
        return Edited(cue=str(cue), label=self.inquiry.classes[code], effect=effect)

    def _rows(self, claim: Claim) -> str:
        label = "" if claim.label is None else f'"{self.inquiry.classes[claim.label]}" '
        return f"{label}rows" + (f" that {claim.where.name}" if claim.where else "")

    def _outcome(
        self,
        claim: Claim,
        draft: Draft,
        inside: np.ndarray,
        cost: float,
        edit: Edited | None = None,
        shown: np.ndarray | None = None,
    ) -> Outcome:
        blamed = inside & self.all.wrong
        finding = InvestigatedFinding(
            kind=claim.kind,
            confirmed=not draft.doubt,
            summary=draft.summary,
            where=claim.where.name if claim.where else None,
            words=list(claim.where.words) if claim.where else [],
            label=None if claim.label is None else self.inquiry.classes[claim.label],
            found_by=claim.by,
            claim=claim.said and FIGURE.sub("#", claim.said),
            doubt=draft.doubt,
            cost=0 if draft.doubt else float(cost),
            evidence=draft.evidence,
            edit_test=edit,
            examples=_examples(self.all, blamed if shown is None else shown),
        )
        return Outcome(claim, finding, blamed)


def _share(what: str, events: np.ndarray) -> Measurement:
    low, high = stats.wilson(value := float(events.mean()), len(events))
    return Measurement(what=what, rows=len(events), share=Score(value=value, low=low, high=high))


def _examples(answered: Answered, among: np.ndarray) -> list[ShownRow]:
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
