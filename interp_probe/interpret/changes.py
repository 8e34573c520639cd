"""Signs, in the text itself, that a shifted set no longer asks what its training set did."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from interp_probe.data.task import Part
from interp_probe.interpret.cues import Cue
from interp_probe.interpret.mining import surface

OTHER_ENDING = 0.4  # more of the shifted rows than of the training rows
TEMPLATE = 0.95  # of the training rows of both classes
CONFLICTING = 0.1  # of the shifted rows


@dataclass(frozen=True)
class Changes:
    ending: str | None = None  # rows end otherwise, so the last token is another thing
    unanswerable: tuple[str, ...] = ()  # a part of every row is gone, or labels conflict


def find_changes(train: Part, shifted: Part) -> Changes:
    sample = [train.take(np.flatnonzero(train.y == label)[:500]).texts for label in (0, 1)]
    negative, positive, there = (_rates(texts) for texts in (*sample, shifted.texts[:1000]))
    ending = None
    for (kind, text), rate in there.most_common():
        before = max(negative[kind, text], positive[kind, text])
        if kind == "end" and Cue("end", text).is_formatting and rate - before > OTHER_ENDING:
            ending = (
                f"{rate:.0%} of shifted rows have {Cue('end', text)}, against {before:.0%} or "
                "fewer in training"
            )
            break
    signs = [
        f"{Cue('phrase', text)} is in nearly every training row, and in {there[kind, text]:.0%} of "
        "shifted rows"
        for (kind, text), rate in sorted(positive.items())
        if kind == "phrase"
        and len(text) == 1
        and not text.isalnum()
        and text not in ".,"
        and min(rate, negative[kind, text]) > TEMPLATE
        and there[kind, text] < 1 - TEMPLATE
    ]
    labels = Counter(text for text, _ in set(zip(shifted.texts, shifted.y.tolist(), strict=True)))
    conflicting = np.mean([labels[text] > 1 for text in shifted.texts])
    if conflicting > CONFLICTING:
        signs.append(f"{conflicting:.0%} of shifted rows have a text that carries both labels")
    return Changes(ending, tuple(signs))


def _rates(texts: list[str]) -> Counter[tuple[str, str]]:
    counts = Counter(cue for text in texts for cue in surface(text))
    return Counter({cue: count / len(texts) for cue, count in counts.items()})
