"""The plain shape of a dataset: class sizes, empty texts, cut-off texts, and its shifted set."""

import numpy as np

from interp_probe.checks.base import EXAMPLES, Audit, Finding, Skip, by_share
from interp_probe.errors import counted
from interp_probe.shortcuts import mining
from interp_probe.shortcuts.changes import find_changes

UNEVEN = 3  # times as many rows in the largest class as in the smallest
LEAST_CUT_LENGTH = 30
LEAST_LENGTHS = 8
SHIFT_GAP = 0.4


def imbalance(audit: Audit) -> list[Finding]:
    for unit, sizes in (
        ("rows", audit.votes.sum(axis=0)),
        ("distinct texts", (audit.votes > 0).sum(axis=0)),
    ):
        if (ratio := sizes.max() / sizes.min()) >= UNEVEN:
            large, small = audit.classes[sizes.argmax()], audit.classes[sizes.argmin()]
            summary = (
                f'"{large}" has {sizes.max():,.0f} {unit} and "{small}" has {sizes.min():,.0f}: '
                f"{ratio:.0f} to 1."
            )
            advice = "Judge models by AUC or balanced accuracy, and stratify any split."
            return [Finding("imbalance", by_share(ratio, 50, 8), summary, advice)]
    return []


def broken_texts(audit: Audit) -> list[Finding]:
    findings = []
    blank = [not text.strip() for text in audit.task.rows.texts]
    audit.columns["empty"] = blank
    if count := sum(blank):
        first = ", ".join(map(str, np.flatnonzero(blank)[:5]))
        summary = f"{counted(count, 'row has', 'rows have')} no text: {first}{', …' * (count > 5)}."
        advice = "Delete them, or find where their text was lost."
        findings.append(
            Finding("empty", by_share(count / len(blank), 0.05, 0.005), summary, advice)
        )

    # A limit shows as a pile of texts at the greatest length, with few just under it.
    lengths = np.array([len(text) for text in audit.texts])
    longest = int(lengths.max())
    piled = np.flatnonzero(lengths >= longest - 1)
    under = int(np.count_nonzero((lengths < longest - 1) & (lengths >= longest - 11)))
    varied = len(np.unique(lengths)) >= LEAST_LENGTHS  # codes and templates have few lengths
    if varied and longest >= LEAST_CUT_LENGTH and len(piled) >= max(5, 2 * under):
        findings.append(
            Finding(
                "cut_off",
                by_share(len(piled) / len(lengths), 0.5, 0.02),
                f"{len(piled):,} texts stop at {longest:,} characters, and none is longer: they "
                "were probably cut off.",
                "Use the whole texts if you can, above all for a model that reads the last token.",
                [audit.example(i, [(lengths[i] - 12, lengths[i])]) for i in piled[:EXAMPLES]],
            )
        )
    return findings


def shift(audit: Audit) -> list[Finding]:
    task = audit.task
    if task.shifted is None:
        raise Skip("there are no shifted rows: add --shifted FILE")
    changes = find_changes(task.binary(task.rows), task.binary(task.shifted))
    findings = []
    if signs := [*changes.unanswerable, *filter(None, [changes.ending])]:
        summary = f"The shifted set may be another task: {'; '.join(signs)}."
        advice = "A fall in AUC on these rows need not be the model's fault. Rebuild the set."
        findings.append(
            Finding("shift", "high" if changes.unanswerable else "medium", summary, advice)
        )
    there = list(dict.fromkeys(task.shifted.texts))
    is_shifted = np.repeat([0, 1], [len(audit.texts), len(there)])
    if cues := mining.mine(audit.texts + there, is_shifted, SHIFT_GAP, most=3):
        rates = "; ".join(
            f"{m.cue} is in {m.rates[1]:.0%} of them, against {m.rates[0]:.0%}" for m in cues
        )
        advice = "Check that this is the shift that you meant to test."
        findings.append(
            Finding(
                "shift", "low", f"The shifted rows look unlike the training rows: {rates}.", advice
            )
        )
    return findings
