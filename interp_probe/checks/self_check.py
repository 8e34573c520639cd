"""Plants faults in a copy of the user's data, to show what a quiet report is worth."""

import random

import numpy as np

from interp_probe.checks.base import Audit, Finding, Skip
from interp_probe.checks.contrast import contrasts
from interp_probe.checks.shortcuts import confirmed
from interp_probe.data.dataset import Rows, Task
from interp_probe.shortcuts.cues import Cue

FLIP_SHARE = 0.05
CUE_RATES = (0.1, 0.5)  # outside the class, and in it
CUE_WORDS = ("meanwhile", "lantern", "okra", "verily", "zqxj")


def flip(audit: Audit) -> np.ndarray:
    rng = np.random.default_rng(audit.settings.seed)
    chosen = rng.choice(len(audit.y), max(round(FLIP_SHARE * len(audit.y)), 1), replace=False)
    y = audit.y.copy()
    y[chosen] = (y[chosen] + rng.integers(1, len(audit.classes), len(chosen))) % len(audit.classes)
    return y


def self_check(audit: Audit) -> list[Finding]:
    if not audit.settings.self_check:
        raise Skip("it was turned off")
    if audit.planted is None:
        raise Skip("the label check did not run")
    y, model = audit.planted
    scores = 1 - model.posterior(np.eye(len(audit.classes))[y])[np.arange(len(y)), y]
    flipped = y != audit.y
    audit.extras["self_check"] = {
        "flips": int(flipped.sum()),
        "flips_flagged": int((scores[flipped] > 0.5).sum()),
        "flips_in_top_tenth": int((scores[flipped] >= np.quantile(scores, 0.9)).sum()),
        "cue_rates": CUE_RATES,
        "cue_found": _finds_a_planted_cue(audit),
    }
    return []


def _finds_a_planted_cue(audit: Audit) -> bool:
    rng, target = random.Random(audit.settings.seed), audit.classes.index(audit.task.positive)
    cues = [Cue("phrase", word) for word in CUE_WORDS]
    cue = next((cue for cue in cues if not any(map(cue.found, audit.texts))), cues[-1])
    texts = [
        cue.insert(text, rng) if rng.random() < CUE_RATES[int(label == target)] else text
        for text, label in zip(audit.texts, audit.y, strict=True)
    ]
    labels = [str(int(label == target)) for label in audit.y]
    settings = audit.settings.model_copy(update={"agent": False})
    try:
        (side,) = contrasts(
            Audit(Task("copy", None, Rows(texts, labels), "1"), settings, audit.explainer)
        )
    except Skip:
        return False
    return any(cue.found(mined.cue.text) for mined in confirmed(side))
