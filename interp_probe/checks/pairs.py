"""The partial-input baseline: does one side of a pair give the label away on its own?"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
from scipy.special import ndtri

from interp_probe.checks.data import AuditData
from interp_probe.checks.registry import CheckResult, Earlier, Need, check, severity
from interp_probe.data.copies import linked, near_groups
from interp_probe.data.dataset import Labels
from interp_probe.data.example import Example, is_pair
from interp_probe.data.targets import of_classes
from interp_probe.probes import registry
from interp_probe.probes.kept import fit_once
from interp_probe.probes.words import TfidfProbe
from interp_probe.results.audit import Finding, Side
from interp_probe.results.base import Score
from interp_probe.support.stats import Estimate

MOST_ROWS = 3000
WORDS, MOST_CLASSES = 3, 4


@dataclass(frozen=True)
class SidesResult(CheckResult):
    sides: Sequence[Side] = ()


@check("each side alone", [Need(lambda data: is_pair(data.texts[0]))])
def each_side(data: AuditData, earlier: Earlier) -> CheckResult:
    rows = data.distinct.take(np.flatnonzero(data.settled)[:MOST_ROWS])
    if not data.is_number:  # a sample may lack a rare class
        rows = replace(rows, **_present(rows))
    pairs = (cast(Example, pair).segments for pair in rows.examples)
    findings, sides = [], []
    for column, segments in zip(data.task.columns.text, zip(*pairs, strict=True), strict=False):
        texts = [text for _, text in segments]
        # One premise often has many hypotheses, and must not be in two folds.
        same = np.unique(np.array(texts, object), return_inverse=True)[1]
        labels = replace(rows, groups=linked(linked(same, near_groups(texts)), rows.groups))
        words = fit_once(TfidfProbe(), np.array(texts, object), labels)
        dense = registry.linear(rows.target.kind).build()
        fits = (words, fit_once(dense, data.extractor.dense(texts, "mean"), labels))
        tried = [labels.estimate(f.contributions) for f in fits if f.contributions is not None]
        if not tried:
            continue
        best = max(tried, key=lambda estimate: estimate.value)
        sides.append(Side(column=column, score=Score.of(best)))
        lead = best.value - rows.target.chance
        if lead > -ndtri(data.policy.false_alarm / (2 * len(fits))) * best.error:
            findings.append(_finding(data, column, best, _telling(words.probe, labels)))
    return SidesResult(findings, {}, sides)


def _present(rows: Labels) -> dict[str, Any]:
    codes, y = np.unique(rows.y, return_inverse=True)
    return {"y": y, "target": of_classes(rows.target.spell(codes))} if len(codes) > 1 else {}


def _telling(probe: Any, labels: Labels) -> str:
    names = np.array(probe.terms, object)
    weights = probe.coef_.reshape(len(names), -1).T
    said = []
    for contrast, own in list(zip(labels.contrasts, weights, strict=True))[:MOST_CLASSES]:
        words = ", ".join(f'"{name}"' for name in names[np.argsort(-own)[:WORDS]])
        said.append(f'{words} for "{contrast.name}"')
    return "; ".join(said)


def _finding(data: AuditData, column: str, found: Estimate, words: str) -> Finding:
    metric, chance = "R²" if data.is_number else "AUC", data.task.target.chance
    # A correlation orders rows about as well as an AUC that is half as far above 0.5.
    auc = 0.5 + found.value**0.5 / 2 if data.is_number else found.value
    return Finding(
        kind="shortcut",
        severity=severity(auc, data.policy.side_high, data.policy.side_medium),
        summary=f'The column "{column}" predicts the label without the other side of the pair: '
        f"{metric} {found.value:.2f} (95% interval {found.low:.2f} to {found.high:.2f}), where "
        f"chance is {chance:g}. Its most telling words are {words}.",
        advice="If the label is meant to depend on both sides, a model can score well here "
        "without relating them. Report this baseline beside it, or even out those words.",
        details={"column": column, "r2" if data.is_number else "auc": found.value},
    )
