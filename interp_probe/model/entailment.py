"""Whether one sentence follows from another, by a small natural language inference (NLI) model."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from interp_probe.model import hub
from interp_probe.support.progress import track
from interp_probe.support.storage import remember

MODEL = "cross-encoder/nli-deberta-v3-xsmall"
MOST_TOKENS = 128
BATCH_PAIRS = 16


class Inference(NamedTuple):
    """Probabilities, for each pair. What is left of 1 is for neither."""

    follows: np.ndarray
    contradicts: np.ndarray

    @property
    def log_odds(self) -> np.ndarray:
        return np.asarray(np.log(self.follows) - np.log(self.contradicts))


def infer(pairs: Sequence[tuple[str, str]]) -> Inference:
    """Each pair is a premise and a hypothesis."""
    checkpoint = hub.locate(MODEL)

    def compute() -> list[list[float]]:
        tokenizer, model = _load(checkpoint)
        columns = [model.config.label2id[name] for name in ("entailment", "contradiction")]
        order = sorted(range(len(pairs)), key=lambda i: len(pairs[i][0]))
        table = np.empty((len(pairs), 2))
        for start in range(0, len(order), BATCH_PAIRS):
            rows = order[start : start + BATCH_PAIRS]
            options = {"padding": True, "truncation": True, "max_length": MOST_TOKENS}
            batch = tokenizer([pairs[i] for i in rows], return_tensors="pt", **options)
            table[rows] = model(**batch).logits.double().softmax(dim=1)[:, columns].numpy()
        return list(table.T.tolist())

    return Inference(*np.array(remember("entailment", (checkpoint.stamp, pairs), compute)))


@lru_cache(maxsize=1)
def _load(checkpoint: hub.Checkpoint) -> tuple[Any, Any]:
    with track(f"Loading {MODEL}"):
        import torch
        import transformers

        from interp_probe.model.kernels import is_fast_at_bfloat16

        model = checkpoint.load(transformers.AutoModelForSequenceClassification)
        model.to(torch.bfloat16 if is_fast_at_bfloat16(model.device) else torch.float32)
        return checkpoint.load(transformers.AutoTokenizer), model.requires_grad_(False)
