"""Signs, in the text itself, that a shifted set no longer asks what its training set did."""

import unicodedata
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from interp_probe.data.dataset import Part
from interp_probe.latents.windows import spread
from interp_probe.shortcuts.cues import Cue
from interp_probe.shortcuts.mining import surface
from interp_probe.support.words import WORD

OTHER_ENDING = 0.4  # more of the shifted rows than of the training rows
TEMPLATE = 0.95  # of the training rows of both classes
CONFLICTING = 0.1  # of the shifted rows
PROSE = 0.6  # the share of known words in new training rows
FAMILIAR, OTHER_SCRIPT = 0.5, 0.05  # of that share
SAMPLE_ROWS = 1000


@dataclass(frozen=True)
class Changes:
    ending: str | None = None  # rows end otherwise, so the last token is another thing
    unanswerable: tuple[str, ...] = ()  # a part of every row is gone, or labels conflict
    new_words: bool = False  # as in another language, whose punctuation says nothing of the task


def find_changes(train: Part, shifted: Part) -> Changes:
    sample = [_plain(train.take(np.flatnonzero(train.y == c)[: SAMPLE_ROWS // 2])) for c in (0, 1)]
    moved = _plain(shifted.take(spread(len(shifted), SAMPLE_ROWS)))
    new_words = _has_new_words(sample[0] + sample[1], moved)
    negative, positive, there = (_rates(texts) for texts in (*sample, moved))
    marks = [
        key for key in negative | positive | there if key[0] == "end" and Cue(*key).is_formatting
    ]
    ending = None
    for key in sorted(marks, key=lambda key: -there[key]):
        # Another language has its own marks, so there only ending in any mark at all is new.
        before = max(
            sum(own[k] for k in (marks if new_words else [key])) for own in (negative, positive)
        )
        if there[key] - before > OTHER_ENDING:
            ending = (
                f"{there[key]:.0%} of shifted rows have {Cue(*key)}, against {before:.0%} or fewer "
                "in training"
            )
            break
    signs = [
        f"{Cue('phrase', text)} is in nearly every training row, and in {there[kind, text]:.0%} of "
        "shifted rows"
        for (kind, text), rate in sorted(positive.items())
        if kind == "phrase"
        and not new_words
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
    return Changes(ending, tuple(signs), new_words)


def _plain(part: Part) -> list[str]:
    """A full-width mark is the same mark."""
    return [unicodedata.normalize("NFKC", text) for text in part.texts]


def _has_new_words(train: list[str], shifted: list[str]) -> bool:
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
