"""Wrong labels that gather in one topic, which suggests a rule that the labellers misread."""

from collections import Counter

import numpy as np

from interp_probe.checks.data import EXAMPLES, AuditData
from interp_probe.errors import listed
from interp_probe.results.audit import Finding
from interp_probe.shortcuts.concepts import Space
from interp_probe.support import stats

LEAST_ROWS = 5
TOPIC_TEXTS, MOST_TOPICS = 40, 30
MOST_FINDINGS = 3


def gathered(data: AuditData, wrong: np.ndarray, suggested: np.ndarray) -> list[Finding]:
    """By Fisher's exact test within each label, with Bonferroni's correction."""
    rows, count = data.first_rows, min(len(data.texts) // TOPIC_TEXTS, MOST_TOPICS)
    labels, into = data.row_labels[rows], np.where(wrong, suggested, -1)[rows]
    pairs = Counter(zip(labels[into >= 0].tolist(), into[into >= 0].tolist(), strict=True))
    common = [pair for pair, times in pairs.items() if times >= LEAST_ROWS]
    if count < 2 or not common:
        return []
    found = []
    for topic in Space(data.distinct, data.small_encoder, data.extractor).clusters(count):
        inside = topic.present(data.distinct)
        for label, true in common:
            given = labels == label
            there = int(np.sum(given & inside))
            hits = np.flatnonzero(given & inside & (into == true))
            if len(hits) < LEAST_ROWS:
                continue
            groups = data.distinct.groups[given]
            test = stats.excess(into[given] == true, inside[given], labels[given], groups)
            if not test or test.chance * count * len(common) > data.policy.false_alarm:
                continue
            name, other = data.classes[label], data.classes[true]
            finding = Finding(
                kind="label_pattern",
                severity="medium",
                summary=f"Texts with words like {listed(topic.words)} are sometimes labelled "
                f'"{name}", and seem to be "{other}": {len(hits):,} of the {there:,} that have '
                "that label.",
                advice="Decide which class this topic belongs to, and relabel its rows together.",
                examples=[data.example(text) for text in hits[:EXAMPLES]],
                details={
                    "label": name,
                    "suggested": other,
                    "words": list(topic.words),
                    "rows": len(hits),
                },
            )
            found.append((len(hits), finding))
    return [own for _, own in sorted(found, key=lambda pair: -pair[0])[:MOST_FINDINGS]]
