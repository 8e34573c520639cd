"""The plain shape of a dataset: class sizes, empty texts, cut-off texts, and its shifted set."""

import numpy as np

from interp_probe.checks.data import EXAMPLES, AuditData
from interp_probe.checks.registry import CLASSES, CheckResult, Earlier, Need, check, severity
from interp_probe.errors import counted
from interp_probe.results.audit import Finding
from interp_probe.shortcuts import mining
from interp_probe.shortcuts.changes import find_changes

LEAST_CUT_LENGTH = 30
LEAST_LENGTHS = 8


@check("imbalance", [CLASSES])
def imbalance(data: AuditData, earlier: Earlier) -> CheckResult:
    policy = data.policy
    for unit, sizes in (
        ("rows", data.votes.sum(axis=0)),
        ("distinct texts", (data.votes > 0).sum(axis=0)),
    ):
        if (ratio := sizes.max() / sizes.min()) >= policy.imbalance_low:
            large, small = data.classes[sizes.argmax()], data.classes[sizes.argmin()]
            summary = (
                f'"{large}" has {sizes.max():,.0f} {unit} and "{small}" has {sizes.min():,.0f}: '
                f"{ratio:.0f} to 1."
            )
            advice = "Judge models by AUC or balanced accuracy, and stratify any split."
            level = severity(ratio, policy.imbalance_high, policy.imbalance_medium)
            return CheckResult(
                [Finding(kind="imbalance", severity=level, summary=summary, advice=advice)]
            )
    return CheckResult()


@check("empty or cut-off texts")
def broken_texts(data: AuditData, earlier: Earlier) -> CheckResult:
    policy = data.policy
    findings = []
    blank = [not text.strip() for text in data.task.data.examples]
    if count := sum(blank):
        first = ", ".join(map(str, np.flatnonzero(blank)[:5]))
        summary = f"{counted(count, 'row has', 'rows have')} no text: {first}{', …' * (count > 5)}."
        advice = "Delete them, or find where their text was lost."
        findings.append(
            Finding(
                kind="empty",
                severity=severity(count / len(blank), policy.empty_high, policy.empty_medium),
                summary=summary,
                advice=advice,
            )
        )

    # A limit shows as a pile of texts at the greatest length, with few just under it.
    lengths = np.array([len(text) for text in data.texts])
    longest = int(lengths.max())
    piled = np.flatnonzero(lengths >= longest - 1)
    under = int(np.count_nonzero((lengths < longest - 1) & (lengths >= longest - 11)))
    varied = len(np.unique(lengths)) >= LEAST_LENGTHS  # codes and templates have few lengths
    if varied and longest >= LEAST_CUT_LENGTH and len(piled) >= max(5, 2 * under):
        findings.append(
            Finding(
                kind="cut_off",
                severity=severity(
                    len(piled) / len(lengths), policy.cut_off_high, policy.cut_off_medium
                ),
                summary=f"{len(piled):,} texts stop at {longest:,} characters, and none is longer: "
                "they "
                "were probably cut off.",
                advice="Use the whole texts if you can, above all for a model that reads the last "
                "token.",
                examples=[
                    data.example(i, [(int(lengths[i]) - 12, int(lengths[i]))])
                    for i in piled[:EXAMPLES].tolist()
                ],
            )
        )
    return CheckResult(findings, {"empty": blank})


@check(
    "shifted set",
    [Need(lambda data: data.task.shifted, "there are no shifted rows: add --shifted FILE")],
)
def shift(data: AuditData, earlier: Earlier) -> CheckResult:
    task = data.task
    assert task.shifted
    changes = find_changes(task.data, task.shifted)
    findings = []
    if signs := [*changes.unanswerable, *filter(None, [changes.ending])]:
        summary = f"The shifted set may be another task: {'; '.join(signs)}."
        advice = "A fall in AUC on these rows need not be the model's fault. Rebuild the set."
        findings.append(
            Finding(
                kind="shift",
                severity="high" if changes.unanswerable else "medium",
                summary=summary,
                advice=advice,
            )
        )
    there = list(dict.fromkeys(task.shifted.examples))
    is_shifted = np.repeat([0, 1], [len(data.texts), len(there)])
    if cues := mining.mine(data.texts + there, is_shifted, data.policy.shift_gap, most=3):
        rates = "; ".join(
            f"{m.cue} is in {m.rates[1]:.0%} of them, against {m.rates[0]:.0%}" for m in cues
        )
        advice = "Check that this is the shift that you meant to test."
        findings.append(
            Finding(
                kind="shift",
                severity="low",
                summary=f"The shifted rows look unlike the training rows: {rates}.",
                advice=advice,
            )
        )
    return CheckResult(findings)
