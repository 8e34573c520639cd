"""Shortcuts on the surface of the text: found on one half of it, and proven on the other."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from interp_probe.checks.data import EXAMPLES, AuditData
from interp_probe.checks.halves import EDIT_ROWS, Halves, each_class
from interp_probe.checks.proposals import propose
from interp_probe.checks.registry import CheckResult, Earlier, check, severity
from interp_probe.data.example import as_lines
from interp_probe.latents.interpreter import Case, Judgement, Signal
from interp_probe.results.audit import ConceptShortcut, Finding, Severity, Shortcut
from interp_probe.results.latents import ToolCall
from interp_probe.results.pruning import CueInfo
from interp_probe.shortcuts import edits, mining
from interp_probe.shortcuts.cues import Cue
from interp_probe.shortcuts.mining import CueRates
from interp_probe.shortcuts.verdicts import judge_cues
from interp_probe.support import stats

MOST_CUES = 8
ADVICE = {
    "artefact": (
        "Remove it, or even it out across the classes. `prune --ignore` fits a probe without it."
    ),
    "unexplained": "If it is not part of the task, remove it or even it out across the classes.",
    "task": "Keep it if it is what you mean the label to measure.",
    "unknown": "Decide whether it belongs to the task. With --description the audit judges that.",
}
NATURE = {
    "artefact": "It looks like an artefact.",
    "unexplained": "The data cannot tell whether it is an artefact or part of the task.",
    "task": "It may be the task itself.",
    "unknown": "It may be an artefact, or the task itself.",
}


@dataclass(frozen=True)
class Artefact:
    """A severe shortcut that is no part of the task."""

    target: int  # the class that it was found for
    mined: CueRates
    present: np.ndarray  # in each distinct text


@dataclass(frozen=True)
class SurfaceResult(CheckResult):
    cues: Sequence[Cue] = ()  # all that were reported
    artefacts: Sequence[Artefact] = ()
    transcript: Sequence[ToolCall] = ()


@check("surface shortcuts")
def surface_shortcuts(data: AuditData, earlier: Earlier) -> CheckResult:
    sides, transcript = each_class(data), []
    found: list[tuple[Halves, CueRates]] = []
    for side in sides:
        mined = search_cues(side)
        if data.settings.agent:
            proposed, calls = propose(side, [own.cue for own in mined], data.policy.least_gap)
            mined += proposed
            transcript += calls
        found += [(side, own) for own in confirmed(side, mined, len(sides))]
    # With many classes, one cue can turn up for several: it is reported where it is strongest.
    strongest = {pair[1].cue: pair for pair in sorted(found, key=lambda pair: pair[1].gap)}
    found = sorted(strongest.values(), key=lambda pair: -pair[1].gap)[:MOST_CUES]
    findings, artefacts = [], []
    for (side, own), judgement in zip(found, _judge_cues(data, found), strict=True):
        findings.append(_finding(side, own, judgement))
        if findings[-1].severity == "high":
            artefacts.append(Artefact(side.target, own, own.cue.present(data.texts)))
    lengths = [pair for side in sides if (pair := _length(side, len(sides)))]
    findings += [finding for _, finding in sorted(lengths, key=lambda pair: -pair[0])[:1]]
    return SurfaceResult(findings, {}, [own.cue for _, own in found], artefacts, transcript)


def search_cues(side: Halves) -> list[CueRates]:
    rows = side.search
    return mining.mine(rows.examples, rows.y, side.data.policy.least_gap, MOST_CUES, final=False)


def confirmed(side: Halves, mined: Sequence[CueRates], tried: int = 1) -> list[CueRates]:
    """Those cues from the search half that hold on the other, with their rates there."""
    kept = []
    for first in mined:
        present = first.cue.present(side.confirm.examples)
        if side.confirms(side.confirm.y, present * np.sign(first.auc - 0.5), tried * len(mined)):
            kept.append(mining.measure(first.cue, side.confirm.examples, side.confirm.y))
    return kept


def judge(data: AuditData, signals: Sequence[tuple[Halves, Signal]]) -> list[Judgement]:
    interpreters = data.interpreters
    described = all(side.description for side, _ in signals)
    cases = [Case([signal], side.description) for side, signal in signals]
    return [one for (one,) in (interpreters.main if described else interpreters.local).judge(cases)]


def _judge_cues(data: AuditData, found: list[tuple[Halves, CueRates]]) -> list[Judgement]:
    """Strong cues are cut out to see what is left, as in pruning. Weak ones are not worth it."""
    interpreters, task = data.interpreters, data.task
    judged = judge(data, [(side, mined.signal(1)) for side, mined in found])
    for side in dict.fromkeys(side for side, _ in found):
        strong = [
            i for i, (s, m) in enumerate(found) if s is side and m.gap >= data.policy.ablated_gap
        ]
        verdicts = judge_cues(
            [found[i][1] for i in strong],
            side.independent,
            task.description,
            interpreters.local.encoder,
            data.policy,
            [judged[i] for i in strong] if interpreters.main_client and side.description else None,
            use_nli=side.name == task.positive
            and len(data.classes) == 2
            and not data.settings.quick,
        )
        for i, verdict in zip(strong, verdicts, strict=True):
            # Class names alone can vouch for a word, but say too little to condemn one.
            if task.description or judged[i].verdict != "fitting":
                judged[i] = verdict
    return judged


def nature_of(side: Halves, judgement: Judgement, is_formatting: bool) -> str:
    described = bool(side.data.task.description)
    if judgement.spurious:
        return "artefact" if described or is_formatting else "unknown"
    return "task" if judgement.known else "unexplained" if described else "unknown"


def is_the_task(finding: Finding) -> bool:
    """Whether it is of a cue that fits the task, or of an ordinary word with a modest lean."""
    details = finding.details
    if not isinstance(details, Shortcut | ConceptShortcut) or finding.severity != "low":
        return False
    if details.nature == "task":
        return True
    phrase = (
        details.cue.text if isinstance(details, Shortcut) and details.cue.kind == "phrase" else ""
    )
    return phrase.replace(" ", "").isalpha() and details.nature != "artefact"


def rates_in_words(side: Halves, rates: Sequence[float]) -> str:
    return f'{rates[1]:.0%} of "{side.name}" rows and {rates[0]:.0%} of {side.rest} rows'


def _finding(side: Halves, mined: CueRates, judgement: Judgement) -> Finding:
    cue, rows = mined.cue, side.confirm
    nature = nature_of(side, judgement, cue.is_formatting)
    level: Severity = "low"
    if nature != "task":
        # Words, and the marks inside any prose, get more benefit of the doubt than the rest.
        in_prose = not cue.is_formatting or (cue.kind == "phrase" and cue.text in ",.'-")
        policy = side.data.policy
        words, marks = (
            (policy.word_high, policy.word_medium),
            (policy.formatting_high, policy.formatting_medium),
        )
        level = severity(mined.gap, *(words if in_prose else marks))
    effect, leans = side.edit_test(
        edits.make(cue, rows.examples, EDIT_ROWS, side.data.settings.seed)
    )
    auc = max(mined.auc, 1 - mined.auc)
    name = str(cue)
    having = rows.rows[cue.present(rows.examples)][:EXAMPLES]
    return Finding(
        kind="shortcut",
        severity=level,
        summary=f"{name[0].upper()}{name[1:]} marks {rates_in_words(side, mined.rates)} (AUC "
        f"{auc:.2f} "
        f"alone). {NATURE[nature]}",
        advice=ADVICE[nature],
        examples=[side.data.example(i, cue.spans(side.data.texts[i])) for i in having],
        details=Shortcut(
            cue=cue.info,
            label=side.name,
            rates=mined.rates,
            auc=auc,
            nature=nature,
            reason=judgement.reason,
            edit_test=effect,
            dense_leans=leans,
        ),
    )


def _length(side: Halves, tried: int) -> tuple[float, Finding] | None:
    policy = side.data.policy
    searched, lengths = (
        np.array([len(text) for text in half.examples]) for half in (side.search, side.confirm)
    )
    sign = 1 if stats.auc(side.search.y, searched) > 0.5 else -1
    y = side.confirm.y
    auc = stats.auc(y, sign * lengths)
    if auc < policy.length_low or not side.confirms(y, sign * lengths, tried):
        return None
    medians = [float(np.median(lengths[y == label])) for label in (0, 1)]
    if max(medians) < policy.length_ratio * min(medians):
        return None
    outside, inside = (float(np.mean(lengths[y == c] > np.median(lengths))) for c in (0, 1))
    # The edit makes a text's second half whole again; the control puts its first half instead.
    texts = [as_lines(text) for text in side.confirm.examples[:EDIT_ROWS]]
    halves = [(text[: len(text) // 2], text[len(text) // 2 :]) for text in texts]
    edited = edits.Edits([end for _, end in halves], texts, [start for start, _ in halves])
    effect, leans = side.edit_test(edited)
    return auc, Finding(
        kind="shortcut",
        severity=severity(auc, policy.length_high, policy.length_medium),
        summary=f"Length tells the classes apart (AUC {auc:.2f} alone): the median is "
        f"{medians[1]:,.0f} "
        f'characters for "{side.name}" rows and {medians[0]:,.0f} for {side.rest} rows.',
        advice="Unless length is the task, match the classes' lengths.",
        examples=[side.data.example(side.confirm.rows[np.argmax(y == label)]) for label in (1, 0)],
        details=Shortcut(
            cue=CueInfo(kind="length", name="more than the median length"),
            label=side.name,
            rates=(outside, inside),
            auc=auc,
            nature="unknown",
            edit_test=effect,
            dense_leans=leans,
        ),
    )
