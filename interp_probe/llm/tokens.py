"""Counts a request's tokens without the model's tokenizer, and shortens it to fit a window."""

import json
import re
from bisect import bisect
from dataclasses import replace
from functools import lru_cache
from typing import Any

from interp_probe.llm.messages import Answer, Reply, Request, quoted

BYTES_A_TOKEN = 3.5
HIDDEN_TOKENS = 700  # what a provider may add for a schema or tools
TEMPLATE_TOKENS = 200  # what a chat template adds
# A syllable, or any other byte. That is at least GPT-2's count even on base64, random letters
# and Thai, and nearly twice its count on English.
PIECE = re.compile(rb" ?[A-Za-z]?[aeiouy][a-z]?| ?[!-~]|.", re.DOTALL)
QUOTED = re.compile(r'"(?:[^"\\\n]|\\.)*"')
SEALED = re.compile(r'"(signature|encrypted_content)": "[^"]*"')
LEAST_TOKENS = 16  # of a quoted string
VITAL_SHARE = 4  # times the length that other strings may keep


def typical(request: Request[Any], reply: Reply) -> dict[str, int]:
    """The likely usage, where none was reported."""
    said = reply.text + (json.dumps(reply.calls) if reply.calls else "")
    return {
        "input_tokens": round(len(_bytes(_flat(request))) / BYTES_A_TOKEN),
        "output_tokens": round(len(_bytes(said)) / BYTES_A_TOKEN),
    }


def bound(request: Request[Any]) -> int:
    """The most input that can be billed: a token a byte, and all earlier thinking."""
    thinking = sum(turn.reply.output_tokens for turn in request.history)
    return len(_bytes(_flat(request))) + thinking + HIDDEN_TOKENS


def size(request: Request[Any]) -> int:
    """How much of a window the request may take, erring high."""
    return count(SEALED.sub("", _flat(request))) + TEMPLATE_TOKENS


@lru_cache(maxsize=512)
def count(text: str) -> int:
    return len(PIECE.findall(_bytes(text)))


def clip(text: str, most: int, to_mark: bool = True) -> str:
    """About `most` tokens: those that lead up to the last ⟦mark⟧, or else the text's two ends."""
    keep = len(text) * most // max(count(text), 1)
    if keep >= len(text):
        return text
    first, last = text.rfind("⟦"), text.rfind("⟧")
    if not to_mark or not 0 <= first < last:
        return f"{text[: keep // 2]} … {text[len(text) - keep // 2 :]}"
    start = min(max(last + 1 + keep // 8 - keep, 0), first)
    end = max(start + keep, last + 1)
    return "…" * (start > 0) + text[start:end] + "…" * (end < len(text))


def shorten[A: Answer](request: Request[A], most: int) -> Request[A]:
    """Cut the prompt's longest quoted strings, until its size is `most` or they are stubs."""

    def cut_to(each: int) -> Request[A]:
        def cut(match: re.Match[str]) -> str:
            text = json.loads(match[0])
            vital = text in request.vital
            return quoted(clip(text, each * (VITAL_SHARE if vital else 1), to_mark=not vital))

        return replace(request, prompt=QUOTED.sub(cut, request.prompt))

    lengths = [int(LEAST_TOKENS * 1.1**step) for step in range(90)]
    fitting = bisect(lengths, most, key=lambda each: size(cut_to(each)))
    return cut_to(lengths[max(fitting - 1, 0)])


def _flat(request: Request[Any]) -> str:
    system, prompt, *rest = request.content()
    return system + prompt + json.dumps(rest, ensure_ascii=False)


def _bytes(text: str) -> bytes:
    return text.encode(errors="replace")
