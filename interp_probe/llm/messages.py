"""Requests and replies, in a form that every provider translates."""

import json
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any, Protocol

from pydantic import BaseModel, ConfigDict

from interp_probe.errors import InterpProbeError
from interp_probe.support.storage import digest

CUT_OFF = "the reply was cut off at the token limit"
REFUSED = "the model refused"


class Answer(BaseModel):
    """The shape of a structured reply, or of a tool's arguments."""

    model_config = ConfigDict(extra="forbid")


class LLMError(InterpProbeError):
    """No further call can succeed, so the run stops."""


class CallFailed(Exception):
    """One call gave no usable answer. Others may."""

    def __init__(self, message: str | None, billed: bool = False, wait: float | None = None):
        super().__init__(message)
        self.billed = billed  # whether the server may have done the work all the same
        self.wait = wait  # the seconds that it asks for, or 0; None if trying again is no use


class Unreachable(CallFailed):
    """No connection was made."""


@dataclass(frozen=True)
class Reply:
    text: str = ""
    calls: list[dict[str, Any]] = field(default_factory=list)  # of tools: id, name, arguments
    problem: str | None = None  # why it is no answer: a refusal, a truncation
    input_tokens: int = 0
    output_tokens: int = 0
    message: dict[str, Any] = field(default_factory=dict)  # as the provider wants it sent back
    cache_writes: int = 0  # the input tokens that cost more for being cached


@dataclass(frozen=True)
class Turn:
    """An earlier reply that called tools, with what each call returned."""

    reply: Reply
    results: list[str]


@dataclass(frozen=True)
class Request[A: Answer]:
    job: str
    system: str
    prompt: str
    answer: type[A] | None = None  # None where the model is to call tools
    tools: tuple[type[Answer], ...] = ()
    history: tuple[Turn, ...] = ()
    max_tokens: int = 4000  # thinking counts towards it
    answer_tokens: int = 300  # what the answer alone may need
    vital: tuple[str, ...] = ()  # quoted strings to cut last, such as the task
    check: Callable[[A], str | None] | None = None  # what is wrong with a well-formed answer

    def content(self) -> list[Any]:
        """All that the model sees."""
        shapes = [schema_of(shape) for shape in (self.answer, *self.tools) if shape]
        turns = [(turn.reply.message or turn.reply.calls, turn.results) for turn in self.history]
        return [self.system, self.prompt, shapes, turns]

    @cached_property
    def id(self) -> str:
        return f"{self.job}-{digest(self.content())}"

    def parse(self, reply: Reply) -> A | None:
        """The validated answer; None where tools were asked for."""
        if reply.problem:
            raise CallFailed(reply.problem)
        if self.answer is None:
            if not reply.calls:
                raise CallFailed("the reply called no tool")
            return None
        # Servers that do not enforce the schema often wrap the JSON in a code fence.
        text = re.sub(r"^\s*```(?:json)?|```\s*$", "", reply.text)
        try:
            answer = self.answer.model_validate_json(text)
        except ValueError as error:
            raise CallFailed(f"the reply was malformed ({_complaint(error)})") from error
        if self.check and (fault := self.check(answer)):
            raise CallFailed(f"the reply {fault}")
        return answer


class Provider(Protocol):
    identity: str  # what, besides the request, a reply depends on

    def send(self, request: Request[Any]) -> Reply: ...


@cache
def schema_of(shape: type[Answer]) -> dict[str, Any]:
    return shape.model_json_schema()


def quoted(text: Any) -> str:
    """As data enters a prompt."""
    return json.dumps(text, ensure_ascii=False)


def tool_name(tool: type[Answer]) -> str:
    return re.sub(r"(?<!^)(?=[A-Z])", "_", tool.__name__).lower()


def check_ids(wanted: Sequence[str], records: Sequence[Any]) -> str | None:
    """A schema cannot demand a record for each id without growing with the input."""
    given = Counter(record.id for record in records)
    faults = {
        "omitted": [id_ for id_ in wanted if id_ not in given],
        "invented": [id_ for id_ in given if id_ not in wanted],
        "repeated": [id_ for id_, count in given.items() if count > 1],
    }
    said = [f"{fault} {', '.join(ids)[:120]}" for fault, ids in faults.items() if ids]
    return " and ".join(said) or None


def _complaint(error: Any) -> str:
    fault = error.errors()[0]
    place = ".".join(map(str, fault["loc"]))
    words = {"missing": "omitted", "extra_forbidden": "invented"}
    if fault["type"] in words:
        return f"it {words[fault['type']]} {place[:60]}"
    return f"{place}: {fault['msg']}" if place else "it is not the JSON that was asked for"
