"""What each kind of claim must show on rows that had no part in making it."""

from dataclasses import replace

import numpy as np

from interp_probe.analyses.investigation import opinions
from interp_probe.analyses.investigation.claims import Claim, Predicate
from interp_probe.analyses.investigation.trial import Outcome, Trial, counted, examples
from interp_probe.probes.ranking import best_contrast
from interp_probe.shortcuts import differences
from interp_probe.support import stats

MOSTLY = 0.4  # the error rate from which a slice's labels are suspected
REVERSING_CUES = 3  # that are tried, of a predicate's
PARTLY = 0.9  # a change that only goes with errors ranks below one that reverses the text


def confirm(claim: Claim, trial: Trial) -> Outcome:
    tests = {"leak": _leak, "shortcut": _shortcut, "shift": _shift}
    return tests.get(claim.kind, _errors)(claim, trial)


def _errors(claim: Claim, trial: Trial) -> Outcome:
    """Errors gather in some rows: through the classifier's fault, or the labels'."""
    rows, usual = trial.rows, ~trial.moved
    inside = claim.inside(rows) & usual
    which = "rows" if claim.label is None else f'"{trial.inquiry.classes[claim.label]}" rows'
    which += f" that {claim.where.name}" if claim.where else ""
    own = Outcome(claim, f"The {trial.noun} errs on the {which}.", inside)
    strata = rows.y if claim.where else None
    errors = own.add(trial.compare("Errors on those rows", trial.wrong, inside, strata, usual))
    if not errors:
        own.need(False, "Too few held-out rows are like that, or unlike it, to tell.")
        return own
    gathers = trial.gathers(errors)
    if claim.where and (claim.kind == "mislabelled" or (gathers and errors.share.low > MOSTLY)):
        theirs = rows.take(np.flatnonzero(inside))
        disputed = opinions.disputed(trial.inquiry, claim.where, theirs)
        own.add(labels := counted("Their labels that a second model disputes", disputed))
        if labels.share.low > 0.5 and opinions.text_agrees(trial.inquiry, theirs):
            own.claim, own.cost = replace(claim, kind="mislabelled"), disputed.sum() / usual.sum()
            own.summary = (
                f"The {which} look mislabelled: a second model, trained on no such rows, disputes "
                f"{labels.share.value:.0%} of their labels."
            )
            return own
    doubt = "Errors are not clearly commoner there."
    doubt += " Nor are the labels clearly wrong." * (claim.kind == "mislabelled")
    if own.need(gathers, doubt) and claim.where:
        # Any classifier errs on the rows of one class that look like another's. That is no fault.
        what, there = "Errors on such rows of any class", claim.where.present(rows)
        overall = trial.compare(what, trial.wrong, there, among=usual)
        own.add(overall if claim.label is not None else None)
        harder = overall and overall.share.low > (overall.against or 0) + trial.policy.harder
        own.need(harder, "With all classes taken together, such rows are not clearly harder.")
    if not own.doubt:
        own.claim = replace(claim, kind="errors")
        own.cost = trial.excess(errors) * inside.sum() / usual.sum()
        own.edit = trial.edit(claim.where, trial.mistaken_for(inside))
        others = "other rows of the same class" if claim.where else "the other rows"
        own.summary = (
            f"The {trial.noun} gets {errors.share.value:.0%} of the {which} wrong, against "
            f"{errors.against:.0%} of {others}."
        )
    return own


def _shortcut(claim: Claim, trial: Trial) -> Outcome:
    """It goes with the label, the classifier leans on it, and it is not the task."""
    where = claim.where
    assert where
    rows, seen, policy = trial.rows, trial.inquiry.seen.rows, trial.policy
    contrast, auc = best_contrast(where.present(seen) * 1.0, seen)
    label = seen.contrasts[contrast].name if auc >= 0.5 else seen.contrasts[contrast].rest
    has, favoured = where.present(rows), rows.contrasts[contrast].y == (auc >= 0.5)
    summary = f'The {trial.noun} takes the rows that {where.name} for "{label}".'
    own = Outcome(claim, summary, has != favoured)
    what = f'"{label}" rows that fit this finding'
    goes = own.add(trial.compare(what, has, favoured, among=~trial.moved))
    gap = trial.excess(goes)
    if not own.need(gap >= policy.least_gap, "It does not clearly go with the label.") or not goes:
        return own

    what, strata = "Errors on the rows that go against it", 2 * rows.y + trial.moved
    errors = own.add(trial.compare(what, trial.wrong, own.inside, strata))
    if label in trial.inquiry.classes:
        own.edit = trial.edit(where, trial.inquiry.classes.index(label))
    doubt = f"It goes with the label, but nothing shows that the {trial.noun} leans on it."
    if not own.need(trial.gathers(errors) or own.moves >= policy.leans, doubt):
        return own

    judgement = claim.judgement or opinions.judge(trial.inquiry, where)
    if not own.need(judgement.verdict != "fitting", f"It may be the task. {judgement.reason}"):
        return own
    own.open_question = not (judgement.spurious or _breaks(own, trial, has, favoured, gap))
    doubt = f"It is not known whether that is part of the task. {judgement.reason}"
    if own.need(claim.by == "agent" or not own.open_question, doubt):
        own.cost = gap * max(trial.excess(errors), own.moves) / 2
        own.summary = (
            f'The {trial.noun} leans on a shortcut: {goes.share.value:.0%} of "{label}" rows '
            f"{where.name}, against {goes.against:.0%} of the others."
        ) + " That this is not part of the task is the agent's judgement." * own.open_question
    return own


def _breaks(own: Outcome, trial: Trial, has: np.ndarray, favoured: np.ndarray, gap: float) -> bool:
    """Whether shifted rows still have it, though it no longer tells their labels."""
    inside, outside = (has[trial.moved & side] * 1.0 for side in (favoured, ~favoured))
    if not (len(inside) and len(outside)) or has[trial.moved].mean() <= trial.policy.broken_rate:
        return False
    there = counted("Shifted rows of that class that fit this finding", inside)
    own.add(replace(there, against=float(outside.mean())))
    return stats.mean(inside).minus(stats.mean(outside)).high < trial.policy.broken_share * gap


def _shift(claim: Claim, trial: Trial) -> Outcome:
    own = Outcome(claim, f"The {trial.noun} fails under shift.", trial.moved)
    what, changes = "Errors on the shifted rows", trial.changes
    fall = own.add(trial.compare(what, trial.wrong, trial.moved, trial.rows.y))
    own.cost = trial.excess(fall)
    own.need(fall, "There are no shifted rows.")
    doubt = "Errors are not clearly commoner there."
    if not own.need(own.cost >= trial.policy.least_fall, doubt) or not fall:
        return own
    rise = f" Errors rise from {fall.against:.0%} to {fall.share.value:.0%}."
    if changes.new_words:
        language = (
            opinions.language(trial.reserve.split) or "another language, to judge by their words"
        )
        own.claim = replace(claim, where=None)
        own.summary = (
            f"The {trial.noun} does not carry over to the shifted rows, which are in {language}."
        )
    elif claim.where:
        _change(own, claim.where, trial)
    else:
        signs = "; ".join([*changes.unanswerable, *filter(None, [changes.ending])])
        rise += f" There, {signs}." if signs else " What causes that is not known."
        own.vague = True
    own.summary += rise * (not own.doubt)
    return own


def _change(own: Outcome, where: Predicate, trial: Trial) -> None:
    """Puts a fall under shift down to something that the shifted rows gained or lost."""
    rows, moved, policy = trial.rows, trial.moved, trial.policy
    has = where.present(rows)
    gained = bool(has[moved].mean() >= has[~moved].mean())
    changed = has == gained
    own.inside = changed & moved
    which = "no longer " * (not gained) + where.name
    own.summary = f"The {trial.noun} fails on the shifted rows that {which}."
    differs = own.add(trial.compare("Shifted rows that fit this finding", changed, moved))
    doubt = "The shifted rows do not clearly differ in that."
    if not own.need(trial.excess(differs) >= policy.change_gap / 2, doubt):
        return
    texts = rows.take(np.flatnonzero(moved)).examples
    cues = where.cues[:REVERSING_CUES] if gained and trial.is_backwards(own.inside) else []
    words = (differences.reversal(cue, list(filter(cue.found, texts))) for cue in cues)
    if not (word := next(filter(None, words), None)) and gained:
        own.edit = trial.edit(where, trial.mistaken_for(own.inside))
    if (moved & ~changed).sum() < 2 * stats.FEW_ROWS:  # none are left to compare with
        carries = bool(word) or own.moves >= policy.leans
    else:
        what = "Errors on those, beside other shifted rows"
        errors = own.add(trial.compare(what, trial.wrong, changed, rows.y, moved))
        carries = trial.excess(errors) >= policy.least_fall
    if own.need(carries, "Nothing ties the errors to that change.") and word:
        own.cause = "inverted"
        own.summary = (
            f"The {trial.noun} does not follow {word}, which reverses what a shifted text says."
        )
    else:
        own.cost *= PARTLY * trial.wrong[own.inside].sum() / trial.wrong[moved].sum()


def _leak(claim: Claim, trial: Trial) -> Outcome:
    test, copies = trial.reserve.task.test, trial.reserve.copies
    own = Outcome(claim, "Test rows copy training rows.", np.zeros(len(trial.rows), bool))
    own.need(test, "There is no --test file, and this run's own split keeps copies together.")
    if own.need(copies, "None does.") and copies and test:
        count = len(copies.rows)
        own.add(counted("Test rows that copy a training row", np.arange(len(test)) < count))
        own.cost, own.examples = count / len(test), examples(copies, np.ones(count, bool))
        if own.need(own.cost >= trial.policy.least_leak, "Hardly any do."):
            own.summary = (
                f"{count:,} of the {len(test):,} test rows ({own.cost:.0%}) are copies or near "
                "copies of training rows, so a score on them may come from memory."
            )
    return own
