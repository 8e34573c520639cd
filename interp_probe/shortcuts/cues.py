"""Cues on the surface of a text, each of which can be found, taken out and put in."""

import random
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import regex

from interp_probe.data.example import Example
from interp_probe.latents.patterns import Pattern
from interp_probe.latents.rules import Rule
from interp_probe.results.pruning import CueInfo
from interp_probe.support.words import swap, whole


def _is_title(text: str) -> bool:
    words = re.findall(r"[^\W\d_]{2,}", text)
    return (
        len(words) > 1
        and not text.isupper()
        and sum(w[0].isupper() for w in words) > 0.7 * len(words)
    )


def _capitalise(text: str) -> str:
    return re.sub(r"[^\W\d_]", lambda letter: letter[0].upper(), text, count=1)


# For each use of letter case: how to tell it, and how to apply it. Lower-casing undoes them all.
CASES: dict[str, tuple[Callable[[str], bool], Callable[[str], str]]] = {
    "all in capitals": (str.isupper, str.upper),
    "in title case": (_is_title, lambda text: re.sub(r"(?<!\S)\w", lambda m: m[0].upper(), text)),
    "begun with a capital": (
        lambda text: text != text.lower() and _capitalise(text) == text,
        _capitalise,
    ),
    "with any capital letter": (lambda text: text != text.lower(), _capitalise),
}
BLANKS = {" ": "a space", "\n": "a line break", "  ": "a double space", "\t": "a tab"}


@dataclass(frozen=True)
class Cue:
    kind: Literal["phrase", "start", "end", "case"]
    text: str  # for "case", a key of CASES

    def __str__(self) -> str:
        if self.kind == "case":
            return f"text {self.text}"
        name = BLANKS.get(self.text) or '"{}"'.format(self.text.replace("\n", "\\n"))
        if self.text == ".":
            name = 'a full stop (".")'
        if self.kind == "end" and self.text == " ":
            return "a trailing space"
        return name if self.kind == "phrase" else f"{name} at the {self.kind}"

    @property
    def is_formatting(self) -> bool:
        """Punctuation, spacing, case, or a tag in brackets: none of them says anything."""
        tag = re.match(r"\W*[(\[<{].*[)\]>}]\W*$", self.text, re.DOTALL)
        return self.kind == "case" or bool(tag) or not re.search(r"[^\W_]", self.text)

    @property
    def rule(self) -> Rule:
        """The cue in the local interpreter's terms."""
        words = self.text.strip(" \n.,:;!?-\"'").lower()
        return Rule(
            (Pattern("mark", self.text) if self.is_formatting else Pattern("word", words),), (1,)
        )

    def found(self, text: str) -> bool:
        return CASES[self.text][0](text) if self.kind == "case" else bool(self.pattern.search(text))

    def present(self, texts: Iterable[str]) -> np.ndarray:
        return np.fromiter(map(self.found, texts), bool)

    def spans(self, text: str) -> list[tuple[int, int]]:
        return [] if self.kind == "case" else [m.span() for m in self.pattern.finditer(text)]

    def remove(self, text: str) -> str:
        if isinstance(text, Example):
            return text.edited(self.remove, {"start": 0, "end": -1}.get(self.kind))
        return text.lower() if self.kind == "case" else swap(text, self.pattern, "")

    def insert(self, text: str, rng: random.Random, instead: str | None = None) -> str:
        """Put the cue, or `instead`, where the cue belongs."""
        if isinstance(text, Example):
            places = {"start": 0, "end": -1, "phrase": rng.randrange(len(text.segments))}
            return text.edited(lambda own: self.insert(own, rng, instead), places.get(self.kind))
        if self.kind == "case":
            return CASES[self.text][1](text)
        new = instead or self.text
        if self.kind == "start":
            return new + ("" if new.isspace() else " ") + text
        if self.kind == "end" and new.isspace():
            return text + new
        place = len(text.rstrip())
        if self.kind == "phrase":
            place = rng.choice([m.start() for m in re.finditer(" ", text[:place])] or [place])
        gap = "" if new.isspace() or new[0] in ".,!?;:" else " "
        return text[:place] + gap + new + text[place:]

    @property
    def info(self) -> CueInfo:
        return CueInfo(kind=self.kind, text=self.text, name=str(self))

    @cached_property
    def pattern(self) -> regex.Pattern[str]:
        body = whole(self.text)
        if self.kind == "start":
            body = r"\A" + (body if self.text.isspace() else r"\s*" + body)
        if self.kind == "end":
            repeated = f"(?:{body})+" if len(self.text) == 1 else body
            body = repeated + (r"\Z" if self.text.isspace() else r"(?=\s*\Z)")
        return regex.compile(body, regex.IGNORECASE)


def without(text: str, cues: Iterable[Cue]) -> str:
    for cue in cues:
        text = cue.remove(text)
    return text
