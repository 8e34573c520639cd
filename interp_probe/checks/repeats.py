"""Texts that occur more than once: as duplicates, with conflicting labels, or in the test set."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from interp_probe.checks.data import EXAMPLES, AuditData, excerpt
from interp_probe.checks.registry import CheckResult, Earlier, Need, check, severity
from interp_probe.data.copies import near_groups
from interp_probe.data.dataset import Dataset
from interp_probe.data.splits import split
from interp_probe.errors import counted
from interp_probe.results.audit import Finding, Row

TEST_ROWS = Need(
    lambda data: data.task.test or data.task.benchmark, "there are no test rows: add --test FILE"
)


@check("duplicates")
def duplicates(data: AuditData, earlier: Earlier) -> CheckResult:
    policy, columns = data.policy, dict[str, Sequence[Any]]()
    rows, firsts = len(data.row_texts), data.first_rows[data.row_texts]
    columns["duplicate_of"] = [
        int(first) if first != row else None for row, first in enumerate(firsts)
    ]
    leaders = data.first_rows[data.copies[data.row_texts]]
    columns["near_duplicate_of"] = [
        int(a) if a != b else None for a, b in zip(leaders, firsts, strict=True)
    ]
    findings = []
    if repeats := rows - len(data.texts):
        commonest = np.argsort(-data.votes.sum(axis=1), kind="stable")[: min(EXAMPLES, repeats)]
        findings.append(
            Finding(
                kind="duplicates",
                severity=severity(repeats / rows, policy.duplicates_high, policy.duplicates_medium),
                summary=f"{repeats:,} of {rows:,} rows ({repeats / rows:.1%}) repeat an earlier "
                "row's text.",
                advice="Remove repeats before splitting, or a model is tested on what it was "
                "trained on.",
                examples=[data.example(text) for text in commonest if data.votes[text].sum() > 1],
                details={"rows": repeats},
            )
        )
    near = np.flatnonzero(data.copies != np.arange(len(data.texts)))
    if len(near):
        findings.append(
            Finding(
                kind="near_duplicates",
                severity=severity(
                    len(near) / len(data.texts),
                    policy.near_duplicates_high,
                    policy.near_duplicates_medium,
                ),
                summary=f"{len(near):,} of {len(data.texts):,} distinct texts "
                f"{'is' if len(near) == 1 else 'are'} nearly the same as another.",
                advice="Keep each group on one side of any split: rows.csv names the groups.",
                examples=[data.example(text) for i in near[:2] for text in (data.copies[i], i)],
                details={"texts": len(near)},
            )
        )
    return CheckResult(findings, columns)


@check("conflicts")
def conflicts(data: AuditData, earlier: Earlier) -> CheckResult:
    policy, columns = data.policy, dict[str, Sequence[Any]]()
    findings = []
    for name, rows in (
        ("", data.task.data),
        ("test ", data.task.test),
        ("shifted ", data.task.shifted),
    ):
        if rows is None:
            continue
        labels = defaultdict(set)
        for text, label in zip(rows.examples, rows.labels, strict=True):
            labels[text].add(label)
        clashing = [len(labels[text]) > 1 for text in rows.examples]
        if not name:
            columns["conflict"] = clashing
        if texts := [text for text, own in labels.items() if len(own) > 1]:
            share = sum(clashing) / len(rows)
            carry = counted(len(texts), f"{name}text carries", f"{name}texts carry")
            findings.append(
                Finding(
                    kind="conflicts",
                    severity=severity(share, policy.conflicts_high, policy.conflicts_medium),
                    summary=f"{carry} more than one label, in {sum(clashing):,} rows "
                    f"({share:.1%}).",
                    advice="Settle each text's label, or check whether part of the input was lost.",
                    examples=[
                        excerpt(rows.examples.index(text), ", ".join(sorted(labels[text])), text)
                        for text in texts[:EXAMPLES]
                    ],
                    details={
                        "set": name.strip() or "data",
                        "texts": len(texts),
                        "rows": sum(clashing),
                    },
                )
            )
    return CheckResult(findings, columns)


@check("leakage", [TEST_ROWS])
def leakage(data: AuditData, earlier: Earlier) -> CheckResult:
    policy, columns = data.policy, dict[str, Sequence[Any]]()
    task, where = data.task, "test rows"
    train, test = task.data, task.test
    if test is None:
        parts, where = split(task, "paper"), "test rows of the paper's split"
        train, test = parts.train, parts.test
    else:
        tested = set(test.examples)
        columns["in_test"] = [text in tested for text in train.examples]
    seen = set(train.examples)
    exact = np.array([text in seen for text in test.examples])
    texts = [*sorted(seen), *(text for text in dict.fromkeys(test.examples) if text not in seen)]
    group = dict(zip(texts, near_groups(texts).tolist(), strict=True))
    leaked = np.array([group[text] < len(seen) for text in test.examples])
    near = int((leaked & ~exact).sum())
    share = near / len(test)
    summary = f"{near:,} of {len(test):,} {where} ({share:.1%}) are near copies of training rows."
    if exact.any():
        summary = (
            f"{exact.sum():,} of {len(test):,} {where} ({exact.mean():.1%}) are also training rows"
        )
        summary += f", and {near:,} more nearly so." if near else "."
    leaks = [(leaked, summary, {"exact": int(exact.sum()), "near": near})]
    own, trained = test.column(task.columns.group), train.column(task.columns.group)
    if own is not None and trained is not None:
        known = set(trained) - {""}
        shared = np.array([value in known for value in own])
        summary = (
            f"{shared.sum():,} of {len(test):,} test rows ({shared.mean():.1%}) share their "
            f'"{task.columns.group}" with a training row.'
        )
        leaks.append((shared, summary, {"groups": int(shared.sum())}))
    findings = [
        Finding(
            kind="leakage",
            severity=severity(float(rows.mean()), policy.leakage_high, policy.leakage_medium),
            summary=summary,
            advice="Take them out of one side: a model can answer them from memory.",
            examples=_excerpts(test.take(np.flatnonzero(rows)[:EXAMPLES])),
            details={**counts, "test_rows": len(test)},
        )
        for rows, summary, counts in leaks
        if rows.any()
    ]
    return CheckResult(findings, columns)


def _excerpts(rows: Dataset) -> list[Row]:
    return list(map(excerpt, rows.rows.tolist(), rows.labels, rows.examples, strict=True))
