"""Shortcuts on the surface of the text: found on one half of it, and proven on the other."""

from collections.abc import Sequence

import numpy as np

from interp_probe.checks.base import EXAMPLES, Artefact, Audit, Finding, Severity, by_share
from interp_probe.checks.contrast import EDIT_ROWS, Contrast, contrasts
from interp_probe.checks.proposals import propose
from interp_probe.latents.interpreter import Judgement, Signal
from interp_probe.shortcuts import edits, mining
from interp_probe.shortcuts.mining import CueRates
from interp_probe.shortcuts.verdicts import judge_cues
from interp_probe.support import stats

LEAST_GAP = 0.15
LEAST_LENGTH_AUC = 0.62
LEAST_LENGTH_RATIO = 1.1
MOST_CUES = 8
ABLATED_GAP = 0.3
ADVICE = {
    "artefact": (
        "Remove it, or even it out across the classes. `prune --ignore` fits a probe without it."
    ),
    "unexplained": "If it is no part of the task, remove it or even it out across the classes.",
    "task": "Keep it if it is what you mean the label to measure.",
    "unknown": "Decide whether it belongs to the task. With --description the audit judges that.",
}
NATURE = {
    "artefact": "It looks like an artefact.",
    "unexplained": "The data cannot tell whether it is an artefact or part of the task.",
    "task": "It may be the task itself.",
    "unknown": "It may be an artefact, or the task itself.",
}


def surface_shortcuts(audit: Audit) -> list[Finding]:
    sides = contrasts(audit)
    found = [(side, mined) for side in sides for mined in confirmed(side, len(sides))]
    # With many classes, one cue can turn up for several: it is reported where it is strongest.
    strongest = {
        mined.cue: (side, mined) for side, mined in sorted(found, key=lambda pair: pair[1].gap)
    }
    found = sorted(strongest.values(), key=lambda pair: -pair[1].gap)[:MOST_CUES]
    judgements = _judge_cues(audit, found)
    findings = []
    for (side, mined), judgement in zip(found, judgements, strict=True):
        findings.append(_finding(side, mined, judgement))
        audit.cues.append(mined.cue)
        if findings[-1].severity == "high" and findings[-1].details["nature"] != "task":
            audit.artefacts.append(Artefact(side.target, mined, mined.cue.present(audit.texts)))
    lengths = [finding for side in sides if (finding := _length(side, len(sides)))]
    return findings + sorted(lengths, key=lambda finding: -finding.details["auc"])[:1]


def confirmed(side: Contrast, tried: int = 1) -> list[CueRates]:
    """Cues from the search half, with their rates on the other."""
    mined = mining.mine(side.search.texts, side.search.y, LEAST_GAP, MOST_CUES, final=False)
    if side.audit.settings.agent:
        mined += propose(side, [m.cue for m in mined], LEAST_GAP)
    kept = []
    for first in mined:
        present = first.cue.present(side.confirm.texts)
        if side.confirms(side.confirm.y, present * np.sign(first.auc - 0.5), tried * len(mined)):
            kept.append(mining.measure(first.cue, side.confirm.texts, side.confirm.y))
    return kept


def judge(audit: Audit, signals: Sequence[tuple[Contrast, Signal]]) -> list[Judgement]:
    interpreters = audit.explainer.interpreters
    described = all(side.description for side, _ in signals)
    cases = [([signal], side.description, None) for side, signal in signals]
    return [one for (one,) in (interpreters.main if described else interpreters.local).judge(cases)]


def _judge_cues(audit: Audit, found: list[tuple[Contrast, CueRates]]) -> list[Judgement]:
    """Strong cues are cut out to see what is left, as in pruning. Weak ones are not worth it."""
    interpreters, task = audit.explainer.interpreters, audit.task
    judged = judge(audit, [(side, mined.signal(1)) for side, mined in found])
    for side in dict.fromkeys(side for side, _ in found):
        strong = [i for i, (s, m) in enumerate(found) if s is side and m.gap >= ABLATED_GAP]
        verdicts = judge_cues(
            [found[i][1] for i in strong],
            side.independent,
            task.description,
            interpreters.local.encoder,
            [judged[i] for i in strong] if interpreters.main_client and side.description else None,
            use_nli=side.name == task.positive
            and len(audit.classes) == 2
            and not audit.settings.quick,
        )
        for i, verdict in zip(strong, verdicts, strict=True):
            # Class names alone can vouch for a word, but say too little to condemn one.
            if task.description or judged[i].verdict != "fitting":
                judged[i] = verdict
    return judged


def nature_of(side: Contrast, judgement: Judgement, is_formatting: bool) -> str:
    described = bool(side.audit.task.description)
    if judgement.spurious:
        return "artefact" if described or is_formatting else "unknown"
    return "task" if judgement.known else "unexplained" if described else "unknown"


def rates_in_words(side: Contrast, rates: Sequence[float]) -> str:
    return f'{rates[1]:.0%} of "{side.name}" rows and {rates[0]:.0%} of {side.rest} rows'


def _finding(side: Contrast, mined: CueRates, judgement: Judgement) -> Finding:
    cue, rows = mined.cue, side.confirm
    nature = nature_of(side, judgement, cue.is_formatting)
    severity: Severity = "low"
    if nature != "task":
        # Words, and the marks inside any prose, get more benefit of the doubt than the rest.
        in_prose = not cue.is_formatting or (cue.kind == "phrase" and cue.text in ",.'-")
        severity = by_share(mined.gap, 0.45, 0.3) if in_prose else by_share(mined.gap, 0.3, 0.2)
    auc = max(mined.auc, 1 - mined.auc)
    name = str(cue)
    having = rows.rows[cue.present(rows.texts)][:EXAMPLES]
    return Finding(
        "shortcut",
        severity,
        f"{name[0].upper()}{name[1:]} marks {rates_in_words(side, mined.rates)} (AUC {auc:.2f} "
        f"alone). {NATURE[nature]}",
        ADVICE[nature],
        [side.audit.example(i, cue.spans(side.audit.texts[i])) for i in having],
        {"cue": cue.to_record(), "class": side.name, "rates": mined.rates, "auc": auc}
        | {"nature": nature, "reason": judgement.reason}
        | side.edit_test(edits.make(cue, rows.texts, EDIT_ROWS, side.audit.settings.seed)),
    )


def _length(side: Contrast, tried: int) -> Finding | None:
    searched, lengths = (
        np.array([len(text) for text in half.texts]) for half in (side.search, side.confirm)
    )
    sign = 1 if stats.auc(side.search.y, searched) > 0.5 else -1
    y = side.confirm.y
    auc = stats.auc(y, sign * lengths)
    if auc < LEAST_LENGTH_AUC or not side.confirms(y, sign * lengths, tried):
        return None
    medians = [float(np.median(lengths[y == label])) for label in (0, 1)]
    if max(medians) < LEAST_LENGTH_RATIO * min(medians):
        return None
    rates = [float(np.mean(lengths[y == label] > np.median(lengths))) for label in (0, 1)]
    # The edit makes a text's second half whole again; the control puts its first half instead.
    texts = side.confirm.texts[:EDIT_ROWS]
    halves = [(text[: len(text) // 2], text[len(text) // 2 :]) for text in texts]
    edited = edits.Edits([end for _, end in halves], texts, [start for start, _ in halves])
    return Finding(
        "shortcut",
        by_share(auc, 0.85, 0.7),
        f"Length tells the classes apart (AUC {auc:.2f} alone): the median is {medians[1]:,.0f} "
        f'characters for "{side.name}" rows and {medians[0]:,.0f} for {side.rest} rows.',
        "Unless length is the task, match the classes' lengths.",
        [side.audit.example(side.confirm.rows[np.argmax(y == label)]) for label in (1, 0)],
        {
            "cue": {"kind": "length", "name": "more than the median length"},
            "class": side.name,
            "rates": rates,
            "auc": auc,
            "nature": "unknown",
        }
        | side.edit_test(edited),
    )
