"""Lays out a pair or a chat as the one string that a model reads."""

import os
from dataclasses import dataclass
from typing import Any

from interp_probe.data.example import Example, as_lines
from interp_probe.errors import InputError, first_line

PLACEHOLDER = "\ue000\ue001"  # private-use characters, which no template treats specially


@dataclass(frozen=True)
class Rendered:
    text: str
    spans: list[tuple[int, int]] | None = None  # of the role's own words; None to pool everything
    second: int | None = None  # where the second side of an encoder's pair starts


def render(example: str, backend: Any, separator: str, role: str | None) -> Rendered:
    """A chat goes through the tokenizer's template, and a pair round an encoder's `separator`.

    With neither, each segment is a line that starts with its role.
    """
    if not isinstance(example, Example):
        return Rendered(example)
    joined = bool(separator) and not example.is_chat

    def lay_out(own: Example) -> str:
        if own.is_chat and backend.chat_template:
            return _templated(own, backend)
        return separator.join(text for _, text in own.segments) if joined else as_lines(own)

    def span(place: int) -> tuple[int, int]:
        """What changes when this segment does. A template may trim or rewrite what it is given."""
        other = lay_out(example.edited(lambda _: PLACEHOLDER, place))
        start = len(os.path.commonprefix([text, other]))
        return start, len(text) - len(os.path.commonprefix([text[start:][::-1], other[::-1]]))

    text = lay_out(example)
    second = len(example.segments[0].text) + len(separator) if joined else None
    return Rendered(text, list(map(span, example.having(role))) if role else None, second)


def _templated(chat: Example, backend: Any) -> str:
    # Templates test for "user" and the like, and some drop any other turn in silence.
    messages = [{"role": role.casefold(), "content": text} for role, text in chat.segments]
    try:
        return str(backend.apply_chat_template(messages, tokenize=False))
    except Exception as error:  # a template raises what it likes
        raise InputError(
            f"The model's chat template refuses the chat that begins {as_lines(chat)[:60]!a}: "
            f"{first_line(error)}\nMend its roles, or use another model."
        ) from error
