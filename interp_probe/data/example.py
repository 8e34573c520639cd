"""What a model reads for one row: a text, a pair or a chat."""

import json
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Self

BREAK = "\u2029"  # Unicode's paragraph separator, between segments


class Segment(NamedTuple):
    role: str  # who speaks in a chat, or the column in a pair
    text: str


class Example(str):
    """A pair or a chat. A plain text needs no wrapper, and is a `str`.

    As a string it is its segments' texts in a row, so that whatever counts words or looks for
    copies takes it as it takes any text. The tokenizer and edits go by the segments.
    """

    segments: tuple[Segment, ...]
    is_chat: bool

    def __new__(cls, segments: Iterable[tuple[str, str]], is_chat: bool = False) -> Self:
        own = tuple(Segment(*segment) for segment in segments)
        example = super().__new__(cls, BREAK.join(text for _, text in own))
        example.segments, example.is_chat = own, is_chat
        return example

    def __getnewargs__(self) -> Any:
        return self.segments, self.is_chat

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Example) and vars(self) == vars(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__

    @property
    def key(self) -> str:
        return json.dumps([self.is_chat, self.segments])

    def having(self, role: str) -> list[int]:
        """The places of a role's segments, whatever its case."""
        return [i for i, own in enumerate(self.segments) if own.role.casefold() == role.casefold()]

    def edited(self, edit: Callable[[str], str], only: int | None = None) -> Example:
        """With every segment's text edited, or `only` that at one place."""
        places = range(len(self.segments)) if only is None else [only % len(self.segments)]
        segments = enumerate(self.segments)
        return Example(((r, edit(t) if i in places else t) for i, (r, t) in segments), self.is_chat)


def as_lines(example: str) -> str:
    """Each segment after its role, as a person or a model with no chat template reads it."""
    if not isinstance(example, Example):
        return example
    return "\n".join(f"{role}: {text}" for role, text in example.segments)


def is_pair(example: str) -> bool:
    return isinstance(example, Example) and not example.is_chat
