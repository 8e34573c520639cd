"""The vocabulary of local descriptions: things that can be true of a word in its context."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import regex

from interp_probe.latents.windows import Span, Window
from interp_probe.support.words import TOKEN

WORD = regex.compile(rf"{TOKEN.pattern}|\n|[^\S\n]+$")
NEAR_WORDS = 6
SHORT_WORDS = 7

FORMATTING = ("mark", "shape", "first")
TEMPLATES = {
    "word": "{}",
    "mark": "{}",
    "after": "the word after {}",
    "near": "words soon after {}",
}
AFFIXES = {"ending": "end in", "beginning": "start with"}


class Pattern(NamedTuple):
    kind: str
    value: str

    @property
    def is_formatting(self) -> bool:
        return self.kind in FORMATTING or not any(letter.isalnum() for letter in self.value)

    @property
    def quoted(self) -> str:
        blanks = {"\n": "a line break", " ": "a trailing space"}
        return blanks.get(self.value) or '"{}"'.format(self.value.replace("\n", "\\n"))

    def named(self, words: Sequence[str] = ()) -> str:
        """An affix is shown by whole `words` that have it."""
        if self.kind in AFFIXES:
            listed = " and ".join(f'"{word}"' for word in words)
            return f"words like {listed} (which {AFFIXES[self.kind]} {self.quoted})"
        return TEMPLATES[self.kind].format(self.quoted) if self.kind in TEMPLATES else self.value


def in_window(example: Window) -> frozenset[Pattern]:
    """Every pattern that is true of some word."""
    return _anywhere(example.text, example.opens)


def at_spans(example: Window, spans: list[Span]) -> frozenset[Pattern]:
    """Every pattern that is true of a word that the spans touch."""
    words = _words(example.text)
    touched = [i for i, w in enumerate(words) for a, b in spans if w.start() < b and a < w.end()]
    return frozenset(p for i in touched for p in _at_word(example.text, example.opens, i))


def focus_word(example: Window) -> str:
    start, end = example.focus
    touched = (w[0].lower() for w in _words(example.text) if w.start() < end and start < w.end())
    return next(touched, "")


@lru_cache(maxsize=20_000)
def _anywhere(text: str, opens: bool) -> frozenset[Pattern]:
    return frozenset(p for i in range(len(_words(text))) for p in _at_word(text, opens, i))


@lru_cache(maxsize=20_000)
def _words(text: str) -> list[regex.Match[str]]:
    return list(WORD.finditer(text))


def _at_word(text: str, opens: bool, i: int) -> list[Pattern]:
    words = _words(text)
    word, shape = words[i][0], _shape(words[i][0])
    folded = " " if word.isspace() and word != "\n" else word.lower()
    found = [Pattern("word" if word[0].isalnum() else "mark", folded)]
    found.append(Pattern("shape", f"{shape} in {_style(text, opens)}"))
    if shape != "lower-case words":
        found.append(Pattern("shape", shape))
    for back in range(1, min(i, 2) + 1):
        found.append(Pattern("word", text[words[i - back].start() : words[i].end()].lower()))
        found.append(Pattern("after", text[words[i - back].start() : words[i - 1].end()].lower()))
    if i:
        found.append(Pattern("shape", f"{shape} after {_shape(words[i - 1][0])}"))
    elif opens:
        found.append(Pattern("first", "the first word of a text"))
    found += [Pattern("near", w[0].lower()) for w in words[max(i - NEAR_WORDS, 0) : i]]
    if word.isalpha():
        found += [Pattern("ending", folded[-n:]) for n in (2, 3) if len(word) > n + 1]
        found += [Pattern("beginning", folded[:n]) for n in (2, 3) if len(word) > n + 1]
    return found


def _shape(word: str) -> str:
    if word.isspace():
        return "white space"
    if any(character.isdigit() for character in word):
        return "numbers"
    if not word[0].isalpha():
        return "punctuation"
    if not word.isascii():
        return "words with accented or non-Latin letters"
    if word.isupper():
        return "words in capitals" if len(word) > 1 else "single capital letters"
    return "capitalised words" if word[0].isupper() else "lower-case words"


@lru_cache(maxsize=20_000)
def _style(text: str, opens: bool) -> str:
    words = re.findall(r"[^\W\d]+", text)
    if text.isupper():
        return "text written in capitals"
    if text.islower():
        return "text with no capitals"
    if sum(word[0].isupper() for word in words) > len(words) / 2:
        return "a short name or title" if opens and len(words) <= SHORT_WORDS else "a headline"
    if len(re.findall(r"[{}<>=;_()\[\]/]", text)) > len(words) / 4:
        return "code or markup"
    return "a question" if "?" in text else "running text"
