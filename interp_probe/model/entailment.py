"""Whether one sentence follows from another, by a small natural language inference (NLI) model."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from interp_probe.data.example import Example
from interp_probe.model.classifier import Classifier

MODEL = "cross-encoder/nli-deberta-v3-xsmall"
MOST_TOKENS = 128


class Inference(NamedTuple):
    """Probabilities, for each pair. What is left of 1 is for neither."""

    follows: np.ndarray
    contradicts: np.ndarray

    @property
    def log_odds(self) -> np.ndarray:
        return np.asarray(np.log(self.follows) - np.log(self.contradicts))


def infer(pairs: Sequence[tuple[str, str]]) -> Inference:
    """Each pair is a premise and a hypothesis."""
    model = Classifier(MODEL, "cpu", "auto", MOST_TOKENS)
    logits = model.logits(
        [Example(zip(("premise", "hypothesis"), pair, strict=True)) for pair in pairs]
    )
    columns = [model.labels.index(name) for name in ("entailment", "contradiction")]
    return Inference(*softmax(logits, axis=1)[:, columns].T)
