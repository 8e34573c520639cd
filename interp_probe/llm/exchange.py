"""An LLM reached through files: requests out and answers in, in OpenAI's batch format."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from interp_probe.errors import InputError, InterpProbeError, counted
from interp_probe.llm import openai_formats as formats
from interp_probe.llm.messages import CallFailed, Reply, Request
from interp_probe.support.storage import write_text

REQUESTS = "requests.jsonl"


class Waiting(InterpProbeError):
    """The run has written its requests, and goes on when it is run again with their answers."""


class ExchangeProvider:
    def __init__(self, folder: str, model: str):
        self.folder = Path(folder).expanduser().resolve()
        self.model = model
        self.identity = f"exchange/{self.folder}"
        self._replies: dict[str, Reply] = {}
        self._unusable: list[Request[Any]] = []

    def require(self, requests: Sequence[Request[Any]]) -> None:
        """Stop, with the unanswered requests written out, unless there are none.

        Those with an unusable answer are written too, but not waited for: a refusal may be final.
        """
        pending = []
        for request in requests:
            if (reply := self._reply(request)) is None:
                pending.append(request)
                continue
            self._replies[request.id] = reply
            if reply.problem:
                self._unusable.append(request)
        lines = [self._line(request) for request in pending + self._unusable]
        if not lines:
            (self.folder / REQUESTS).unlink(missing_ok=True)
            return
        batch = [line for line in lines if line["url"] == lines[0]["url"]]  # it may have only one
        write_text(self.folder / REQUESTS, "".join(json.dumps(line) + "\n" for line in batch))
        if pending:
            errors = [self._lines[r.id][0] for r in pending if self._lines[r.id]]
            why = ""
            if errors:
                path, number, _ = errors[0]
                why = (
                    f" {counted(len(errors), 'is', 'are')} asked again, having expired or failed: "
                    f"see line {number} of {path.name}."
                )
            raise Waiting(
                f"Waiting for answers to {counted(len(pending), 'request', 'requests')} in "
                f"{self.folder / REQUESTS}.{why} Put the answers in any other .jsonl file in that "
                "folder, then run the same command again."
            )

    def send(self, request: Request[Any]) -> Reply:
        return self._replies[request.id]

    def _line(self, request: Request[Any]) -> dict[str, Any]:
        url, body = "/v1/chat/completions", formats.chat_body
        if request.tools and formats.reasons(self.model):
            url, body = "/v1/responses", formats.responses_body
        return {
            "custom_id": request.id,
            "method": "POST",
            "url": url,
            "body": body(request, self.model),
        }

    def _reply(self, request: Request[Any]) -> Reply | None:
        """The newest usable answer; else the newest answer, with its fault; else None."""
        faulty = None
        for path, number, line in self._lines[request.id]:
            try:
                reply = _read(line, len(request.history))
            except (LookupError, TypeError, AttributeError, ValueError) as error:
                raise InputError(
                    f'Line {number} of {path} is not an answer. It needs "content", or '
                    '"tool_calls" that each have a "name" and "arguments", or a batch\'s '
                    '"response" with its "body". Mend or delete it.'
                ) from error
            if reply is None:
                continue
            try:
                request.parse(reply)
                return reply
            except CallFailed as failure:
                faulty = faulty or replace(
                    reply, problem=f"{failure}, on line {number} of {path.name}"
                )
        return faulty

    @cached_property
    def _lines(self) -> dict[str, list[tuple[Path, int, dict[str, Any]]]]:
        """By request, newest first, since a later line may correct an earlier one."""
        lines: dict[str, list[tuple[Path, int, dict[str, Any]]]] = defaultdict(list)
        for path in sorted(self.folder.glob("*.jsonl"), key=lambda p: (p.stat().st_mtime_ns, p)):
            for number, text in enumerate(path.read_bytes().splitlines(), 1):
                try:
                    if text.strip() and "method" not in (line := json.loads(text)):
                        lines[line["custom_id"]].insert(0, (path, number, line))
                except (ValueError, LookupError, TypeError) as error:
                    raise InputError(
                        f"Line {number} of {path} is not a JSON object with a custom_id. Mend it."
                    ) from error
        return lines


def _read(line: dict[str, Any], turn: int) -> Reply | None:
    """None where the batch gave an error in place of an answer."""
    if calls := line.get("tool_calls"):  # the short forms, for a person
        functions = (call.get("function", call) for call in calls)
        return Reply(
            calls=[formats.read_call(f"call_{turn}_{i}", f) for i, f in enumerate(functions)]
        )
    if "content" in line:
        content = line["content"]
        return Reply(content if isinstance(content, str) else json.dumps(content))
    if line.get("error") or line["response"].get("status_code", 200) != 200:
        return None
    body = line["response"]["body"]
    return None if body.get("error") else formats.reply_of(body)
