"""How close words and marks are to a task's description, by a small sentence encoder."""

import unicodedata
from collections.abc import Sequence

import numpy as np

from interp_probe.data import benchmark
from interp_probe.model.extractor import Extractor

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
EMBEDDER_HOOK = "blocks.5.hook_resid_post"
EMBEDDER_TOKENS = 256
# "The" and "is" resemble any description. A phrase has to be this much nearer to the one at hand
# than to those of the benchmark's tasks.
LEAST_LIFT = 0.1


def embedder(
    device: str,
    max_tokens: int | None = EMBEDDER_TOKENS,
    dtype: str = "auto",
    role: str | None = None,
) -> Extractor:
    cap = max_tokens and min(max_tokens, EMBEDDER_TOKENS)
    return Extractor(EMBEDDER, EMBEDDER_HOOK, None, device, dtype, cap, role=role)


def embed(encoder: Extractor, texts: Sequence[str]) -> np.ndarray:
    vectors = encoder.dense(texts, "mean")
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9))


def likeness(encoder: Extractor, task: str, phrases: Sequence[str]) -> list[float]:
    """Each phrase's cosine with the description, or 0 if any description would be as close."""
    others = [entry["description"] for entry in benchmark.catalog().values()]
    vectors = embed(encoder, [*map(in_words, phrases), task, *others])
    cosines = vectors[: len(phrases)] @ vectors[len(phrases) :].T
    lift = cosines[:, 0] - cosines[:, 1:].mean(axis=1)
    return list((cosines[:, 0] * (lift >= LEAST_LIFT)).tolist())


def in_words(phrase: str) -> str:
    """Marks go by their Unicode names, as in "dollar sign"."""
    if any(map(str.isalnum, phrase)):
        return phrase
    names = (unicodedata.name(mark, "line break") for mark in phrase)
    return " ".join(dict.fromkeys(names)).lower()
