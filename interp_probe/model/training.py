"""Trains a TopK SAE with SAELens's trainer, a buffer of activations at a time, resumably."""

import itertools
import math
import random
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from sae_lens import TopKTrainingSAE, TopKTrainingSAEConfig
from sae_lens.config import SAETrainerConfig
from sae_lens.saes.sae import SAEMetadata
from sae_lens.training.sae_trainer import SAETrainer
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from interp_probe.errors import InputError
from interp_probe.model.kernels import is_fast_at_bfloat16
from interp_probe.model.model import LanguageModel
from interp_probe.support.progress import track
from interp_probe.support.storage import atomic

BUFFER_VALUES = 200_000_000  # 0.8 GB of activations are shuffled together
BATCH_TOKENS = 1024
LEAST_STEPS = 500  # small corpora get smaller batches, to make this many
LEARNING_RATE = 1e-3


@dataclass(frozen=True)
class Recipe:
    hook: str
    width: int | None  # None: ten times the model's
    k: int
    epochs: int
    seed: int


def first_tokens(model: LanguageModel, texts: Sequence[str], tokens: int) -> dict[str, int]:
    """The first texts that together hold `tokens` tokens, with the length of each."""
    lengths: dict[str, int] = {}
    total = 0
    for start in range(0, len(texts), 512):
        some = list(texts[start : start + 512])
        for text, encoded in zip(some, model.tokenizer.encode(some), strict=True):
            lengths[text] = len(encoded.kept)
            total += len(encoded.kept)
            if total >= tokens:
                return lengths
    return lengths


def train(
    model: LanguageModel,
    lengths: dict[str, int],
    recipe: Recipe,
    metadata: dict[str, Any],
    checkpoint: Path,
) -> TopKTrainingSAE:
    """Train on the texts in `lengths`. A rerun goes on from the last buffer in `checkpoint`."""
    rng = random.Random(recipe.seed)
    sample = model.activations(rng.sample(list(lengths), min(len(lengths), 256)), recipe.hook)
    mean, d_in = sample.mean(dim=0), sample.shape[1]
    # One learning rate suits every model once activations have unit variance.
    scale = math.sqrt(d_in) / float((sample - mean).norm(dim=1).mean())

    tokens = sum(lengths.values())
    batch = min(max(tokens * recipe.epochs // LEAST_STEPS, 32), BATCH_TOKENS)
    count = math.ceil(tokens * d_in / BUFFER_VALUES)
    buffers: list[list[str]] = []
    for _ in range(recipe.epochs):
        order = rng.sample(list(lengths), len(lengths))
        buffers += [order[i::count] for i in range(count)]
    steps = [sum(lengths[text] for text in texts) // batch for texts in buffers]
    if not sum(steps):
        raise InputError(f"The corpus holds only {tokens} tokens. An SAE needs many thousands.")

    trainer = _trainer(recipe, d_in, sum(steps), batch, model.device, metadata)
    trainer.sae.b_dec.data = mean * scale
    done = _resume(trainer, checkpoint)
    activations = None
    with track("Training the SAE", sum(steps)) as advance:
        advance(trainer.n_training_steps)
        for number in range(done, len(buffers)):
            if activations is None or count > 1:  # a lone buffer serves every epoch
                activations = None  # frees the last buffer before the next is built
                activations = model.activations(sorted(buffers[number]), recipe.hook)
            shuffler = torch.Generator().manual_seed(recipe.seed + number)
            rows = torch.randperm(len(activations), generator=shuffler)
            for step in rows.split(batch)[: steps[number]]:
                trainer.step(activations[step] * scale)
                trainer.n_training_steps += 1
                advance(1)
            _save(trainer, number + 1, checkpoint)
    trainer.sae.fold_activation_norm_scaling_factor(scale)
    sae: TopKTrainingSAE = trainer.sae
    return sae


def _trainer(
    recipe: Recipe,
    d_in: int,
    steps: int,
    batch: int,
    device: torch.device,
    metadata: dict[str, Any],
) -> Any:
    width = recipe.width or 10 * d_in
    if recipe.k > width:
        raise InputError(f"--k is {recipe.k}, but the SAE has only {width} latents. Lower --k.")
    config = TopKTrainingSAEConfig(
        d_in=d_in,
        d_sae=width,
        k=recipe.k,
        aux_loss_coefficient=1 / 32,
        device=str(device),
        metadata=SAEMetadata(**metadata),
    )
    with torch.random.fork_rng():
        torch.manual_seed(recipe.seed)
        sae = TopKTrainingSAE(config)
    settings = SAETrainerConfig(
        total_training_samples=steps * batch,
        train_batch_size_samples=batch,
        lr=LEARNING_RATE,
        lr_end=LEARNING_RATE / 100,
        lr_warm_up_steps=steps // 50,
        lr_decay_steps=steps // 3,
        dead_feature_window=max(steps // 25, 10),
        device=str(device),
        autocast=is_fast_at_bfloat16(device),
    )
    trainer = SAETrainer(settings, sae, iter(()))  # we feed `step` ourselves
    trainer.optimizer.param_groups[0]["fused"] = True
    return trainer


def _save(trainer: Any, buffers_done: int, checkpoint: Path) -> None:
    # SAELens's own checkpoints are pickles.
    state = {f"sae/{name}": value for name, value in trainer.sae.state_dict().items()}
    for number, moments in trainer.optimizer.state_dict()["state"].items():
        state |= {f"adam/{number}/{name}": value for name, value in moments.items()}
    state["since_fired"] = trainer.n_forward_passes_since_fired
    state["progress"] = torch.tensor([buffers_done, trainer.n_training_steps])
    with atomic(checkpoint) as scratch:
        save_file({name: value.contiguous() for name, value in state.items()}, scratch)


def _resume(trainer: Any, checkpoint: Path) -> int:
    """Restore what `_save` kept, and return the number of buffers already used."""
    with suppress(FileNotFoundError, SafetensorError):
        state = load_file(checkpoint)
        trainer.sae.load_state_dict(
            {name: state[f"sae/{name}"] for name in trainer.sae.state_dict()}
        )
        adam = trainer.optimizer.state_dict()
        names = ("step", "exp_avg", "exp_avg_sq")
        for number, name in itertools.product(adam["param_groups"][0]["params"], names):
            adam["state"].setdefault(number, {})[name] = state[f"adam/{number}/{name}"]
        trainer.optimizer.load_state_dict(adam)
        trainer.n_forward_passes_since_fired.copy_(state["since_fired"])
        buffers_done, trainer.n_training_steps = state["progress"].tolist()
        with warnings.catch_warnings(action="ignore"):  # replaying the schedule without steps
            for _ in range(trainer.n_training_steps):
                trainer.lr_scheduler.step()
        return int(buffers_done)
    return 0
