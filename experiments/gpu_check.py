"""Compares a GPU with the CPU, and times it beside plain transformers. Nothing is downloaded.

    python experiments/gpu_check.py [--device cuda]

The models have random weights: GPT-2 in float32, and a Llama in bfloat16. The exit status is 1 if
the device disagrees with the CPU. With no GPU it runs on the CPU, with fewer texts.
"""

import argparse
import os
import random
import shutil
import tempfile
import time
from functools import partial
from itertools import batched
from pathlib import Path

import numpy as np
import torch
import transformers
from sae_lens import TopKTrainingSAE, TopKTrainingSAEConfig
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

import interp_probe
from interp_probe.config import EVERY_GPU
from interp_probe.model import hub, precision, training
from interp_probe.model.devices import choose_device
from interp_probe.model.extractor import Extractor
from interp_probe.model.sae_source import SaeSource
from interp_probe.model.sample import SAMPLE_TEXTS
from interp_probe.support.progress import hidden

BLOCK = 7
HOOK = f"blocks.{BLOCK}.hook_resid_post"
SIZE = {"hidden_size": 768, "num_hidden_layers": 12, "num_attention_heads": 12}
CONFIGS = {
    "gpt2": transformers.GPT2Config(dtype="float32"),
    "llama": transformers.LlamaConfig(
        **SIZE, intermediate_size=2048, num_key_value_heads=4, dtype="bfloat16"
    ),
}
WORDS = " ".join(SAMPLE_TEXTS).split()
COMPARED, PLAIN_BATCH = 32, 64
WIDTH, K = 3072, 16  # of the SAE that is trained
failures = []


def texts(count, seed):
    rng = random.Random(seed)
    return [" ".join(rng.choices(WORDS, k=int(rng.expovariate(1 / 50)) + 4)) for _ in range(count)]


def save(config, folder):
    words = Tokenizer(models.WordLevel(unk_token="<unk>"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    words.train_from_iterator(WORDS, trainers.WordLevelTrainer(special_tokens=["<s>", "<unk>"]))
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=words, bos_token="<s>", pad_token="<s>"
    ).save_pretrained(folder)
    torch.manual_seed(0)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    return str(folder)


def check(name, error, most):
    print(f"{name}: {error:.2g} (at most {most:g})", flush=True)
    if not error <= most:
        failures.append(name)


def timed(job):
    start = time.perf_counter()
    result = job()
    return result, time.perf_counter() - start


def plain(folder, device, dtype):
    """A block's output, batch by batch, as a careful user of transformers would get it."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModel.from_pretrained(folder, dtype=dtype).to(device)

    def run(rows):
        for some in batched(sorted(rows, key=len), PLAIN_BATCH):  # noqa: B911
            batch = tokenizer([f"<s> {text}" for text in some], padding=True, return_tensors="pt")
            with torch.no_grad():
                states = model(**batch.to(device), output_hidden_states=True).hidden_states
            yield states[BLOCK + 1][:, 1:].float(), batch.attention_mask[:, 1:].bool()

    return run


def means(batches):
    return torch.cat([((x * m[..., None]).sum(1) / m.sum(1, True)).cpu() for x, m in batches])


def activations(name, folder, device, count):
    few, many = sorted(texts(COMPARED, 0), key=len), texts(count, 1)
    exact = means(plain(folder, "cpu", torch.float32)(few))

    def agrees(label, **place):
        ours = Extractor(folder, HOOK, **place)
        error = precision.error(torch.from_numpy(ours.dense(few, "mean")), exact)
        check(f"{name}, {label}, error", error, 1e-3 if place["dtype"] == "float32" else 0.05)
        return ours

    for dtype in ("float32", "bfloat16") if device != "cpu" else ("float32",):
        ours = agrees(dtype, device=device, dtype=dtype)
        theirs = plain(folder, device, getattr(torch, dtype))
        means(theirs(few))
        own = timed(partial(ours.dense, many, "mean"))[1]
        other = timed(partial(means, theirs(many)))[1]
        print(f"  {count:,} texts: {own:.2f} s, plain transformers {other:.2f} s")
    if device != "cpu":  # with one GPU, the CPU stands in for a second
        shutil.rmtree(os.environ["INTERP_PROBE_CACHE"])
        spread = EVERY_GPU if torch.cuda.device_count() > 1 else f"{device},cpu"
        agrees(f"spread over {spread}", device=spread, dtype="float32")


def encoding(device, count):
    rows = np.random.default_rng(0).normal(size=(count, 768)).astype(np.float32) * 3
    here, there = SaeSource("starter", "cpu").sae, SaeSource("starter", device).sae
    exact = here.encode(rows[:2048])
    check("Starter SAE, error", abs(there.encode(rows[:2048]) - exact).sum() / exact.sum(), 1e-3)

    def bare():
        for chunk in torch.from_numpy(rows).split(4096):
            there.module.encode(chunk.to(device)).to_sparse().cpu()

    bare()
    own, other = timed(lambda: there.encode(rows))[1], timed(bare)[1]
    print(f"  {count} tokens: {own:.2f} s, plain SAELens {other:.2f} s")


def plain_training(folder, device, corpus):
    """SAELens's TopK SAE, fed by plain transformers and stepped by plain Adam."""
    sae = TopKTrainingSAE(TopKTrainingSAEConfig(d_in=768, d_sae=WIDTH, k=K, device=device))
    adam = torch.optim.Adam(sae.parameters())
    tokens = torch.cat([x[m] for x, m in plain(folder, device, torch.float32)(corpus)])
    size = np.clip(len(tokens) // training.LEAST_STEPS, 32, training.BATCH_TOKENS)
    for rows in torch.randperm(len(tokens)).split(int(size)):
        adam.zero_grad()
        (sae(tokens[rows]) - tokens[rows]).square().mean().backward()
        adam.step()
    return sae.W_dec.cpu()


def commands(folder, device, count, scratch):
    """Trains an SAE and a probe on the device, and opens the probe on the CPU."""
    where, corpus = {"model": folder, "hook": HOOK, "device": device}, texts(count, 2)
    sae, own = timed(
        lambda: interp_probe.train_sae(corpus=corpus, width=WIDTH, k=K, out=scratch / "s", **where)
    )
    other = timed(partial(plain_training, folder, device, corpus))[1]
    check("Trained SAE, variance left", 1 - sae.held_out.variance_explained, 0.9)
    print(f"  {sae.trained_on.tokens:,} tokens: {own:.1f} s, a plain loop {other:.1f} s")
    rows = [(text + " ferry" * (i % 2), i % 2) for i, text in enumerate(texts(160, 3))]
    about = {"sae": sae["run_dir"], "methods": "sae", "pool": "max"}
    run = interp_probe.probe(data=rows, out=scratch / "probe", **about, **where)
    check("Probe for a planted word, 1 - AUC", 1 - run["methods"][0]["test_auc"], 0.25)
    there, here = (
        interp_probe.load(run["run_dir"], device=own).predict_proba(texts(COMPARED, 4))
        for own in (device, "cpu")
    )
    check("That probe on the CPU, mean difference", np.abs(there - here).mean(), 0.02)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    device = str(choose_device(parser.parse_args().device))
    count = 100 if device == "cpu" else 10_000
    print(torch.cuda.get_device_name(device) if "cuda" in device else device, torch.__version__)
    with tempfile.TemporaryDirectory() as scratch, hidden(), hub.quiet_transformers():
        os.environ["INTERP_PROBE_CACHE"] = str(Path(scratch, "cache"))
        folders = {name: save(config, Path(scratch, name)) for name, config in CONFIGS.items()}
        for name, folder in folders.items():
            activations(name, folder, device, count)
        encoding(device, 20 * count)
        commands(folders["gpt2"], device, count, Path(scratch))
    raise SystemExit(f"Failed: {'; '.join(failures)}" if failures else 0)
