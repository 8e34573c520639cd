"""Which tokens of a text speak for a probe's prediction."""

from itertools import compress, cycle
from typing import TYPE_CHECKING, Any, TypedDict

import numpy as np

from interp_probe.analyses.reading import by_text

if TYPE_CHECKING:
    from interp_probe.analyses.trained import TrainedProbe


class TokenScore(TypedDict):
    token: str
    start: int  # in characters
    end: int
    score: float


def token_scores(probe: TrainedProbe, text: str) -> list[TokenScore]:
    """Of the whole text, though a long one is scored in passages."""
    (read,) = probe.reading.runner.rendered([text])
    (parts,) = probe.reading.passages([text], probe.header.window)
    found, tokens, start = by_token(probe, parts, probe.score_texts([text])), [], 0
    for part, (own, offsets, scores) in zip(parts, found, strict=True):
        start = max(read.find(part, start), 0)
        shift = start - own.find(part) if parts != [text] else 0
        tokens += [
            TokenScore(token=own[a:b], start=a + shift, end=b + shift, score=score)
            for (a, b), score in zip(offsets.tolist(), scores.tolist(), strict=True)
        ]
        start += len(part)
    return tokens


def by_token(probe: TrainedProbe, texts: list[str], raw: np.ndarray) -> list[tuple[str, Any, Any]]:
    """Each text as the model reads it, with its tokens' offsets and scores.

    `raw` holds the scores that say which of many classes to speak of: one, or one for each.
    """
    runner, rows = probe.reading.runner, []
    filled = list(compress(texts, runner.lengths(texts)))
    found = dict(zip(filled, probe.reading.token_scores(probe.estimator, filled), strict=True))
    for text, read, own in zip(texts, runner.rendered(texts), cycle(raw), strict=False):
        offsets, scores = found.get(text, (np.zeros((0, 2), int), np.zeros(0)))
        if scores.ndim > 1:
            scores = scores[:, own.argmax()] - scores.mean(axis=1)
        rows.append((read, offsets, scores - np.median(scores) if len(scores) else scores))
    return rows


def deciding(probe: TrainedProbe, texts: list[str], raw: np.ndarray) -> list[str]:
    """Each text or, of a long one, the passage that speaks most for its prediction."""
    groups = probe.reading.passages(texts, probe.header.window)
    return [
        group[(own[:, whole.argmax()] if own.ndim > 1 else own).argmax()]
        for group, own, whole in zip(
            groups, by_text(probe.score_passages(groups), groups), raw, strict=True
        )
    ]
