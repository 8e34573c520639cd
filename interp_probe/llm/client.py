"""Asks an LLM many things at once, pays for each only once, and counts what went wrong."""

import json
import random
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from interp_probe.config import LLMSettings
from interp_probe.llm import sdk, tokens
from interp_probe.llm.anthropic_api import AnthropicProvider
from interp_probe.llm.budget import Ledger
from interp_probe.llm.endpoint import PROPRIETARY, locate
from interp_probe.llm.exchange import ExchangeProvider
from interp_probe.llm.messages import (
    CUT_OFF,
    Answer,
    CallFailed,
    LLMError,
    Provider,
    Reply,
    Request,
    Unreachable,
)
from interp_probe.llm.openai_api import OpenAIProvider
from interp_probe.llm.prices import Price, price_of
from interp_probe.support.progress import track
from interp_probe.support.storage import cache_dir, digest, write_json

REPLY_FORMAT = 1
TYPICAL_OUTPUT_TOKENS = 400  # a short answer after some thinking
# If the server turns away this many calls before it has answered one, it will turn away all.
FIRST_REJECTIONS = 3
BACKOFF_SECONDS = 0.5
SMALL_WINDOW = 8000  # all that is asked of a compatible server
LARGE_WINDOW = 100_000  # well short of the lengths at which prices rise
THINKING_TOKENS = 2000  # left free in a window, beside the answer


@dataclass(frozen=True)
class Outcome[A: Answer]:
    answer: A | None = None
    reply: Reply | None = None
    failure: str | None = None


class Client:
    provider: Provider

    def __init__(self, name: str, settings: LLMSettings, ledger: Ledger):
        self.name = name
        self.settings = settings
        self.ledger = ledger
        kind, _, folder = name.partition("/")
        if kind == "exchange" and folder:
            self.provider = ExchangeProvider(folder, settings.batch_model)
            self.price = Price(0, 0)  # whoever answers does the spending
            self._paid, large = False, bool(PROPRIETARY.search(settings.batch_model))
        else:
            endpoint = locate(name, settings)
            self.provider = (OpenAIProvider if kind == "openai" else AnthropicProvider)(endpoint)
            self.price = price_of(endpoint, settings.prices)
            self._paid, large = self.price.known or not endpoint.local, endpoint.official
        self.window = LARGE_WINDOW if large else SMALL_WINDOW
        self._answered = False
        self._outgrown = False  # the model needed more room than the window left, and had it
        self._stopping = threading.Event()

    def fits(self, request: Request[Any]) -> bool:
        """A request that was answered before needs no room."""
        return tokens.size(request) <= self._room(request) or self._stored(request) is not None

    def fitted[A: Answer](self, request: Request[A]) -> Request[A]:
        return request if self.fits(request) else tokens.shorten(request, self._room(request))

    def split[T](
        self, items: Sequence[T], make: Callable[[list[T]], Request[Any]]
    ) -> list[list[T]]:
        """The items, halved until the request that is made of each part fits."""
        if len(items) < 2 or self.fits(make(list(items))):
            return [list(items)]
        half = len(items) // 2
        return self.split(items[:half], make) + self.split(items[half:], make)

    def ask[A: Answer](self, requests: Sequence[Request[A]], step: str) -> list[Outcome[A]]:
        """One outcome for each request. Under --dry-run nothing is sent, only counted."""
        requests = [self.fitted(request) for request in requests]
        outcomes: dict[str, Outcome[A]] = {}
        waiting = []
        for id_, request in {request.id: request for request in requests}.items():
            if (stored := self._stored(request)) and stored.reply:
                outcomes[id_] = stored
                used = sum(_usage(request, stored.reply).values())
                self.ledger.counts.update(cached=1, cached_tokens=used)
            elif self.settings.dry_run:
                usage = tokens.typical(request, Reply())
                usage["output_tokens"] = TYPICAL_OUTPUT_TOKENS + request.answer_tokens // 2
                self.ledger.add(self.price, self.price.of(**usage), **usage)
                outcomes[id_] = Outcome(failure="not sent")
            elif tokens.size(request) + request.answer_tokens > self.window:
                fault = f"the request was too long for a window of {self.window:,} tokens"
                outcomes[id_] = self._failed(request, fault)
            else:
                waiting.append(request)
        if waiting:
            if isinstance(self.provider, ExchangeProvider):
                self.provider.require([self._capped(request) for request in waiting])
            with track(f"{step} with {self.name}", len(waiting)) as advance:
                for request, outcome in zip(waiting, self._send_all(waiting), strict=True):
                    outcomes[request.id] = outcome
                    advance(1)
        return [outcomes[request.id] for request in requests]

    def ask_in_batches[T, A: Answer](
        self,
        items: Sequence[T],
        size: int,
        make: Callable[[list[T]], Request[A]],
        read: Callable[[A], Sequence[str]],
        step: str,
    ) -> list[str | None]:
        """An answer for each item, or None where its call failed."""
        batches = (items[start : start + size] for start in range(0, len(items), size))
        groups = [group for batch in batches for group in self.split(batch, make)]
        answers: list[str | None] = []
        for group, outcome in zip(groups, self.ask(list(map(make, groups)), step), strict=True):
            answers += read(outcome.answer) if outcome.answer else [None] * len(group)
        return answers

    def insist[A: Answer](self, requests: Sequence[Request[A]], step: str) -> list[Outcome[A]]:
        """As `ask`, but what fails is asked once more, with the fault named."""
        outcomes = self.ask(requests, step)
        failed = [i for i, o in enumerate(outcomes) if o.failure and not self.settings.dry_run]
        again = []
        for i in failed:
            complaint = f"An earlier answer was rejected: {json.dumps(outcomes[i].failure)}"
            again.append(replace(requests[i], prompt=f"{requests[i].prompt}\n\n{complaint}"))
        for i, outcome in zip(failed, self.ask(again, f"{step} again"), strict=True):
            if outcome.reply:
                self._store(self.fitted(requests[i]), outcome.reply)
                self.ledger.problems -= Counter([f"{requests[i].job}: {outcomes[i].failure}"])
            outcomes[i] = outcome
        return outcomes

    def _room(self, request: Request[Any]) -> int:
        return self.window - request.answer_tokens - THINKING_TOKENS

    def _capped[A: Answer](self, request: Request[A]) -> Request[A]:
        left = self.window - tokens.size(request)
        return (
            request
            if self._outgrown or left >= request.max_tokens
            else replace(request, max_tokens=left)
        )

    def _send_all[A: Answer](self, requests: list[Request[A]]) -> Iterator[Outcome[A]]:
        self._stopping.clear()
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
            self._stopping.set()
            pool.shutdown(cancel_futures=True)  # calls in flight are paid for: let them be stored

    def _send[A: Answer](self, request: Request[A]) -> Outcome[A]:
        try:
            capped = self._capped(request)
            reply = self._retry(capped)
            self._answered = True
            if reply.problem == CUT_OFF and capped is not request:  # the true window may be larger
                reply = self._retry(request)
                self._outgrown |= not reply.problem
            answer = request.parse(reply)
        except Unreachable as failure:
            raise LLMError(
                f"{failure}. Check the network and --base-url. The replies so far are kept."
            ) from None
        except CallFailed as failure:
            return self._failed(request, str(failure))
        self._store(request, reply)
        return Outcome(answer, reply)

    def _retry(self, request: Request[Any]) -> Reply:
        for attempt in range(sdk.RETRIES):
            try:
                return self._attempt(request)
            except CallFailed as failure:
                backoff = BACKOFF_SECONDS * 2**attempt * random.uniform(0.75, 1)
                if failure.wait is None or self._stopping.wait(failure.wait or backoff):
                    raise
        return self._attempt(request)

    def _attempt(self, request: Request[Any]) -> Reply:
        """Where the bill is not known, the worst case is booked."""
        most = tokens.bound(request)
        worst = self.price.of(most, request.max_tokens, cache_writes=most)
        with self.ledger.budget.reserve(worst, self.name, self.price):
            try:
                reply = self.provider.send(request)
            except CallFailed as failure:
                lost = (
                    {"estimated": 1, **tokens.typical(request, Reply())} if failure.billed else {}
                )
                self.ledger.add(self.price, worst * failure.billed, **lost)
                raise
            usage = _usage(request, reply)
            cost = self.price.of(**usage, cache_writes=reply.cache_writes)
            if not reply.input_tokens and self._paid:  # nothing shows how long it thought
                cost = self.price.of(tokens.size(request), request.max_tokens)
            self.ledger.add(self.price, cost, estimated=not reply.input_tokens, **usage)
        return reply

    def _failed[A: Answer](self, request: Request[A], fault: str) -> Outcome[A]:
        with self.ledger.lock:
            self.ledger.problems[f"{request.job}: {fault}"] += 1
        return Outcome(failure=fault)

    def _store(self, request: Request[Any], reply: Reply) -> None:
        kept = {name: value for name, value in asdict(reply).items() if name != "cache_writes"}
        write_json(self._path(request), {"format_version": REPLY_FORMAT, "reply": kept})

    def _stored[A: Answer](self, request: Request[A]) -> Outcome[A] | None:
        try:
            reply = Reply(**json.loads(self._path(request).read_bytes())["reply"])
            return Outcome(request.parse(reply), reply)
        except FileNotFoundError, ValueError, LookupError, TypeError, CallFailed:
            return None

    def _path[A: Answer](self, request: Request[A]) -> Path:
        return cache_dir() / "replies" / digest(self.provider.identity) / f"{request.id}.json"


def _usage(request: Request[Any], reply: Reply) -> dict[str, int]:
    if not reply.input_tokens:
        return tokens.typical(request, reply)
    return {"input_tokens": reply.input_tokens, "output_tokens": reply.output_tokens}
