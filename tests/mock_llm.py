"""A scripted LLM that speaks both APIs, through a mock transport or a server on loopback."""

import json
import re
import threading
import uuid
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2

from interp_probe.llm import sdk

KEY = "sk-test-secret-123456"


@dataclass
class Asked:
    body: dict
    system: str
    prompt: str
    fields: list  # of the answer's schema
    turn: int

    @property
    def job(self):
        if self.body.get("tools"):
            return "agent"
        if self.fields == ["matches"]:
            return "fuzz" if "marked tokens" in self.system else "detect"
        known = {
            "description": "describe",
            "texts": "translate",
            "labels": "vote",
            "class_0": "classes",
        }
        return known.get(self.fields[0], "rank")

    @property
    def numbered(self):
        return [
            json.loads(text) for text in re.findall(r'^\d+\. (".*")$', self.prompt, re.MULTILINE)
        ]


def sensible(asked):
    """Describes a latent by the words that it is shown, and then looks for those words."""
    if asked.job == "describe":
        words = dict.fromkeys(word.strip() for word in re.findall("⟦(.*?)⟧", asked.prompt))
        return {"description": "Words: " + "|".join(list(words)[:12])}
    if asked.job in ("detect", "fuzz"):
        words = json.loads(asked.prompt.splitlines()[0].removeprefix("Description: "))[7:].split(
            "|"
        )
        return {
            "matches": [
                i for i, text in enumerate(asked.numbered, 1) if any(w and w in text for w in words)
            ]
        }
    if asked.job == "translate":
        return {"texts": [text[::-1] for text in asked.numbered]}
    if asked.job == "agent":
        return {"calls": [("submit", {"description": "Nothing new."})]}
    if asked.job == "classes":
        return {key: {"about": "Sentences.", "fits": True} for key in asked.fields}
    # The order that they were given in, reversed.
    return {
        key: {"reason": "Scripted.", "relevance": i, "spurious": False}
        for i, key in enumerate(asked.fields)
    }


class MockLLM:
    """`script` maps a job to a function that gives JSON, raw text, or a dict that holds `stop`,
    `status` or `calls`."""

    def __init__(self, provider):
        self.provider = provider
        self.name = f"{provider}/mock-{uuid.uuid4().hex[:8]}"
        self.script = {}
        self.asked = []

    def install(self, monkeypatch):
        def handle(request):
            status, body = self.respond(json.loads(request.content))
            return httpx2.Response(status, json=body, headers={"retry-after-ms": "1"})

        real = sdk.client_options
        transport = {"http_client": httpx2.Client(transport=httpx2.MockTransport(handle))}
        monkeypatch.setattr(sdk, "client_options", lambda *given: real(*given) | transport)
        monkeypatch.setenv(f"{self.provider.upper()}_API_KEY", KEY)
        return self

    @contextmanager
    def serve(self):
        """Yield the base URL of a real HTTP server."""
        mock = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                status, body = mock.respond(
                    json.loads(self.rfile.read(int(self.headers["content-length"])))
                )
                self.send_response(status)
                self.send_header("content-type", "application/json")
                self.end_headers()
                self.wfile.write(json.dumps(body).encode())

            def log_message(self, *_):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 256

        with Server(("127.0.0.1", 0), Handler) as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            yield f"http://127.0.0.1:{server.server_port}" + "/v1" * (self.provider == "openai")
            server.shutdown()

    def jobs(self, name):
        return [asked for asked in self.asked if asked.job == name]

    def respond(self, body):
        asked = self._read(body)
        self.asked.append(asked)
        answer = self.script.get(asked.job, sensible)(asked)
        special = answer if isinstance(answer, dict) else {}
        if "status" in special:
            return special["status"], special.get(
                "body", {"error": {"message": f"No. Your key: {KEY}"}}
            )
        text = answer if isinstance(answer, str) else json.dumps(special.get("text", answer))
        write = _anthropic if self.provider == "anthropic" else _openai
        return 200, write(text, special.get("calls", []), special.get("stop"))

    def _read(self, body):
        messages = body["messages"]
        turn = sum(message["role"] == "assistant" for message in messages)
        if self.provider == "anthropic":
            schema = body.get("output_config", {}).get("format", {}).get("schema", {})
            return Asked(
                body,
                body["system"],
                messages[0]["content"],
                list(schema.get("properties", [])),
                turn,
            )
        schema = body.get("response_format", {}).get("json_schema", {}).get("schema", {})
        return Asked(
            body,
            messages[0]["content"],
            messages[1]["content"],
            list(schema.get("properties", [])),
            turn,
        )


def _anthropic(text, calls, stop):
    content = [{"type": "thinking", "thinking": "Hm.", "signature": "signed"}]
    content += [
        {"type": "tool_use", "id": f"call{i}", "name": n, "input": a}
        for i, (n, a) in enumerate(calls)
    ] or [{"type": "text", "text": text}]
    reason = {"cut": "max_tokens", "refusal": "refusal"}.get(
        stop, "tool_use" if calls else "end_turn"
    )
    usage = {
        "input_tokens": 60,
        "cache_read_input_tokens": 40,
        "cache_creation_input_tokens": None,
        "output_tokens": 10,
    }
    return {
        "id": "m",
        "type": "message",
        "role": "assistant",
        "content": content,
        "stop_reason": reason,
        "usage": usage,
    }


def _openai(text, calls, stop):
    message = {"role": "assistant", "content": None if calls else text}
    if calls:
        functions = [
            {"name": name, "arguments": json.dumps(arguments)} for name, arguments in calls
        ]
        message["tool_calls"] = [
            {"id": f"call{i}", "type": "function", "function": f} for i, f in enumerate(functions)
        ]
    if stop == "refusal":
        message |= {"content": None, "refusal": "I cannot."}
    choice = {
        "index": 0,
        "message": message,
        "finish_reason": "length" if stop == "cut" else "stop",
    }
    return {
        "id": "c",
        "choices": [choice],
        "usage": {"prompt_tokens": 100, "completion_tokens": 10},
    }
