"""Checkpoints that are damaged or have changed, and the probes that were fitted on them."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import small_models
import torch
from small_models import ROWS, edit, output, save, without

import interp_probe
from interp_probe import InputError
from interp_probe.model.extractor import Extractor
from interp_probe.model.hub import locate
from interp_probe.model.sample import SAMPLE_TEXTS
from interp_probe.model.vocabulary import promoted_tokens
from interp_probe.probes.saving import load_probe, save_probe

HOOK = "blocks.1.hook_resid_post"
TEXTS = [text for text, _ in ROWS[:8]]


def dense(hook=HOOK):
    return Extractor("model", hook, dtype="float32").dense(TEXTS)


def fit(**options):
    options = {"hook": HOOK, "dtype": "float32", "positive": "animal"} | options
    interp_probe.probe(data=ROWS, model="model", methods="logistic", out="run", **options)


def scores(**options):
    return interp_probe.predict("run", data=TEXTS, **options)["scores"]


def nudged(name, by):
    return lambda tensors: tensors | {name: tensors[name] + by * torch.randn_like(tensors[name])}


@pytest.mark.parametrize(
    ("family", "change"),
    [
        ("llama", lambda tensors: {f"_orig_mod.{k}": v for k, v in tensors.items()}),
        ("llama", without("layers.0.input_layernorm")),
        ("llama", lambda tensors: tensors | {"model.layers.1.mlp.up_proj.weight": torch.ones(2)}),
        ("mamba", without("layers.1.mixer.dt_proj.weight")),
        ("gpt2", without("wpe")),
    ],
)
def test_a_weight_that_is_used_must_be_there(family, change):
    save(family)
    edit(change)
    with pytest.raises(InputError, match="would be random.*save_pretrained"):
        dense()


def test_an_expert_that_few_texts_reach_must_be_there():
    save("switch_transformers", head=False, num_sparse_encoder_layers=3, num_experts=40)
    shutil.copytree("model", "whole")
    for expert in range(0, 40, 10):
        shutil.copytree("whole", "model", dirs_exist_ok=True)
        edit(without(f"encoder.block.1.layer.1.mlp.experts.expert_{expert}.wi"))
        with pytest.raises(InputError, match=f"expert_{expert}.wi"):
            dense()


@pytest.mark.parametrize(
    ("family", "head", "hook", "part"),
    [
        ("bert", False, "blocks.2.hook_resid_post", "pooler"),
        ("t5", False, HOOK, "decoder"),
        ("llama", True, HOOK, "lm_head"),
        ("llama", True, HOOK, "layers.2."),
        ("llama", True, "blocks.1.hook_attn_out", "layers.1.mlp"),
    ],
)
def test_a_weight_that_is_not_used_may_be_absent(family, head, hook, part):
    save(family, head=head)
    expected = dense(hook)
    edit(without(part))
    assert np.array_equal(dense(hook), expected)


def test_a_random_head_promotes_nothing():
    directions = save("llama").lm_head.weight[[9]].numpy()
    token = small_models.tokenizer().decode([9])
    assert promoted_tokens(locate("model"), directions, 1) == [[token]]
    edit(without("lm_head"))
    assert promoted_tokens(locate("model"), directions, 1) == [[]]


@pytest.mark.parametrize("family", ["gpt2", "llama", "bert"])
def test_a_folder_needs_its_tokenizer(family):
    save(family, head=False)
    for path in Path("model").glob("tokenizer*"):
        path.unlink()
    with pytest.raises(InputError, match="no tokenizer"):
        dense()


def test_a_tokenizer_of_another_model_is_refused():
    save("llama", vocab_size=20)
    with pytest.raises(InputError, match="embeddings for 20"):
        dense()


@pytest.mark.parametrize("name", ["embed_tokens", "layers.1.mlp.down_proj"])
def test_predict_notices_the_least_change_of_a_weight(name):
    save("llama")
    fit()
    before, stat = Extractor("model", HOOK).info, Path("model/model.safetensors").stat()
    edit(nudged(f"model.{name}.weight", 1e-7))
    os.utime("model/model.safetensors", ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert Extractor("model", HOOK).info.weights != before.weights
    with pytest.raises(InputError, match="its weights differ"):
        scores()


def test_predict_takes_the_same_weights_in_any_form():
    plain = save("llama").bfloat16()
    plain.save_pretrained("model")
    fit()
    expected, record = scores(), Extractor("model", HOOK).info
    plain.model.float().save_pretrained("copy", max_shard_size="20KB")
    small_models.tokenizer().save_pretrained("copy")
    assert scores(model="copy") == expected
    assert scores(model="copy", dtype="bfloat16") == pytest.approx(expected, abs=0.1)
    edit(nudged("model.layers.2.mlp.up_proj.weight", 1))
    assert scores() == expected and Extractor("model", HOOK).info != record

    config = json.loads(Path("copy/config.json").read_text())
    Path("copy/config.json").write_text(json.dumps(config | {"hidden_act": "relu"}))
    with pytest.raises(InputError, match="config differs"):
        scores(model="copy")


def as_release_020_saved_it(witness):
    path = Path("run/probe.safetensors")
    probe, about = load_probe(path)
    del about["sae_as_loaded"], about["features"]["weights"], about["features"]["files"]
    about["witness"]["values"] = witness.tolist()
    save_probe(probe, about["kind"], path, about)
    return probe


@pytest.mark.parametrize(
    ("family", "hook", "module"),
    [("llama", HOOK, "model.layers.1"), ("bloom", "blocks.1.hook_mlp_out", "transformer.h.1")],
)
def test_an_older_probe_reads_what_it_was_fitted_on(family, hook, module):
    plain, tokenizer = save(family, bos=False), small_models.tokenizer()
    fit(hook=hook, pool="mean")
    witness, *rows = (
        output(plain, module, tokenizer(text)["input_ids"]) for text in [SAMPLE_TEXTS[0], *TEXTS]
    )
    probe = as_release_020_saved_it(witness[-1])
    expected = probe.predict_proba(np.array([tokens.mean(0) for tokens in rows]))[:, 1]
    assert scores() == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(("dtype", "step"), [("float32", 1e-4), ("bfloat16", 1e-2)])
def test_an_older_probe_is_checked_to_the_precision_of_its_run(dtype, step):
    save("llama")
    fit(dtype=dtype)
    as_release_020_saved_it(Extractor("model", HOOK, dtype=dtype).dense(SAMPLE_TEXTS)[0])
    assert scores(dtype="float32") == pytest.approx(scores(), abs=0.1)
    edit(nudged("model.layers.0.self_attn.v_proj.weight", step))
    with pytest.raises(InputError, match="activations differ"):
        scores()
