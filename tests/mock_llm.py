"""A scripted LLM that speaks all three APIs, through a mock transport or a server on loopback."""

import json
import re
import threading
import uuid
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2
import llm_rules

from interp_probe.llm import sdk

KEY = "sk-test-secret-123456"
PATHS = {"anthropic": "/v1/messages", "chat": "/v1/chat/completions", "responses": "/v1/responses"}


@dataclass
class Asked:
    body: dict
    api: str
    system: str
    prompt: str
    schema: dict
    turn: int

    @property
    def job(self):
        if self.body.get("tools"):
            return "agent"
        field = next(iter(self.schema["properties"]))
        if field == "matches":
            return "fuzz" if "marked tokens" in self.system else "detect"
        known = {
            "description": "describe",
            "texts": "translate",
            "labels": "vote",
            "rewrites": "counterfactual",
            "classes": "classes",
        }
        return known.get(field, "rank")

    @property
    def numbered(self):
        return [
            json.loads(text) for text in re.findall(r'^\d+\. (".*")$', self.prompt, re.MULTILINE)
        ]

    @property
    def ids(self):
        """Of the signals to rank, or the classes to read."""
        return re.findall(r"^([a-z]+_\w+)[:,] ", self.prompt, re.MULTILINE)

    @property
    def max_tokens(self):
        names = ("max_tokens", "max_completion_tokens", "max_output_tokens")
        return next(self.body[name] for name in names if name in self.body)


def ranking(asked, relevance, spurious=lambda key: False, survives=lambda key: True):
    verdicts = [
        {"id": key, "reason": "Scripted.", "relevance": relevance(key), "spurious": spurious(key)}
        | ({"survives": survives(key)} if "survives" in asked.system else {})
        for key in asked.ids
    ]
    return {"verdicts": verdicts}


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
        return {"classes": [{"id": key, "about": "Sentences.", "fits": True} for key in asked.ids]}
    return ranking(asked, asked.ids.index)  # the order that they were given in, reversed


class MockLLM:
    """`script` maps a job to a function that gives JSON, raw text, or a dict that holds `stop`,
    `status` or `calls`. What a real server would refuse goes to `refused`, and not to the script.
    """

    def __init__(self, provider, model=None, window=None):
        self.provider = provider
        self.name = f"{provider}/{model or 'mock-' + uuid.uuid4().hex[:8]}"
        self.window = window
        self.reasons = bool(re.match(r"gpt-(5\.6|6)", model or ""))  # as OpenAI's newer models do
        self.apis = set(PATHS)
        self.thinking = 0  # the tokens that it needs before it can answer
        self.usage = lambda asked: (100, 10)
        self.script = {}
        self.asked, self.refused, self.headers = [], [], []

    def install(self, monkeypatch):
        def handle(request):
            status, body = self.route(request.url.path, request.headers, request.content)
            return httpx2.Response(status, json=body, headers={"retry-after-ms": "1"})

        real = sdk.client_options
        transport = {"http_client": httpx2.Client(transport=httpx2.MockTransport(handle))}
        monkeypatch.setattr(sdk, "client_options", lambda *given: real(*given) | transport)
        monkeypatch.setenv(f"{self.provider.upper()}_API_KEY", KEY)
        return self

    @contextmanager
    def serve(self):
        """Yield the base URL of a real HTTP server. A `status` of 0 drops the connection."""
        mock = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                content = self.rfile.read(int(self.headers["content-length"]))
                status, body = mock.route(self.path, self.headers, content)
                if status:
                    self.send_response(status)
                    self.send_header("content-type", "application/json")
                    self.end_headers()
                    self.wfile.write(json.dumps(body).encode())

            def log_message(self, *_):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 256

        with Server(("127.0.0.1", 0), Handler) as server:
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
            yield f"http://127.0.0.1:{server.server_port}" + "/v1" * (self.provider == "openai")
            server.shutdown()

    def jobs(self, name):
        return [asked for asked in self.asked if asked.job == name]

    def route(self, path, headers, content):
        self.headers.append({name.lower(): value for name, value in headers.items()})
        body = json.loads(content)
        api = self._api(body)
        if path.startswith("/v1/") and (path != PATHS[api] or api not in self.apis):
            self.refused.append(path)
            return 404, {"error": {"message": "Not found."}}
        return self.respond(body)

    def respond(self, body):
        asked = self._read(body)
        try:
            self._check(asked)
        except llm_rules.Refused as refusal:
            self.refused.append(str(refusal))
            return refusal.status, {"error": {"message": str(refusal)}}
        self.asked.append(asked)
        answer = self.script.get(asked.job, sensible)(asked)
        special = answer if isinstance(answer, dict) else {}
        if "status" in special:
            return special["status"], special.get(
                "body", {"error": {"message": f"No. Your key: {KEY}"}}
            )
        text = answer if isinstance(answer, str) else json.dumps(special.get("text", answer))
        written = llm_rules.tokens(text) if self.window else 0
        stop = "cut" if self.thinking + written > asked.max_tokens else special.get("stop")
        write = {"anthropic": _anthropic, "chat": _chat, "responses": _responses}[asked.api]
        reply, usage = write(asked, text, special.get("calls", []), stop), self.usage(asked)
        return 200, reply | ({"usage": _usage(asked.api, *usage)} if usage else {})

    def _api(self, body):
        if self.provider == "anthropic":
            return "anthropic"
        return "responses" if "input" in body else "chat"

    def _read(self, body):
        api = self._api(body)
        if api == "responses":
            items = body["input"]
            schema = body.get("text", {}).get("format", {}).get("schema")
            kinds = " ".join(item.get("type", "") for item in items)
            turn = kinds.count("function_call function_call_output")
            return Asked(body, api, body["instructions"], items[0]["content"], schema, turn)
        messages = body["messages"]
        turn = sum(message.get("role") == "assistant" for message in messages)
        if api == "anthropic":
            schema = body.get("output_config", {}).get("format", {}).get("schema")
            return Asked(body, api, body["system"], messages[0]["content"], schema, turn)
        schema = body.get("response_format", {}).get("json_schema", {}).get("schema")
        return Asked(body, api, messages[0]["content"], messages[1]["content"], schema, turn)

    def _check(self, asked):
        llm_rules.need(not {"temperature", "top_p"} & set(asked.body), "Unsupported parameter.")
        if asked.api == "chat":
            llm_rules.chat(asked.body, self.reasons)
        else:
            getattr(llm_rules, asked.api)(asked.body)
        if self.window:
            wanted = llm_rules.tokens(asked.body) + asked.max_tokens
            llm_rules.need(wanted <= self.window, f"{wanted} tokens exceed the context length.")


def _usage(api, read, written, cache_writes=0):
    if api == "anthropic":
        cached = {
            "cache_read_input_tokens": 40,
            "cache_creation_input_tokens": cache_writes or None,
        }
        return {"input_tokens": read - 40 - cache_writes, "output_tokens": written} | cached
    into, out = ("prompt", "completion") if api == "chat" else ("input", "output")
    return {
        f"{into}_tokens": read,
        f"{out}_tokens": written,
        f"{into}_tokens_details": {"cache_write_tokens": cache_writes},
    }


def _anthropic(asked, text, calls, stop):
    signed = llm_rules.signature(asked.body, len(asked.body["messages"]))
    content = [{"type": "thinking", "thinking": "Hm.", "signature": signed}]
    content += [
        {"type": "tool_use", "id": f"call{asked.turn}-{i}", "name": n, "input": a}
        for i, (n, a) in enumerate(calls)
    ] or [{"type": "text", "text": text}]
    reason = {"cut": "max_tokens", "refusal": "refusal"}.get(
        stop, "tool_use" if calls else "end_turn"
    )
    message = {"id": "m", "type": "message", "role": "assistant"}
    return message | {"content": content, "stop_reason": reason}


def _chat(asked, text, calls, stop):
    message = {"role": "assistant", "content": None if calls else text}
    if calls:
        functions = [
            {"name": name, "arguments": json.dumps(arguments)} for name, arguments in calls
        ]
        message["tool_calls"] = [
            {"id": f"call{asked.turn}-{i}", "type": "function", "function": f}
            for i, f in enumerate(functions)
        ]
    if stop == "refusal":
        message |= {"content": None, "refusal": "I cannot."}
    choice = {
        "index": 0,
        "message": message,
        "finish_reason": "length" if stop == "cut" else "stop",
    }
    return {"id": "c", "choices": [choice]}


def _responses(asked, text, calls, stop):
    thought = {"type": "reasoning", "id": f"rs_{asked.turn}", "summary": []}
    if "reasoning.encrypted_content" in asked.body.get("include", []):
        thought["encrypted_content"] = "sealed"
    part = {"type": "output_text", "text": text, "annotations": []}
    content = [{"type": "refusal", "refusal": "I cannot."} if stop == "refusal" else part]
    output = [
        {"type": "function_call", "id": f"fc_{asked.turn}_{i}", "call_id": f"call{asked.turn}-{i}"}
        | {"name": name, "arguments": json.dumps(arguments)}
        for i, (name, arguments) in enumerate(calls)
    ] or [{"type": "message", "id": "m", "role": "assistant", "content": content}]
    reply = {"id": "r", "object": "response", "status": "completed", "output": [thought, *output]}
    cut = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    return reply | {"error": None} | (cut if stop == "cut" else {})
