"""Signs, in the text itself, that a shifted set no longer asks what its training set did."""

import unicodedata
from collections import Counter
from typing import Any

import numpy as np

from interp_probe.data.dataset import Dataset
from interp_probe.latents.windows import spread
from interp_probe.results.pruning import Changes
from interp_probe.shortcuts.cues import Cue
from interp_probe.shortcuts.mining import surface
from interp_probe.support.words import WORD

OTHER_ENDING = 0.4  # more of the shifted rows than of the training rows
TEMPLATE = 0.95  # of the training rows of both classes
CONFLICTING = 0.1  # of the shifted rows
PROSE = 0.6  # the share of known words in new training rows
FAMILIAR, OTHER_SCRIPT = 0.5, 0.05  # of that share
SAMPLE_ROWS = 1000


def find_changes(train: Dataset, shifted: Dataset) -> Changes:
    strata = train.target.strata(train.y)
    each = SAMPLE_ROWS // len(kinds := np.unique(strata))
    sample = [_plain(train.take(np.flatnonzero(strata == kind)[:each])) for kind in kinds]
    moved = _plain(shifted.take(spread(len(shifted), SAMPLE_ROWS)))
    new_words = has_new_words([text for own in sample for text in own], moved)
    *classes, there = (_rates(texts) for texts in (*sample, moved))
    keys = sorted({key for own in (*classes, there) for key in own})
    marks = [key for key in keys if key[0] == "end" and Cue(*key).is_formatting]
    ending = None
    for key in sorted(marks, key=lambda key: -there[key]):
        # Another language has its own marks, so there only ending in any mark at all is new.
        before = max(sum(own[k] for k in (marks if new_words else [key])) for own in classes)
        if there[key] - before > OTHER_ENDING:
            ending = (
                f"{there[key]:.0%} of shifted rows have {Cue(*key)}, against {before:.0%} or fewer "
                "in training"
            )
            break
    signs = [
        f"{Cue('phrase', text)} is in nearly every training row, and in {there[kind, text]:.0%} of "
        "shifted rows"
        for kind, text in keys
        if kind == "phrase"
        and not new_words
        and len(text) == 1
        and not text.isalnum()
        and text not in ".,"
        and min(own[kind, text] for own in classes) > TEMPLATE
        and there[kind, text] < 1 - TEMPLATE
    ]
    labels = Counter(
        text for text, _ in set(zip(shifted.examples, shifted.y.tolist(), strict=True))
    )
    conflicting = np.mean([labels[text] > 1 for text in shifted.examples])
    if conflicting > CONFLICTING:
        signs.append(f"{conflicting:.0%} of shifted rows have a text that carries two labels")
    return Changes(ending=ending, unanswerable=tuple(signs), new_words=new_words)


def _plain(part: Dataset) -> list[str]:
    """A full-width mark is the same mark."""
    return [unicodedata.normalize("NFKC", text) for text in part.examples]


def has_new_words(train: list[str], shifted: list[str]) -> bool:
    def words(texts: list[str]) -> list[str]:
        return [word for text in texts for word in WORD.findall(text.lower()) if word[0].isalpha()]

    known = set(words(train[::2]))
    usual, there = (
        sum(word in known for word in own) / max(len(own), 1)
        for own in (words(train[1::2]), words(shifted))
    )
    # Lists of names have no common stock of words to lose, so there only a new script tells.
    return there < (FAMILIAR if usual >= PROSE else OTHER_SCRIPT) * usual


def _rates(texts: list[str]) -> Counter[Any]:
    counts = Counter(cue for text in texts for cue in surface(text))
    return Counter({cue: count / len(texts) for cue, count in counts.items()})
