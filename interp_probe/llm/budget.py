"""Keeps a run under --max-cost by setting aside the most that each call could cost."""

import json
import threading
import tomllib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import NonNegativeFloat, TypeAdapter

from interp_probe.errors import InputError, first_line
from interp_probe.llm.messages import LLMError, Reply, Request

TOKENS_A_DOLLAR = 200_000  # the cap for a model with no price
HIDDEN_TOKENS = 700  # what a provider may add for a schema or tools


@dataclass(frozen=True)
class Price:
    """Dollars a million tokens."""

    input: float = 1e6 / TOKENS_A_DOLLAR
    output: float = 1e6 / TOKENS_A_DOLLAR
    known: bool = False

    def of(self, input_tokens: int, output_tokens: int) -> float:
        return (input_tokens * self.input + output_tokens * self.output) / 1e6


def price_of(model: str, own_prices: Path | None) -> Price:
    prices: dict[str, tuple[float, float]] = {}
    for path in filter(None, (Path(__file__).with_name("prices.toml"), own_prices)):
        try:
            table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
            pair = tuple[NonNegativeFloat, NonNegativeFloat]
            prices |= TypeAdapter(dict[str, pair]).validate_python(table)
        except (OSError, ValueError) as error:
            raise InputError(
                f"The prices in {path} could not be read: {first_line(error)}. Write a line a "
                'model, as in "openai/my-model" = [2.5, 15].'
            ) from error
    return Price(*prices[model], known=True) if model in prices else Price()


def size_of(request: Request[Any]) -> int:
    """In bytes, which is never fewer than in tokens."""
    return len(json.dumps(request.content(), ensure_ascii=False).encode())


class Budget:
    def __init__(self, limit: float):
        self.limit = limit
        self.spent = 0.0
        self._reserved: list[float] = []
        self._changed = threading.Condition()

    @contextmanager
    def reserve(self, request: Request[Any], price: Price) -> Iterator[Callable[[Reply], None]]:
        """Wait for room for the worst case. Yield a function that books the true cost."""
        worst = price.of(size_of(request) + HIDDEN_TOKENS, request.max_tokens)
        with self._changed:
            while self.spent + sum(self._reserved) + worst > self.limit:
                if not self._reserved:
                    raise LLMError(self._refusal(price))
                self._changed.wait()
            self._reserved.append(worst)

        def book(reply: Reply) -> None:
            # A server that reports no usage is still counted, by the length of the texts.
            used = (
                reply.input_tokens or size_of(request) // 3,
                reply.output_tokens or len(reply.text),
            )
            with self._changed:
                self.spent += price.of(*used)

        try:
            yield book
        finally:
            with self._changed:
                self._reserved.remove(worst)
                self._changed.notify_all()

    def _refusal(self, price: Price) -> str:
        cap = f"${self.limit:g}, with ${self.spent:.2f} spent"
        if not price.known:
            cap = (
                f"{self.limit * TOKENS_A_DOLLAR:,.0f} tokens: this model has no price (see "
                f"--prices), so each dollar allows {TOKENS_A_DOLLAR:,}"
            )
        return (
            f"The next LLM call could pass --max-cost ({cap}). The replies so far are kept: "
            "run again with a higher --max-cost to go on."
        )
