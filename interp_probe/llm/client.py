"""Asks an LLM many things at once, pays for each only once, and counts what went wrong."""

import json
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Generic

from interp_probe.config import LLMSettings
from interp_probe.errors import InputError
from interp_probe.llm.anthropic_api import AnthropicProvider
from interp_probe.llm.budget import Budget, Price, price_of, size_of
from interp_probe.llm.exchange import ExchangeProvider
from interp_probe.llm.messages import A, CallFailed, LLMError, Provider, Reply, Request
from interp_probe.llm.openai_api import OpenAIProvider
from interp_probe.progress import track
from interp_probe.storage import cache_dir, digest, write_json

REPLY_FORMAT = 1
BYTES_A_TOKEN = 3.5
TYPICAL_OUTPUT_TOKENS = 400  # a short answer after some thinking
# If the server turns away this many calls before it has answered one, it will turn away all.
FIRST_REJECTIONS = 3


@dataclass(frozen=True)
class Outcome(Generic[A]):
    answer: A | None = None
    reply: Reply | None = None
    failure: str | None = None


@dataclass
class Ledger:
    """What all the LLMs of one run have used."""

    budget: Budget
    counts: Counter[str] = field(default_factory=Counter)
    problems: Counter[str] = field(default_factory=Counter)
    cost: float | None = 0.0
    lock: threading.Lock = field(default_factory=threading.Lock)

    def add(self, input_tokens: int, output_tokens: int, price: Price) -> None:
        with self.lock:
            self.counts.update(input_tokens=input_tokens, output_tokens=output_tokens)
            unknown = self.cost is None or not price.known
            self.cost = (
                None if unknown else (self.cost or 0) + price.of(input_tokens, output_tokens)
            )

    def to_record(self) -> dict[str, Any]:
        names = ("calls", "cached", "input_tokens", "output_tokens")
        return {name: self.counts[name] for name in names} | {
            "failures": self.problems.total(),
            "problems": dict(self.problems),
            "cost": self.cost,
        }


class Client:
    def __init__(self, name: str, settings: LLMSettings, ledger: Ledger):
        self.name = name
        self.settings = settings
        self.ledger = ledger
        self.provider = _provider(name, settings)
        self.price = price_of(name, settings.prices)
        if isinstance(self.provider, ExchangeProvider):
            self.price = Price(0, 0)  # whoever answers does the spending
        self._answered = False

    def ask(self, requests: Sequence[Request[A]], step: str) -> list[Outcome[A]]:
        """One outcome for each request. Under --dry-run nothing is sent, only counted."""
        distinct = {request.id: request for request in requests}
        outcomes = {id_: o for id_, r in distinct.items() if (o := self._stored(r)) is not None}
        self.ledger.counts["cached"] += len(outcomes)
        waiting = [request for id_, request in distinct.items() if id_ not in outcomes]
        if self.settings.dry_run:
            for request in waiting:
                self.ledger.counts["calls"] += 1
                size = round(size_of(request) / BYTES_A_TOKEN)
                self.ledger.add(size, TYPICAL_OUTPUT_TOKENS, self.price)
                outcomes[request.id] = Outcome(failure="not sent")
        elif waiting:
            if isinstance(self.provider, ExchangeProvider):
                self.provider.require(waiting)
            with track(f"{step} with {self.name}", len(waiting)) as advance:
                for request, outcome in zip(waiting, self._send_all(waiting), strict=True):
                    outcomes[request.id] = outcome
                    advance(1)
        return [outcomes[request.id] for request in requests]

    def _send_all(self, requests: list[Request[A]]) -> Iterator[Outcome[A]]:
        # Calls go singly until one is answered, so that a bad key or name is tried only once.
        sent = 0
        while sent < len(requests) and not self._answered:
            outcome = self._send(requests[sent])
            sent += 1
            if not self._answered and sent == FIRST_REJECTIONS:
                raise LLMError(f"{self.name} answered none of the first calls: {outcome.failure}")
            yield outcome
        pool = ThreadPoolExecutor(self.settings.concurrency)
        try:
            yield from pool.map(self._send, requests[sent:])
        finally:
            pool.shutdown(cancel_futures=True)  # calls in flight are paid for: let them be stored

    def _send(self, request: Request[A]) -> Outcome[A]:
        try:
            with self.ledger.budget.reserve(request, self.price) as book:
                with self.ledger.lock:
                    self.ledger.counts["calls"] += 1
                reply = self.provider.send(request)
                book(reply)
            self._answered = True
            self.ledger.add(reply.input_tokens, reply.output_tokens, self.price)
            answer = request.parse(reply)
        except CallFailed as failure:
            with self.ledger.lock:
                self.ledger.problems[f"{request.job}: {failure}"] += 1
            return Outcome(failure=str(failure))
        write_json(self._path(request), {"format_version": REPLY_FORMAT, "reply": asdict(reply)})
        return Outcome(answer, reply)

    def _stored(self, request: Request[A]) -> Outcome[A] | None:
        try:
            reply = Reply(**json.loads(self._path(request).read_bytes())["reply"])
            return Outcome(request.parse(reply), reply)
        except (FileNotFoundError, ValueError, LookupError, TypeError, CallFailed):
            return None

    def _path(self, request: Request[A]) -> Path:
        return cache_dir() / "replies" / digest(self.provider.identity) / f"{request.id}.json"


def _provider(name: str, settings: LLMSettings) -> Provider:
    kind, _, model = name.partition("/")
    if kind == "exchange" and model:
        return ExchangeProvider(model, settings.batch_model)
    if settings.base_url and not settings.base_url.startswith(("http://", "https://")):
        raise InputError("--base-url must start with http:// or https://.")
    if kind == "anthropic" and model:
        return AnthropicProvider(model, settings.base_url)
    if kind == "openai" and model:
        return OpenAIProvider(model, settings.base_url)
    raise InputError(
        f"{name!r} does not name an LLM. Write anthropic/MODEL, openai/MODEL or exchange/DIR, as "
        "in anthropic/claude-sonnet-5-5."
    )
