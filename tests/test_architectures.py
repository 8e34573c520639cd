"""Model families against plain transformers, one unpadded text at a time."""

import numpy as np
import pytest
import small_models
import torch
from small_models import ROWS, output, save

import interp_probe
from interp_probe import InputError
from interp_probe.model import precision
from interp_probe.model.extractor import Extractor
from interp_probe.model.sample import SAMPLE_TEXTS

WORDS = [word for word in " ".join(SAMPLE_TEXTS).split() if word.isalpha()]
TEXTS = [" ".join(WORDS[start:end]) for start, end in [(0, 3), (5, 8), (2, 21), (9, 42), (0, 90)]]
TOKENIZER = small_models.tokenizer()
ENCODER = {"head": False}


def read(hook, texts=TEXTS, **options):
    return Extractor("model", hook, dtype="float32", **options).sequences(texts)


@pytest.mark.parametrize(
    ("family", "options", "block", "limit"),
    [
        ("mamba", {}, "backbone.layers.1", 1024),
        ("mixtral", {}, "model.layers.1", 70),
        ("mpt", {}, "transformer.blocks.1", 70),
        ("gemma", {"use_bidirectional_attention": True}, "model.layers.1", 70),
        ("gemma3_text", {"use_bidirectional_attention": True}, "model.layers.1", 70),
        ("llama", {"is_causal": False}, "model.layers.1", 70),
        ("xlnet", {}, "transformer.layer.1", 1024),
        ("roberta", ENCODER, "encoder.layer.1", 68),
        ("longformer", ENCODER, "encoder.layer.1", 68),
        ("convbert", ENCODER, "encoder.layer.1", 70),
        ("t5", ENCODER, "encoder.block.1", 1024),
        ("pegasus", ENCODER, "encoder.layers.1", 70),
    ],
)
def test_a_block_equals_transformers_up_to_the_models_own_limit(family, options, block, limit):
    plain = save(family, **options)
    bos = [0] if options.get("head", True) else []
    for text, found in zip(TEXTS, read("blocks.1.hook_resid_post"), strict=True):
        ids = bos + TOKENIZER(text)["input_ids"][len(bos) - limit :]
        expected = output(plain, block, ids)[len(bos) :]
        assert np.linalg.norm(found - expected) < 1e-5 * np.linalg.norm(expected)
    extractor = Extractor("model", "blocks.1.hook_resid_post", dtype="float32")
    assert (extractor.runner.token_limit, extractor.runner.count_cut(TEXTS)) == (
        limit,
        int(limit < 90),
    )


@pytest.mark.parametrize(
    ("family", "options", "attention", "scale"),
    [
        ("bloom", {}, "transformer.h.1.self_attention.dense", 1),
        ("olmo2", {}, "model.layers.1.post_attention_layernorm", 1),
        ("glm4", {}, "model.layers.1.post_self_attn_layernorm", 1),
        ("granite", {"residual_multiplier": 0.25}, "model.layers.1.self_attn", 0.25),
        ("falcon", {}, "transformer.h.1.self_attention.dense", 1),
        ("opt", {}, "model.decoder.layers.1.self_attn", 1),
    ],
)
def test_attention_and_the_mlp_sum_to_the_stream(family, options, attention, scale):
    plain = save(family, **options)
    names = ("resid_pre", "attn_out", "mlp_out", "resid_post")
    pre, attn, mlp, post = (read(f"blocks.1.hook_{name}", TEXTS[2:3])[0] for name in names)
    expected = scale * output(plain, attention, [0, *TOKENIZER(TEXTS[2])["input_ids"]])[1:]
    np.testing.assert_allclose(attn, expected, atol=1e-5)
    np.testing.assert_allclose(pre + attn + mlp, post, atol=1e-5)
    if family == "falcon":  # its sublayers are parallel
        with pytest.raises(InputError, match="no hook_resid_mid"):
            read("blocks.1.hook_resid_mid")
    else:
        np.testing.assert_allclose(read("blocks.1.hook_resid_mid")[2], pre + attn, atol=1e-5)


def test_a_massive_activation_does_not_hide_the_sums():
    plain = save("opt")
    plain.model.decoder.layers[1].fc2.bias[0] = 1e4
    plain.save_pretrained("model")
    ids = [0, *TOKENIZER(TEXTS[2])["input_ids"]]
    expected = output(plain, "model.decoder.layers.1.self_attn", ids)[1:]
    np.testing.assert_allclose(read("blocks.1.hook_attn_out")[2], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("family", "options", "hook", "message"),
    [
        ("bert", ENCODER, "blocks.1.hook_attn_out", "residual sums"),
        ("mamba", {}, "blocks.1.hook_mlp_out", "residual sums"),
        ("nemotron_h", {"layers_block_type": ["moe"] * 2}, "blocks.1.hook_attn_out", "sums"),
        ("gemma3_text", {}, "model.layers.1.self_attn.q_norm", "one vector for each token"),
        ("xlm", ENCODER, "blocks.1.hook_resid_post", "No stack of blocks"),
    ],
)
def test_a_hook_that_names_no_tensor_of_tokens_is_refused(family, options, hook, message):
    save(family, **options)
    with pytest.raises(InputError, match=message):
        read(hook)


@pytest.mark.parametrize(("bos", "prepend_bos"), [(False, True), (True, False)])
def test_without_a_bos_the_first_token_is_kept_out(bos, prepend_bos):
    plain = save("llama", bos=bos)
    extractor = Extractor("model", "model.layers.1", dtype="float32", prepend_bos=prepend_bos)
    expected = output(plain, "model.layers.1", TOKENIZER(TEXTS[2])["input_ids"])[1:]
    np.testing.assert_allclose(extractor.dense(TEXTS, "max")[2], expected.max(0), atol=1e-6)
    assert extractor.projection(TEXTS[:1], np.ones(32)).offsets.tolist() == [[4, 9], [10, 14]]
    alone = output(plain, "model.layers.1", [2, *TOKENIZER("ferry")["input_ids"]])[1]
    np.testing.assert_allclose(extractor.dense(["ferry"])[0], alone, atol=1e-6)


def test_an_sae_is_trained_without_the_first_token():
    save("llama", bos=False)
    texts = [text for text, _ in ROWS]
    run = interp_probe.train_sae(model="model", corpus=texts, width=16, k=2, epochs=1)
    tokens = sum(len(text.split()) - 1 for text in texts)
    assert run["trained_on"]["tokens"] + run["held_out"]["tokens"] == tokens


def test_a_model_that_fails_in_bfloat16_stays_in_float32(monkeypatch):
    save("deberta", head=False)
    monkeypatch.setattr(precision, "is_fast_at_bfloat16", lambda device: True)
    assert Extractor("model", device="cpu").runner.model.dtype == torch.float32
    with pytest.raises(InputError, match="--dtype float32"):
        Extractor("model", device="cpu", dtype="bfloat16").dense(TEXTS)
