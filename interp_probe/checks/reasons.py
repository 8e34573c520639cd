"""Why a row looks as if it belongs to another class: its words, and its latents."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer

from interp_probe.checks.data import AuditData
from interp_probe.latents import rules
from interp_probe.support.words import TOKEN, tokens

SAMPLE_TEXTS = 1000  # from which latents' leanings are learned
WORDS, LATENTS = 3, 1
DESCRIBED_LATENTS = 24
LEAST_LEAN = 1.5  # in standard errors


@dataclass(frozen=True)
class Reason:
    words: list[str]
    latents: list[str]

    @property
    def text(self) -> str:
        parts = [f"words: {', '.join(self.words)}"] if self.words else []
        return "; ".join(parts + self.latents) or "its overall wording"

    def spans(self, text: str) -> list[tuple[int, int]]:
        return [token.span() for token in TOKEN.finditer(text) if token[0].lower() in self.words]


def explain(
    data: AuditData,
    texts: list[str],
    rows: Sequence[int],
    suggested: np.ndarray,
    reviewed: Sequence[int],
) -> dict[int, Reason]:
    """Words for each of `rows`. Latents need the model, so only the `reviewed` rows get them."""
    vectoriser = CountVectorizer(tokenizer=tokens, token_pattern=None, binary=True)
    counts = sparse.csr_array(vectoriser.fit_transform(texts))
    names = vectoriser.get_feature_names_out()
    words = _leaning(data, counts, data.y, counts[data.row_texts[rows]], rows, suggested)

    extractor, latents = data.extractor, {}
    described: dict[int, str] = {}
    if extractor.source:
        sample = texts[:SAMPLE_TEXTS]
        own = extractor.latents([texts[data.row_texts[row]] for row in reviewed], "max")
        latents = _leaning(
            data,
            extractor.latents(sample, "max"),
            data.y[: len(sample)],
            own,
            reviewed,
            suggested,
        )
        common = Counter(i for ids in latents.values() for i in ids[:2]).most_common(
            DESCRIBED_LATENTS
        )
        for evidence in (
            data.explainer.evidence([i for i, _ in common], sample, len(sample)) if common else []
        ):
            if patterns := rules.learn(evidence).patterns:
                described[int(evidence.latent)] = (
                    f"latent {evidence.latent} ({', '.join(map(str, patterns[:3]))})"
                )
    return {
        row: Reason(
            [str(names[i]) for i in words[row][:WORDS]],
            [described[i] for i in latents.get(row, []) if i in described][:LATENTS],
        )
        for row in rows
    }


def _leaning(
    data: AuditData, X: Any, y: np.ndarray, own: Any, rows: Sequence[int], suggested: np.ndarray
) -> dict[int, list[int]]:
    """For each row, its features that are commoner in the suggested class than in its own."""
    members = sparse.csr_array(np.eye(len(data.classes))[y].T)
    counts = (members @ (X != 0)).toarray() + 0.5
    sizes = np.bincount(y, minlength=len(data.classes)) + 1.0
    found = {}
    for i, row in enumerate(rows):
        ids = own.indices[own.indptr[i] : own.indptr[i + 1]]
        there, here = suggested[row], data.row_labels[row]
        ratio = np.log(counts[there, ids] / sizes[there]) - np.log(counts[here, ids] / sizes[here])
        lean = ratio / np.sqrt(1 / counts[there, ids] + 1 / counts[here, ids])
        order = np.argsort(-lean * ratio * (lean > 0), kind="stable")
        found[row] = ids[order[lean[order] > LEAST_LEAN]].tolist()
    return found
