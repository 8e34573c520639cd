"""Unlabelled benchmark text: a background for reading latents, and training text for SAEs."""

import random

from interp_probe.data import benchmark
from interp_probe.data.splits import split, strict_draw
from interp_probe.support.storage import remember

DEFAULT_SEED = 42
BACKGROUND_TEXTS = 2000
BACKGROUND_CHARACTERS = 200


def background(leave_out: str | None, seed: int, beside: int = 0) -> list[str]:
    """The openings of a few training texts from every task but `leave_out`.

    There are fewer where they stand `beside` so many of a task's own, which tell more of it.
    """

    def sample() -> dict[str, list[str]]:
        each = BACKGROUND_TEXTS // len(benchmark.catalog()) + 1
        chosen = {}
        for name in benchmark.catalog():
            texts = strict_draw(benchmark.load(name), DEFAULT_SEED, grouped=False).train.examples
            chosen[name] = [_opening(text) for text in random.Random(seed).sample(texts, each)]
        return chosen

    by_task = remember("background", (seed, BACKGROUND_TEXTS, BACKGROUND_CHARACTERS), sample)
    wanted = max(BACKGROUND_TEXTS - 2 * beside, BACKGROUND_TEXTS // 6)
    each = wanted // len(by_task) + 1
    texts = (text for name, own in by_task.items() if name != leave_out for text in own[:each])
    return list(dict.fromkeys(texts))


def training_texts(seed: int) -> list[str]:
    """Texts in no default test or shifted split, ordered so that any first part is varied.

    Datasets take turns by the amount of text given so far, or long documents would crowd the rest.
    """
    tasks = [benchmark.load(name) for name in benchmark.catalog()]
    barred: set[str] = set()
    for task in tasks:
        barred.update(task.shifted.examples if task.shifted else [])
        barred.update(
            split(task, "paper").test.examples, strict_draw(task, DEFAULT_SEED).test.examples
        )
    turns = []
    for source in [task.data.examples for task in tasks] + benchmark.other_texts():
        texts = sorted(set(source) - barred)
        random.Random(seed).shuffle(texts)
        given = 0
        for text in texts:
            given += len(text)
            turns.append((given, text))
    return list(dict.fromkeys(text for _, text in sorted(turns)))


def _opening(text: str) -> str:
    if len(text) <= BACKGROUND_CHARACTERS:
        return text
    return text[:BACKGROUND_CHARACTERS].rsplit(" ", 1)[0]
