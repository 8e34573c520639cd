"""Whether a latent says the same of a text when it is put in other words."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from interp_probe.data.example import as_lines
from interp_probe.latents import translate
from interp_probe.llm.client import Client
from interp_probe.model.extractor import Extractor
from interp_probe.results.pruning import Rewrites

PAIRS = 64
MOST_CHARACTERS = 240  # a small translation model loses its way in longer texts
LEAST_FIRING = 4


@dataclass(frozen=True)
class Pairs:
    originals: list[str]
    rewritten: list[str]
    language: str
    source: str

    @property
    def info(self) -> Rewrites:
        return Rewrites(pairs=len(self.originals), language=self.language, source=self.source)


def make_pairs(
    texts: Sequence[str], language: str | None, own: list[dict[str, str]], client: Client | None
) -> Pairs | None:
    """The user's own pairs if there are any; else `texts` in `language`, if one is named."""
    if rows := [row for row in own if row.get("text")]:
        originals, rewritten = [row["text"] for row in rows], [row["translation"] for row in rows]
        return Pairs(
            originals, rewritten, rows[0].get("language") or "another wording", "your file"
        )
    if not language:
        return None
    language = translate.language_named(language, client, "--language")
    endings = [_ending(as_lines(text)) for text in texts if text.strip()][:PAIRS]
    done = translate.translate(client, endings, [language])[language]
    kept = [(old, new) for old, new in zip(endings, done, strict=True) if new]
    source = client.name if client else translate.LOCAL_MODEL
    return (
        Pairs([old for old, _ in kept], [new for _, new in kept], language, source)
        if kept
        else None
    )


def stability(extractor: Extractor, pairs: Pairs, latents: Sequence[int]) -> list[float | None]:
    """Each latent's concordance across the pairs: 1 if it fires alike, 0 if not at all alike.

    Peaks are compared, since translation moves words about. None if it hardly fires on either side.
    """
    both = extractor.latents(pairs.originals + pairs.rewritten, "max")[:, list(latents)].toarray()
    old, new = np.split(both.astype(np.float64), 2)
    covariance = ((old - old.mean(axis=0)) * (new - new.mean(axis=0))).mean(axis=0)
    spread = old.var(axis=0) + new.var(axis=0) + (old.mean(axis=0) - new.mean(axis=0)) ** 2
    enough = (np.count_nonzero(both, axis=0) >= LEAST_FIRING) & (spread > 0)
    return [
        float(2 * c / s) if ok else None
        for c, s, ok in zip(covariance, spread, enough, strict=True)
    ]


def _ending(text: str) -> str:
    return text if len(text) <= MOST_CHARACTERS else text[-MOST_CHARACTERS:].split(" ", 1)[-1]
