"""Requests and replies, in a form that every provider translates."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Generic, Protocol, TypeVar

from pydantic import BaseModel, ConfigDict

from interp_probe.errors import InterpProbeError
from interp_probe.storage import digest


class Answer(BaseModel):
    """The shape of a structured reply, or of a tool's arguments."""

    model_config = ConfigDict(extra="forbid")


A = TypeVar("A", bound=Answer)


class LLMError(InterpProbeError):
    """No further call can succeed, so the run stops."""


class CallFailed(Exception):
    """One call gave no usable answer. Others may."""


@dataclass(frozen=True)
class Reply:
    text: str = ""
    calls: list[dict[str, Any]] = field(default_factory=list)  # of tools: id, name, arguments
    problem: str | None = None  # why it is no answer: a refusal, a truncation
    input_tokens: int = 0
    output_tokens: int = 0
    message: dict[str, Any] = field(default_factory=dict)  # as the provider wants it sent back


@dataclass(frozen=True)
class Turn:
    """An earlier reply that called tools, with what each call returned."""

    reply: Reply
    results: list[str]


@dataclass(frozen=True)
class Request(Generic[A]):
    job: str
    system: str
    prompt: str
    answer: type[A] | None = None  # None where the model is to call tools
    tools: tuple[type[Answer], ...] = ()
    history: tuple[Turn, ...] = ()
    max_tokens: int = 4000  # thinking counts towards it
    check: Callable[[A], str | None] | None = None  # what is wrong with a well-formed answer

    def content(self) -> list[Any]:
        """All that the model sees."""
        shapes = [shape.model_json_schema() for shape in (self.answer, *self.tools) if shape]
        turns = [(turn.reply.message, turn.results) for turn in self.history]
        return [self.system, self.prompt, shapes, turns]

    @property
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


def tool_name(tool: type[Answer]) -> str:
    return re.sub(r"(?<!^)(?=[A-Z])", "_", tool.__name__).lower()


def _complaint(error: Any) -> str:
    fault = error.errors()[0]
    place = ".".join(map(str, fault["loc"]))
    words = {"missing": "omitted", "extra_forbidden": "invented"}
    if fault["type"] in words:
        return f"it {words[fault['type']]} {place[:60]}"
    return f"{place}: {fault['msg']}" if place else "it is not the JSON that was asked for"
