"""Plants faults in a copy of the user's data, to show what a quiet report is worth."""

import random
from dataclasses import dataclass

import numpy as np

from interp_probe.checks.data import AuditData
from interp_probe.checks.halves import each_class
from interp_probe.checks.labels import LabelResult
from interp_probe.checks.registry import CLASSES, CheckResult, Earlier, Need, Skip, check, result_of
from interp_probe.checks.shortcuts import confirmed, search_cues
from interp_probe.data.dataset import Dataset, Labels, Task
from interp_probe.results.audit import SelfCheck
from interp_probe.shortcuts.cues import Cue

CUE_RATES = (0.1, 0.5)  # outside the class, and in it
CUE_WORDS = ("meanwhile", "lantern", "okra", "verily", "zqxj")


@dataclass(frozen=True)
class SelfCheckResult(CheckResult):
    found: SelfCheck | None = None


@check(
    "self-check",
    [CLASSES, Need(lambda data: data.settings.self_check, "it was turned off")],
    after=["label errors"],
)
def self_check(data: AuditData, earlier: Earlier) -> CheckResult:
    if (planted := result_of(earlier, LabelResult).planted) is None:
        raise Skip("the label check did not run")
    y, model = planted
    scores = 1 - model.posterior(np.eye(len(data.classes))[y])[np.arange(len(y)), y]
    flipped = y != data.y
    found = SelfCheck(
        flips=int(flipped.sum()),
        flips_flagged=int((scores[flipped] > data.policy.flag).sum()),
        flips_in_top_tenth=int((scores[flipped] >= np.quantile(scores, 0.9)).sum()),
        cue_rates=CUE_RATES,
        cue_found=_finds_a_planted_cue(data),
    )
    return SelfCheckResult(found=found)


def _finds_a_planted_cue(data: AuditData) -> bool:
    rng, target = random.Random(data.settings.seed), data.positive
    cues = [Cue("phrase", word) for word in CUE_WORDS]
    cue = next((cue for cue in cues if not any(map(cue.found, data.texts))), cues[-1])
    texts = [
        cue.insert(text, rng) if rng.random() < CUE_RATES[int(label == target)] else text
        for text, label in zip(data.texts, data.y, strict=True)
    ]
    copy = Dataset.build(texts, Labels.of((data.y == target) * 1, groups=data.distinct.groups))
    task = Task("copy", None, copy, "1", columns=data.task.columns)
    try:
        (side,) = each_class(AuditData(task, data.settings, data.explainer, data.policy))
    except Skip:
        return False
    return any(cue.found(mined.cue.text) for mined in confirmed(side, search_cues(side)))
