"""A bounded loop in which an LLM experiments with tools before it submits an answer."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import ValidationError

from interp_probe.llm.client import Client
from interp_probe.llm.messages import Answer, Request, Turn, quoted, tool_name
from interp_probe.results.latents import ToolCall

ROUNDS = 6
CALLS_A_ROUND = 6


class BadCall(Exception):
    """A tool cannot do what it was asked. The message goes back to the model."""


class Submit(Answer):
    """Give your final answer, and end."""

    description: str


@dataclass
class Experiment:
    request: Request[Any]
    tools: dict[type[Answer], Callable[[Any], Any]]
    rounds: int = ROUNDS
    transcript: list[ToolCall] = field(default_factory=list)
    submitted: str | None = None

    def __post_init__(self) -> None:
        self.opening = replace(self.request, tools=(*self.tools, Submit), answer_tokens=600)


def run(client: Client, experiments: Sequence[Experiment]) -> None:
    """All experiments advance a round at a time: calls overlap, and the model has one caller."""
    running = list(experiments)
    for experiment in running:
        experiment.request = client.fitted(experiment.opening)
    for number in range(1, max((own.rounds for own in running), default=0) + 1):
        outcomes = client.ask([e.request for e in running], f"Experimenting, round {number}")
        going = []
        for experiment, outcome in zip(running, outcomes, strict=True):
            if outcome.reply is None:
                experiment.transcript.append(ToolCall(failure=outcome.failure))
                if client.settings.dry_run:  # count every round that might be used
                    prompt = experiment.request.prompt + " " * 1000
                    experiment.request = replace(experiment.request, prompt=prompt)
                    going.append(experiment)
                continue
            results, turns_left = [], experiment.rounds - number
            for place, call in enumerate(outcome.reply.calls):
                result = use(experiment, call) if place < CALLS_A_ROUND else "Too many calls."
                entry = ToolCall(tool=call["name"], arguments=call["arguments"], result=result)
                experiment.transcript.append(entry)
                left = {"result": result, "turns_left": turns_left}
                results.append(json.dumps(left, ensure_ascii=False))
            if experiment.submitted is None:
                history = (*experiment.request.history, Turn(outcome.reply, results))
                experiment.request = replace(experiment.request, history=history)
                if not client.fits(experiment.request):
                    experiment.request = client.fitted(_restart(experiment, turns_left))
                going.append(experiment)
        running = [own for own in going if number < own.rounds]


def _restart(experiment: Experiment, turns_left: int) -> Request[Any]:
    """A new conversation that recalls the last calls. Claude refuses an edited history."""
    opening, last = experiment.opening, experiment.transcript[-CALLS_A_ROUND:]
    results = [str(entry.result) for entry in last]
    lines = [
        f"{quoted(str([entry.tool, entry.arguments]))} gave {quoted(result)}"
        for entry, result in zip(last, results, strict=True)
    ]
    prompt = "\n".join([opening.prompt, "\nYour last calls:", *lines, f"turns_left: {turns_left}"])
    return replace(opening, prompt=prompt, vital=(*opening.vital, *results))


def use(experiment: Experiment, call: dict[str, Any]) -> Any:
    """The result of one call. A mistake in it is answered in words, so that it can be mended."""
    tool = next((t for t in experiment.opening.tools if tool_name(t) == call["name"]), None)
    if tool is None:
        return "There is no such tool."
    try:
        arguments = tool.model_validate(call["arguments"])
    except ValidationError as error:
        fault = error.errors()[0]
        return f"Bad arguments: {fault['msg']} ({'.'.join(map(str, fault['loc']))})."
    if isinstance(arguments, Submit):
        experiment.submitted = arguments.description.strip()
        return "Received."
    try:
        return experiment.tools[tool](arguments)
    except BadCall as error:
        return str(error)
