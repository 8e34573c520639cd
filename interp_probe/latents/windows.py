"""Windows of text around the places where a latent fires, and around places where it does not."""

from dataclasses import dataclass, replace

import numpy as np
import regex

from interp_probe.model.trace import Trace
from interp_probe.results.latents import Excerpt
from interp_probe.support.words import SPACED_LETTER

TOKENS_BEFORE = 20
TOKENS_AFTER = 4
MARK_SHARE = 0.4  # of a window's peak: weaker tokens are not marked for an LLM
LONGEST_WORD = 20
WORD_BEFORE, WORD_AFTER = (regex.compile(f"{way}{SPACED_LETTER}+") for way in ("(?r)", ""))

Span = tuple[int, int]


@dataclass(frozen=True)
class Window:
    text: str
    marks: tuple[tuple[int, int, float], ...]  # start, end and activation of each firing token
    focus: Span  # the token that the window was cut around
    row: int
    opens: bool  # whether it starts where its text does
    closes: bool

    @property
    def peak(self) -> float:
        return max((value for _, _, value in self.marks), default=0.0)

    @property
    def strong_spans(self) -> list[Span]:
        """The strongly firing stretches, with neighbouring tokens joined."""
        spans: list[Span] = []
        for start, end, value in self.marks:
            if value < MARK_SHARE * self.peak:
                continue
            if spans and start <= spans[-1][1]:
                start = spans.pop()[0]
            spans.append((start, end))
        return spans

    @property
    def plain(self) -> str:
        return self._for_llm([])

    @property
    def marked(self) -> str:
        return self._for_llm(self.strong_spans)

    def _for_llm(self, spans: list[Span]) -> str:
        text = self.text.replace("⟦", "[").replace("⟧", "]")  # the text cannot forge a mark
        for start, end in reversed(spans):
            text = f"{text[:start]}⟦{text[start:end]}⟧{text[end:]}"
        return "…" * (not self.opens) + text + "…" * (not self.closes)

    def excerpt(self, quantile: str) -> Excerpt:
        marks = [(start, end, round(value, 3)) for start, end, value in self.marks]
        return Excerpt(quantile=quantile, text=self.text, marks=marks, peak=round(self.peak, 3))


def window(
    trace: Trace, row: int, token: int | None = None, whole: bool = False, tidy: bool = False
) -> Window:
    """The text around one token: by default, the one where the latent is strongest.

    A `tidy` one is widened, so that neither edge cuts a word.
    """
    offsets, values = trace.tokens(row)
    if not len(values):
        return Window("", (), (0, 0), row, True, True)
    token = int(values.argmax()) if token is None else token
    first, last = max(token - TOKENS_BEFORE, 0), token + TOKENS_AFTER + 1
    shown = slice(None) if whole else slice(first, last)
    start, end = int(offsets[shown][0, 0]), int(offsets[shown][-1, 1])
    if tidy:
        start, end = _whole_words(trace.texts[row], start, end)
    # A character of several bytes can be several tokens, all with its offsets.
    marks: dict[Span, float] = {}
    for (a, b), value in zip(
        (offsets[shown] - start).tolist(), values[shown].tolist(), strict=True
    ):
        if value > 0:
            marks[a, b] = max(value, marks.get((a, b), 0))
    a, b = (offsets[token] - start).tolist()
    text = trace.texts[row][start:end]
    spans = tuple((*span, value) for span, value in marks.items())
    return Window(text, spans, (a, b), row, start == 0, end == len(trace.texts[row]))


def _whole_words(text: str, start: int, end: int) -> Span:
    before = WORD_BEFORE.match(text, max(start - LONGEST_WORD, 0), start + 1)
    after = WORD_AFTER.match(text, max(end - 1, 0), end + LONGEST_WORD)
    return before.start() if before else start, after.end() if after else end


def decoy(trace: Trace, row: int, token: int, like: Window) -> Window:
    """A silent window, marked in as many places, of as many tokens, as a real example."""
    example = window(trace, row, token)
    offsets = trace.tokens(row)[0]
    first = max(token - TOKENS_BEFORE, 0)
    strong = [mark for mark in like.marks if mark[2] >= MARK_SHARE * like.peak]
    run = max(len(strong) // max(len(like.strong_spans), 1), 1)
    ends = range(token, first - 1, -(run + 3))[: len(like.strong_spans)]
    chosen = sorted(t for end in ends for t in range(max(end - run + 1, first), end + 1))
    spans = dict.fromkeys(map(tuple, (offsets[chosen] - offsets[first, 0]).tolist()))
    return replace(example, marks=tuple((start, end, 1.0) for start, end in spans))


def spread(count: int, wanted: int) -> list[int]:
    """Up to `wanted` positions, evenly spaced among `count`."""
    return sorted({int(i) for i in np.linspace(0, count, min(count, wanted), endpoint=False)})
