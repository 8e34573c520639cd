"""GPT, or any compatible server, through OpenAI's SDK and its Chat Completions format."""

import json
import os
from contextlib import suppress
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

from interp_probe.llm import sdk
from interp_probe.llm.messages import Reply, Request, tool_name

KEY = "OPENAI_API_KEY"
PROBLEMS = {
    "length": "the reply was cut off at the token limit",
    "content_filter": "the model refused",
}


class OpenAIProvider:
    def __init__(self, model: str, base_url: str | None = None):
        self.model = model
        self.base_url = base_url or os.environ.get("OPENAI_BASE_URL")
        self.identity = f"openai/{model}@{self.base_url}"

    @cached_property
    def client(self) -> Any:
        import openai  # slow to import, and not needed when every reply is cached

        return openai.OpenAI(**sdk.client_options(KEY, self.base_url))

    def send(self, request: Request[Any]) -> Reply:
        import openai

        body = chat_body(request, self.model)
        host = urlsplit(self.base_url or "").hostname
        if host and not host.endswith((".openai.com", ".azure.com")):
            body["max_tokens"] = body.pop("max_completion_tokens")  # all that many servers know
        with sdk.translated(openai, self.client, self.model, KEY):
            return chat_reply(self.client.chat.completions.create(**body).to_dict(warnings=False))


def chat_body(request: Request[Any], model: str) -> dict[str, Any]:
    messages: list[dict[str, Any]] = [
        {"role": "system", "content": request.system},
        {"role": "user", "content": request.prompt},
    ]
    for turn in request.history:
        messages.append(turn.reply.message)
        for call, result in zip(turn.reply.calls, turn.results, strict=True):
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    body = {"model": model, "messages": messages, "max_completion_tokens": request.max_tokens}
    if request.answer:
        shape = {"name": request.job, "schema": request.answer.model_json_schema(), "strict": True}
        body["response_format"] = {"type": "json_schema", "json_schema": shape}
    if request.tools:
        functions = [
            {"name": tool_name(t), "description": t.__doc__, "parameters": t.model_json_schema()}
            for t in request.tools
        ]
        body["tools"] = [{"type": "function", "function": function} for function in functions]
    return body


def chat_reply(completion: dict[str, Any]) -> Reply:
    choice, usage = completion["choices"][0], completion.get("usage") or {}
    message = choice["message"]
    calls = []
    for call in message.get("tool_calls") or []:
        arguments = call["function"]["arguments"]
        with suppress(ValueError, TypeError):  # the tool tells the model what was wrong
            arguments = json.loads(arguments)
        calls.append({"id": call["id"], "name": call["function"]["name"], "arguments": arguments})
    refused = message.get("refusal")
    return Reply(
        text=str(message.get("content") or ""),
        calls=calls,
        problem="the model refused" if refused else PROBLEMS.get(choice.get("finish_reason")),
        input_tokens=usage.get("prompt_tokens") or 0,
        output_tokens=usage.get("completion_tokens") or 0,
        message={"role": "assistant", "content": message.get("content")}
        | ({"tool_calls": message["tool_calls"]} if calls else {}),
    )
