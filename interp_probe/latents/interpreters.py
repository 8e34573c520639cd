"""The interpreters that a run consults, and the budget that they share."""

import os
from collections.abc import Sequence

from interp_probe.config import LLMSettings
from interp_probe.errors import InputError
from interp_probe.latents.interpreter import Interpreter
from interp_probe.latents.llm_interpreter import LLMInterpreter
from interp_probe.latents.local import LocalInterpreter
from interp_probe.llm.budget import Budget, Ledger
from interp_probe.llm.client import Client
from interp_probe.results.latents import Card
from interp_probe.support.progress import notice

KEYS = {"ANTHROPIC_API_KEY": "anthropic/MODEL", "OPENAI_API_KEY": "openai/MODEL"}


class Interpreters:
    def __init__(self, settings: LLMSettings, device: str):
        self.settings = settings
        self.ledger = Ledger(Budget(settings.max_cost))
        self.local = LocalInterpreter(device)
        self.main = self.named(settings.llm or "local")
        if not settings.llm:
            offers = [f"--llm {name}" for key, name in KEYS.items() if os.environ.get(key)]
            if offers:
                notice(f"An API key is set, but it is used only if you add {offers[0]}.")

    def named(self, name: str) -> Interpreter:
        return self.local if name == "local" else LLMInterpreter(self.client(name))

    def client(self, name: str) -> Client:
        return Client(name, self.settings, self.ledger)

    def need_llm(self, flag: str) -> LLMInterpreter:
        if not isinstance(self.main, LLMInterpreter):
            raise InputError(f"{flag} needs an LLM. Add --llm PROVIDER/MODEL.")
        return self.main

    @property
    def main_client(self) -> Client | None:
        return self.main.client if isinstance(self.main, LLMInterpreter) else None

    def failure(self, cards: Sequence[Card]) -> str | None:
        """A run's error, if the LLM described none of its latents."""
        alive = [card for card in cards if not card.dead]
        if not alive or any(card.description for card in alive):
            return None
        return (
            f"{self.main.name} described none of the latents: {alive[0].failure}. "
            "Try another model with --llm."
        )
