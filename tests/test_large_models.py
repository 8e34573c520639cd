"""Half-precision checkpoints, several devices, revisions and adapters, on tiny random models."""

from pathlib import Path

import huggingface_hub
import numpy as np
import peft
import pytest
import small_models
import torch
import transformers
from small_models import ROWS, output, save

import interp_probe
from interp_probe import InputError
from interp_probe.model import devices
from interp_probe.model.extractor import Extractor

HOOK = "blocks.1.hook_resid_post"
TEXTS = [text for text, _ in ROWS[:4]]
IDS = [0, *small_models.tokenizer()(TEXTS[0])["input_ids"]]


def relative_error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize(
    ("family", "block"),
    [
        ("llama", "model.layers.1"),
        ("gemma2", "model.layers.1"),
        ("mixtral", "model.layers.1"),
        ("mamba", "backbone.layers.1"),
    ],
)
@pytest.mark.parametrize(("dtype", "most"), [("float32", 1e-4), ("bfloat16", 0.03)])
def test_a_large_model_keeps_its_checkpoints_precision(family, block, dtype, most, monkeypatch):
    plain = save(family).bfloat16()
    plain.save_pretrained("model")
    exact = (
        type(plain)
        .from_pretrained("model", dtype=torch.float32, attn_implementation="eager")
        .requires_grad_(False)
    )
    expected = output(exact, block, IDS)[1:]
    monkeypatch.setattr(devices, "MOST_WIDENED_VALUES", 0)
    extractor = Extractor("model", HOOK, device="cpu", dtype=dtype)
    assert relative_error(extractor.sequences(TEXTS)[0], expected) < most
    held = [getattr(part, "weight", None) for part in extractor.runner.model.blocks.modules()]
    held += extractor.runner.model.blocks.parameters()
    assert {own.dtype for own in held if own is not None and own.ndim > 1} == {torch.bfloat16}


@pytest.mark.parametrize(
    ("room", "expected"), [([1], "aaaaaa"), ([5, 5], "aaabbb"), ([1, 0, 2], "aacccc")]
)
def test_blocks_are_dealt_in_order_by_free_memory(room, expected):
    assert "".join(devices.deal(6, "abc"[: len(room)], room)) == expected


@pytest.mark.parametrize("device_map", ["auto", "cpu,cpu:0"])
def test_a_device_map_changes_no_value(device_map, empty_cache):
    expected = output(save("llama"), "model.layers.1", IDS)[-1]
    model = interp_probe.Model("model", hook=HOOK, dtype="float32", device_map=device_map)
    assert relative_error(model.activations(TEXTS, "last")[0], expected) < 1e-5
    with pytest.raises(InputError, match="cuda:63"):
        interp_probe.Model("model", device_map="cpu,cuda:63").activations(TEXTS)


def adapted(plain, config=None, **options):
    """The model with a random adapter, which is saved."""
    config = config or peft.LoraConfig(r=2, init_lora_weights=False, **options)
    model = peft.get_peft_model(plain, config).eval().requires_grad_(False)
    model.save_pretrained("adapter")
    return model.get_base_model()


@pytest.mark.filterwarnings("ignore:fan_in_fan_out")
@pytest.mark.parametrize(
    ("family", "loader", "block", "options"),
    [
        ("llama", "AutoModelForCausalLM", "model.layers.1", {"use_dora": True}),
        ("llama", "AutoModel", "layers.1", {"target_modules": "all-linear"}),
        ("gpt2", "AutoModelForCausalLM", "transformer.h.1", {"target_modules": ["c_fc"]}),
        (
            "bert",
            "AutoModelForSequenceClassification",
            "bert.encoder.layer.1",
            {"task_type": "SEQ_CLS"},
        ),
    ],
)
def test_an_adapter_equals_pefts_under_any_head(family, loader, block, options):
    save(family, head=family != "bert")
    plain = adapted(getattr(transformers, loader).from_pretrained("model"), **options)
    expected = output(plain, block, IDS[family == "bert" :])[-1]
    base, named, alone = (
        interp_probe.Model(hook=HOOK, dtype="float32", **given).activations(TEXTS, "last")[0]
        for given in (
            {"model": "model"},
            {"model": "model", "adapter": "adapter"},
            {"model": "adapter"},
        )
    )
    assert relative_error(named, expected) < 1e-5 < 1e-3 < relative_error(base, expected)
    assert np.array_equal(alone, named)


def test_a_saved_probe_knows_its_adapter():
    adapted(save("llama"))
    options = {"data": ROWS, "methods": "logistic", "positive": "animal", "hook": HOOK}
    run = interp_probe.probe(model="adapter", **options)
    expected = interp_probe.load(run.run_dir).predict_proba(TEXTS)
    Path("adapter").rename("moved")
    assert interp_probe.load(run.run_dir, adapter="moved").predict_proba(TEXTS) == pytest.approx(
        expected
    )
    adapted(save("llama"), lora_alpha=1, target_modules=["k_proj"])
    with pytest.raises(InputError, match="its weights differ"):
        interp_probe.predict(run.run_dir, data=TEXTS)


def test_an_adapter_that_would_not_apply_is_refused():
    adapted(save("llama", num_hidden_layers=1))
    save("llama")
    with pytest.raises(InputError, match="lacks model.layers.1"):
        Extractor("adapter", HOOK).dense(TEXTS)
    adapted(save("llama"), peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2))
    with pytest.raises(InputError, match="through the prompt"):
        Extractor("adapter", HOOK).dense(TEXTS)
    with pytest.raises(InputError, match="a PEFT adapter"):
        Extractor("model", adapter="model")


def test_a_revision_is_read_and_saved_with_the_probe(tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    repository, expected = tmp_path / "models--lab--steps", {}
    (repository / "refs").mkdir(parents=True)
    for branch, digit in (("main", 1), ("step100", 2)):
        (repository / "refs" / branch).write_text(commit := str(digit) * 40)
        plain = save("llama", repository / "snapshots" / commit, initializer_range=digit / 10)
        expected[branch] = output(plain, "model.layers.1", IDS)[-1]
    for revision in (None, "step100", "2" * 40):
        model = interp_probe.Model("lab/steps", hook=HOOK, dtype="float32", revision=revision)
        wanted = expected["step100" if revision else "main"]
        assert relative_error(model.activations(TEXTS, "last")[0], wanted) < 1e-5
    run = interp_probe.probe(data=ROWS, model="lab/steps", revision="step100", methods="logistic")
    assert (run.features.model, run.features.revision) == ("lab/steps@step100", "2" * 40)
    assert len(interp_probe.predict(run.run_dir, data=TEXTS).scores) == len(TEXTS)
    with pytest.raises(InputError, match="its weights differ"):
        interp_probe.predict(run.run_dir, data=TEXTS, model="lab/steps")
