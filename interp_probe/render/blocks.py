"""The parts that reports are made of. Every string in them is text, never markup."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

Style = Literal["lines", "log", "scatter", "bars"]
Tone = Literal["plain", "verdict", "warning", "note", "good", "bad", "command"]
# Control characters could drive a terminal, and direction marks could reorder a line.
UNSEEN = re.compile("[\x00-\x1f\x7f-\x9f\u2029-\u202e\u2066-\u2069\ud800-\udfff]")
SHOWN_AS = {"\n": "↵", "\t": "⇥", "\x1b": "␛", "\r": "␍", "\u2029": "¶"}


@dataclass(frozen=True)
class Heading:
    text: str
    level: int = 2
    page_only: bool = False


@dataclass(frozen=True)
class Text:
    text: str
    tone: Tone = "plain"
    page_only: bool = False


@dataclass(frozen=True)
class Marked:
    """An excerpt, with the start, end and strength (0 to 1) of each highlight."""

    text: str
    marks: Sequence[Sequence[Any]] = ()
    page_only: bool = False

    def near_peak(self, before: int) -> Marked:
        """Without all but so many characters before its strongest highlight."""
        peak = max(self.marks, key=lambda mark: mark[2], default=[0])[0]
        if peak <= before:
            return self
        cut = self.text.find(" ", peak - before, peak + 1)
        cut = peak - before if cut < 0 else cut
        marks = [(max(a - cut, 0) + 1, b - cut + 1, s) for a, b, s in self.marks if b > cut]
        return Marked("…" + self.text[cut:], marks)

    def pieces(self) -> list[tuple[str, float]]:
        text = visible(self.text)
        text = re.sub(" +$", lambda spaces: "␣" * len(spaces[0]), text)
        pieces, done = [], 0
        for start, end, strength in self.marks:
            start = max(start, done)
            pieces += [(text[done:start], 0.0), (text[start:end], strength)]
            done = max(end, done)
        return [piece for piece in [*pieces, (text[done:], 0.0)] if piece[0]]


@dataclass(frozen=True)
class Heat:
    value: float
    share: float  # of the hottest cell


@dataclass(frozen=True)
class Bars:
    counts: Sequence[int]

    @property
    def heights(self) -> list[float]:
        """Square roots, or the faint firing would flatten the rest."""
        return [(count / (max(self.counts) or 1)) ** 0.5 for count in self.counts]


# A list is several cells, one above the other.
Cell = str | int | float | None | Text | Marked | Heat | Bars | list[Any]


@dataclass(frozen=True)
class Table:
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    page_only: bool = False
    sortable: bool = False
    terminal_rows: int | None = None  # a terminal shows only this many
    page_columns: Sequence[str] = ()  # and none of these
    clipped: int | None = None  # and one line of each text in this column

    @cached_property
    def numeric(self) -> list[bool]:
        """For each column, whether it holds numbers only."""
        kinds = [
            {type(row[i]) for row in self.rows} - {type(None)} for i in range(len(self.columns))
        ]
        return [bool(found) and found <= {int, float, Heat} for found in kinds]


@dataclass(frozen=True)
class Series:
    name: str
    x: Sequence[Any]  # numbers, or the names of bars
    y: Sequence[float]
    band: tuple[Sequence[float], Sequence[float]] | None = None


@dataclass(frozen=True)
class Figure:
    name: str  # of its file
    x_label: str
    y_label: str
    series: Sequence[Series]
    style: Style = "lines"
    levels: dict[str, float] = field(default_factory=dict)  # dashed horizontal lines
    page_only: bool = True


Block = Heading | Text | Table | Figure


def visible(text: str) -> str:
    """One character for each, so that offsets still hold."""
    return UNSEEN.sub(lambda match: SHOWN_AS.get(match[0], "\ufffd"), text)


def plain(cell: Cell) -> str:
    if isinstance(cell, list):
        return "; ".join(map(plain, cell))
    if isinstance(cell, Heat):
        return f"{cell.value:.1f}"
    if isinstance(cell, Bars):
        return "".join(" ▁▂▃▄▅▆▇█"[-int(-8 * height // 1)] for height in cell.heights)
    if isinstance(cell, Text | Marked):
        return visible(cell.text)
    if isinstance(cell, float):
        return f"{cell:.3f}"
    return "–" if cell is None else visible(str(cell))
