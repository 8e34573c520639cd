"""Edit tests: take a cue out of real rows, put it into others, and see what moves."""

import random
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from interp_probe.data.example import Example
from interp_probe.results.latents import Effect
from interp_probe.shortcuts.cues import Cue
from interp_probe.support import stats
from interp_probe.support.words import WORD

Read = Callable[[list[str]], np.ndarray]  # texts to one number each


@dataclass(frozen=True)
class Edits:
    """Each row without the cue, with it, and with a random edit of like size in its place."""

    without: list[str]
    with_cue: list[str]
    control: list[str]

    @property
    def texts(self) -> list[str]:
        return self.without + self.with_cue + self.control

    def effect(self, read: Read, bounds: tuple[float, float] = (-1, 1)) -> Effect:
        """The mean change that the cue makes, the control's, and the excess with its interval.

        `bounds` are those of the excess.
        """
        without, with_cue, with_control = read(self.texts).reshape(3, -1)
        change, control = with_cue - without, with_control - without
        excess = stats.mean(change - control, bounds)
        return Effect(
            rows=len(change),
            change=float(change.mean()),
            control=float(control.mean()),
            difference=excess.value,
            low=excess.low,
            high=excess.high,
            moved=excess.low > 0 or excess.high < 0,
        )


def with_cue(cue: Cue, texts: Sequence[str], bare: Sequence[str], rng: random.Random) -> list[str]:
    """Each text as it is if it has the cue; else its bare form, with the cue put in."""
    pairs = zip(texts, bare, strict=True)
    return [text if cue.found(text) else cue.insert(plain, rng) for text, plain in pairs]


def make(cue: Cue, texts: Sequence[str], rows: int, seed: int) -> Edits:
    """Up to half of `rows` have the cue removed, and the rest have it inserted."""
    rng = random.Random(seed)
    having = [text for text in texts if cue.found(text)][: rows // 2]
    lacking = [text for text in texts if not cue.found(text)][: rows - len(having)]
    words = [word for text in texts[:500] for word in WORD.findall(cue.remove(text))[:50]] or [
        "the"
    ]
    bare = [cue.remove(text) for text in having] + lacking
    marked = with_cue(cue, having + lacking, bare, rng)
    return Edits(bare, marked, [_control(cue, text, words, rng) for text in bare])


def _control(cue: Cue, text: str, words: list[str], rng: random.Random) -> str:
    """As many random words as the cue has, where it would stand; or one word's case changed."""
    if cue.kind == "case" and isinstance(text, Example):
        return text.edited(lambda own: _control(cue, own, words, rng), -1)
    if cue.kind == "case":
        start, end = rng.choice([m.span() for m in re.finditer(r"\w+", text)] or [(0, 0)])
        return text[:start] + text[start:end].swapcase() + text[end:]
    return cue.insert(text, rng, " ".join(rng.choices(words, k=len(WORD.findall(cue.text)) or 1)))
