"""Finds the latents that a word or a phrase sets off."""

import numpy as np

from interp_probe.model.extractor import Extractor
from interp_probe.model.sample import SAMPLE_TEXTS

FRAMES = ("They were talking about ", "I have been reading about ", "Then she mentioned ")
FILLERS = ("things", "something", "matters", "it")


def look_up(extractor: Extractor, query: str, count: int) -> list[tuple[int, float]]:
    """Latents by their mean peak on the query, less that on any word in its place."""

    def peaks(phrase: str) -> np.ndarray:
        codes = zip(FRAMES, extractor.codes([frame + phrase for frame in FRAMES]), strict=True)
        own = [table[offsets[:, 1] > len(frame)] for frame, (offsets, table) in codes]
        return np.asarray(np.mean([table.max(axis=0).toarray().ravel() for table in own], axis=0))

    usual = [
        extractor.latents(SAMPLE_TEXTS, "max").mean(axis=0),
        *map(peaks, set(FILLERS) - {query}),
    ]
    excess = peaks(query) - np.max(usual, axis=0)
    best = np.argsort(-excess, kind="stable")[:count]
    return [(latent, float(excess[latent])) for latent in best.tolist() if excess[latent] > 0]
