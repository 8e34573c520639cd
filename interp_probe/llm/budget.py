"""Keeps a run under --max-cost by setting aside the most that each attempt could cost."""

import math
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from interp_probe.errors import InputError
from interp_probe.llm.messages import LLMError
from interp_probe.llm.prices import Price
from interp_probe.results.base import LLMUsage


class Budget:
    def __init__(self, limit: float):
        self.limit = limit
        self.spent = 0.0
        self._reserved: list[float] = []
        self._changed = threading.Condition()

    @contextmanager
    def reserve(self, worst: float, name: str, price: Price) -> Iterator[None]:
        """Wait for room for the worst case. What was used must be booked inside the block."""
        remedy = f'give --prices a file with the line "{name}" = [INPUT, OUTPUT]'
        if math.isinf(price.input):
            raise InputError(
                f"{name} has no price, and may cost far more than any model that has one. To keep "
                f"under --max-cost, {remedy}, in dollars a million tokens."
            )
        with self._changed:
            while worst and self.spent + sum(self._reserved) + worst > self.limit:
                if not self._reserved:
                    unpriced = (
                        f" The model has no price, so a million tokens count as ${price.input:g} "
                        f"in and ${price.output:g} out. If that is wrong, {remedy}."
                    )
                    raise LLMError(
                        f"The next LLM call could pass --max-cost (${self.limit:g}, with up to "
                        f"${self.spent:.2f} spent). The replies so far are kept: run again with a "
                        f"higher --max-cost to go on.{'' if price.known else unpriced}"
                    )
                self._changed.wait()
            self._reserved.append(worst)
        try:
            yield
        finally:
            with self._changed:
                self._reserved.remove(worst)
                self._changed.notify_all()

    def book(self, cost: float) -> None:
        with self._changed:
            self.spent += cost


@dataclass
class Ledger:
    """What all the LLMs of one run have used."""

    budget: Budget
    counts: Counter[str] = field(default_factory=Counter)
    problems: Counter[str] = field(default_factory=Counter)
    priced: bool = True
    lock: threading.Lock = field(default_factory=threading.Lock)

    def add(self, price: Price, cost: float, **counts: int) -> None:
        """Book one attempt."""
        self.budget.book(cost)
        with self.lock:
            self.counts.update(calls=1, **counts)
            self.priced &= price.known

    @property
    def usage(self) -> LLMUsage:
        names = ("calls", "estimated", "input_tokens", "output_tokens", "cached", "cached_tokens")
        return LLMUsage(
            **{name: self.counts[name] for name in names},
            failures=self.problems.total(),
            problems=dict(self.problems),
            cost=self.budget.spent if self.priced else None,
        )
