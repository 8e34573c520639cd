"""Half-precision checkpoints, several devices, revisions and adapters, on tiny random models."""

import numpy as np
import pytest
import small_models
import torch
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
@pytest.mark.parametrize(("dtype", "most"), [("float32", 1e-5), ("bfloat16", 0.03)])
def test_a_large_model_keeps_its_checkpoints_precision(family, block, dtype, most, monkeypatch):
    plain = save(family).bfloat16()
    plain.save_pretrained("model")
    exact = type(plain).from_pretrained("model", dtype=torch.float32).requires_grad_(False)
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
