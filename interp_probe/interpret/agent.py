"""A bounded loop in which an LLM experiments with tools before it submits an answer."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import ValidationError

from interp_probe.llm.client import Client
from interp_probe.llm.messages import Answer, Request, Turn, tool_name

ROUNDS = 6
CALLS_A_ROUND = 6


class Submit(Answer):
    """Give your final answer, and end."""

    description: str


@dataclass
class Experiment:
    request: Request[Any]
    tools: dict[type[Answer], Callable[[Any], Any]]
    transcript: list[dict[str, Any]] = field(default_factory=list)
    submitted: str | None = None


def run(client: Client, experiments: Sequence[Experiment]) -> None:
    """All experiments advance a round at a time: calls overlap, and the model has one caller."""
    running = list(experiments)
    for experiment in running:
        experiment.request = replace(experiment.request, tools=(*experiment.tools, Submit))
    for number in range(1, ROUNDS + 1):
        outcomes = client.ask([e.request for e in running], f"Experimenting, round {number}")
        going = []
        for experiment, outcome in zip(running, outcomes, strict=True):
            if outcome.reply is None:
                experiment.transcript.append({"failure": outcome.failure})
                if client.settings.dry_run:  # count every round that might be used
                    prompt = experiment.request.prompt + " " * 1000
                    experiment.request = replace(experiment.request, prompt=prompt)
                    going.append(experiment)
                continue
            results = []
            for place, call in enumerate(outcome.reply.calls):
                result = _use(experiment, call) if place < CALLS_A_ROUND else "Too many calls."
                entry = {"tool": call["name"], "arguments": call["arguments"], "result": result}
                experiment.transcript.append(entry)
                left = {"result": result, "turns_left": ROUNDS - number}
                results.append(json.dumps(left, ensure_ascii=False))
            if experiment.submitted is None:
                history = (*experiment.request.history, Turn(outcome.reply, results))
                experiment.request = replace(experiment.request, history=history)
                going.append(experiment)
        running = going


def _use(experiment: Experiment, call: dict[str, Any]) -> Any:
    tool = next((t for t in experiment.request.tools if tool_name(t) == call["name"]), None)
    if tool is None:
        return "There is no such tool."
    try:
        arguments = tool.model_validate(call["arguments"])
    except ValidationError as error:
        return f"Bad arguments: {error.errors()[0]['msg']}."
    if isinstance(arguments, Submit):
        experiment.submitted = arguments.description.strip()
        return "Received."
    return experiment.tools[tool](arguments)
