"""Cuts a text that is far longer than a probe's training texts into passages of their size.

Each passage is then read on its own. Pooling the whole text would drown one sentence, and
activations from deep in a context are unlike any that the probe was fitted on.
"""

import re
from collections.abc import Sequence

import numpy as np
from scipy.special import log_softmax, logsumexp

from interp_probe.data.example import Example, is_pair
from interp_probe.data.targets import Binary, Number, Target
from interp_probe.results.probes import Window

LEAST_TOKENS = 256  # a shorter text is always read in one piece
SENTENCE_END = r"""[.!?]["'”’)\]]*(?=\s|\Z)|[。！？]|\S(?=[ \t]*\n)"""  # noqa: RUF001


def window_for(texts: Sequence[str], lengths: np.ndarray, role: str | None) -> Window | None:
    """For these training texts, of so many tokens. None if a passage would be of another shape."""
    chats = isinstance(texts[0], Example)
    if is_pair(texts[0]) or (chats and not role):
        return None
    sizes = [len(own) for text in texts for own in spoken(text, role)]
    return Window(
        beyond=max(2 * int(lengths.max()), LEAST_TOKENS),
        shortest=max(int(np.median(sizes) * 2 / 3), 2),
        longest=max(*sizes, 3),
        chats=chats,
    )


def spoken(text: str, role: str | None) -> list[str]:
    if not isinstance(text, Example):
        return [text]
    places = text.having(role) if role else range(len(text.segments))
    return [text.segments[i].text for i in places]


def spans(text: str, window: Window) -> list[tuple[int, int]]:
    """Each passage ends with the first sentence that makes it long enough."""
    least, most = window.shortest - 2, window.longest - 1
    pattern = (
        rf"(?s)\S.{{{least},{most}}}?(?:{SENTENCE_END})|\S.{{0,{most}}}(?=\s|\Z)|\S.{{0,{most}}}"
    )
    found = [match.span() for match in re.finditer(pattern, text)]
    if found[1:] and found[-1][1] - found[-1][0] < window.shortest:
        found[-2:] = [(found[-2][0], found[-1][1])]
    return found


def passages(text: str, window: Window, role: str | None) -> list[str]:
    found = [own[start:end] for own in spoken(text, role) for start, end in spans(own, window)]
    return [shaped(own, window, role) for own in found] or [text]


def shaped(passage: str, window: Window, role: str | None) -> str:
    """As a training text was: a chat, or plain."""
    return Example([(role, passage)], is_chat=True) if window.chats and role else passage


def combined(scores: np.ndarray, target: Target) -> np.ndarray:
    """A text is as positive as its most positive passage. Other targets get the passages' mean."""
    if isinstance(target, Binary | Number):
        return np.asarray(scores.max() if isinstance(target, Binary) else scores.mean())
    return np.asarray(logsumexp(log_softmax(scores, axis=1), axis=0))
