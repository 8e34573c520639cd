"""`train-sae`: a TopK SAE for any model and hook, saved in SAELens's format."""

import random
from dataclasses import asdict
from pathlib import Path

import numpy as np
from safetensors.torch import load_file, save_file

from interp_probe.config import TrainSettings
from interp_probe.data import corpus
from interp_probe.data.files import load_texts
from interp_probe.errors import InputError
from interp_probe.model import hub, sae, training
from interp_probe.model.model import LanguageModel
from interp_probe.model.runner import Runner
from interp_probe.model.sae_source import STARTER_MODEL
from interp_probe.results.base import CutTexts
from interp_probe.results.other import Amount, SaeQuality, TrainResult
from interp_probe.support.progress import track
from interp_probe.support.storage import atomic, cache_dir, digest

HOLD_OUT_EVERY = 25
HELD_OUT_TOKENS = (20_000, 200_000)  # least and most; between them, a tenth of --tokens
WEIGHTS = "sae_weights.safetensors"


def run(settings: TrainSettings, folder: Path) -> TrainResult:
    if (folder / "run.json").exists():  # without a record, the weights are those of a killed run
        raise InputError(f"{folder} already holds an SAE. Choose a new --out.")
    if settings.corpus is None:
        texts = corpus.training_texts(settings.seed)
    else:
        given = load_texts(settings.corpus, settings.text_column, settings.encoding)
        texts = list(dict.fromkeys(given))
        random.Random(settings.seed).shuffle(texts)
    if len(texts) < 2:
        raise InputError(
            "The corpus needs many different texts: some are held out to test the SAE."
        )
    checkpoint = hub.locate(settings.model or STARTER_MODEL, settings.revision, settings.adapter)
    hook = settings.hook or checkpoint.default_hook
    runner = Runner(checkpoint, [hook], settings.devices, settings.dtype, settings.token_cap)
    model = runner.model

    held_tokens = int(np.clip(settings.tokens // 10, *HELD_OUT_TOKENS))
    held = training.first_tokens(model, texts[::HOLD_OUT_EVERY], held_tokens)
    rest = [text for i, text in enumerate(texts) if i % HOLD_OUT_EVERY]
    lengths = training.first_tokens(model, rest, settings.tokens)
    recipe = training.Recipe(hook, settings.width, settings.k, settings.epochs, settings.seed)
    metadata = {
        "model_name": checkpoint.name,
        "hook_name": hook,
        "prepend_bos": bool(model.tokenizer.prefix),
        "context_size": model.tokenizer.max_tokens,
        "exclude_special_tokens": True,
    }
    key = digest(runner.store(hook, "tokens").key, runner.token_limit, asdict(recipe), lengths)
    progress = cache_dir() / "training" / f"{key}.safetensors"
    trained = training.train(model, lengths, recipe, metadata, progress)

    trained.save_inference_model(folder)
    if settings.half:
        weights = {name: value.half() for name, value in load_file(folder / WEIGHTS).items()}
        with atomic(folder / WEIGHTS) as scratch:
            save_file(weights, scratch)
    # What is measured is the saved file, read back as any user would read it.
    quality = _measure(sae.load(folder).to(settings.devices), model, held, hook)
    progress.unlink(missing_ok=True)
    return TrainResult(
        sae=str(folder),
        model=checkpoint.name,
        hook=hook,
        width=trained.cfg.d_sae,
        cut_texts=CutTexts(
            cut=runner.count_cut(list(lengths)), of=len(lengths), tokens=runner.token_limit
        ),
        trained_on=Amount(texts=len(lengths), tokens=sum(lengths.values())),
        held_out=quality,
    )


def _measure(
    trained: sae.Sae, model: LanguageModel, lengths: dict[str, int], hook: str
) -> SaeQuality:
    with track("Testing the SAE on held-out text"):
        activations = model.activations(list(lengths), hook).cpu().numpy()
        codes = trained.encode(activations)
        return SaeQuality(
            texts=len(lengths),
            tokens=sum(lengths.values()),
            variance_explained=trained.variance_explained(activations),
            l0=codes.nnz / max(codes.shape[0], 1),
            dead=1 - len(np.unique(codes.indices)) / codes.shape[1],
        )
