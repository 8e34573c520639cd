"""An LLM's labels for texts. It sees no label and no score."""

from collections.abc import Sequence
from functools import partial

from interp_probe.llm import prompts, tokens
from interp_probe.llm.client import Client
from interp_probe.llm.messages import Answer, Request

TEXTS_A_CALL = 20


class Votes(Answer):
    labels: list[str]


def vote(
    client: Client,
    texts: Sequence[str],
    classes: Sequence[str],
    task: str | None,
    positive: str | None,
) -> list[str | None]:
    """None where a call failed. `task` is true of the `positive` class, or else is of them all."""

    def ballot(some: list[str]) -> Request[Votes]:
        return prompts.build(
            "vote",
            Votes,
            {"classes": classes, "texts": some, "task": task, "positive": positive},
            answer_tokens=50 + len(some) * (4 + max(map(tokens.count, classes))),
            check=partial(_check, len(some), classes),
        )

    return client.ask_in_batches(texts, TEXTS_A_CALL, ballot, lambda said: said.labels, "Voting")


def _check(count: int, classes: Sequence[str], answer: Votes) -> str | None:
    fine = len(answer.labels) == count and set(answer.labels) <= set(classes)
    return None if fine else "did not give one of the labels for each text"
