"""The tokens that a direction in the residual stream makes a model more likely to say."""

import numpy as np
import torch

from interp_probe.model.hub import Checkpoint
from interp_probe.model.network import Network, load_tokenizer

FINAL_NORMS = ("ln_f", "final_layer_norm", "norm")
VOCABULARY_CHUNK = 16384


@torch.no_grad()
def promoted_tokens(checkpoint: Checkpoint, directions: np.ndarray, count: int) -> list[list[str]]:
    """Empty for a model that has no trained head for the next token, or another width."""
    network = Network(checkpoint)
    head = network.module.get_output_embeddings() if network.is_decoder else None
    if head is None or head.weight.shape[1] != directions.shape[1]:
        return [[] for _ in directions]
    decoder = network.module.get_decoder()
    norm = next((getattr(decoder, name) for name in FINAL_NORMS if hasattr(decoder, name)), None)
    if network.random({id(weight) for weight in (head.weight, *(norm or head).parameters())}):
        return [[] for _ in directions]
    vectors = torch.from_numpy(directions)
    if norm:
        vectors = norm.float()(vectors) - norm(torch.zeros_like(vectors))  # without its bias
    logits = torch.cat(
        [vectors @ rows.float().T for rows in head.weight.split(VOCABULARY_CHUNK)], 1
    )
    tokenizer = load_tokenizer(checkpoint)
    top = logits[:, : len(tokenizer)].topk(min(count, len(tokenizer))).indices.tolist()
    return [[tokenizer.decode([token]) for token in tokens] for tokens in top]
