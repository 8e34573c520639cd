"""SAELens's releases, served from small random files in their published layouts."""

import json
from collections import Counter
from pathlib import Path

import httpx2
import huggingface_hub
import numpy as np
import pytest
import torch
from huggingface_hub.errors import GatedRepoError
from sae_lens.loading import pretrained_sae_loaders as loaders
from safetensors.torch import save_file
from small_models import ROWS, save
from test_saes import save_random

import interp_probe
from interp_probe import InputError
from interp_probe.model import fit, hub, sae
from interp_probe.model.extractor import Extractor
from interp_probe.model.model import LanguageModel
from interp_probe.model.sae_source import SaeSource
from interp_probe.probes.saving import load_probe, save_probe

LLAMA_SCOPE = "llama_scope_lxr_32x:l16r_32x"
DISTILLED = "llama_scope_r1_distill:l15r_800m_slimpajama"
pytestmark = pytest.mark.usefixtures("empty_cache")


def publish(seed):
    torch.manual_seed(seed)
    shapes = {"encoder.weight": (64, 32), "decoder.weight": (32, 64), "decoder.bias": (32,)}
    shapes |= {"encoder.bias": (64,), "log_jumprelu_threshold": (64,)}
    save_file({name: torch.randn(shape) for name, shape in shapes.items()}, "release.safetensors")


@pytest.fixture
def fetched(monkeypatch):
    """Both Llama Scopes, for a small model. Gives the files that were asked for."""
    save("llama")
    publish(0)
    config = {"d_model": 32, "d_sae": 64, "expansion_factor": 2, "jump_relu_threshold": 0.01}
    config |= {"hook_point_in": "blocks.1.hook_resid_post"}
    Path("release.json").write_text(
        json.dumps(config | {"dataset_average_activation_norm": {"in": 3}})
    )
    asked = []

    def download(repo_id, filename, **_):
        asked.append(filename)
        return f"release{Path(filename).suffix}"

    monkeypatch.setattr(loaders, "hf_hub_download", download)
    monkeypatch.setattr(fit, "LEAST_EXPLAINED", -np.inf)
    return asked


def round_otherwise(monkeypatch):
    """As another device does, in the arithmetic that a loader applies to the weights."""
    fold = sae.SAE.fold_activation_norm_scaling_factor
    monkeypatch.setattr(
        sae.SAE, "fold_activation_norm_scaling_factor", lambda s, by: fold(s, by * (1 + 2e-7))
    )


def predict(cache, monkeypatch, **options):
    monkeypatch.setenv("INTERP_PROBE_CACHE", cache)
    return interp_probe.predict("run", data=[ROWS[0][0]], **options)["scores"]


def fit_probe():
    options = {"model": "model", "methods": "sae", "positive": "animal", "dtype": "float32"}
    return interp_probe.probe(data=ROWS, sae=LLAMA_SCOPE, out="run", **options)


def test_a_release_has_one_fingerprint_however_it_is_rounded(fetched, monkeypatch):
    fit_probe()
    expected = predict("here", monkeypatch)
    sae.load(LLAMA_SCOPE).module.save_model("copy")
    assert predict("here", monkeypatch, sae="copy") == expected
    round_otherwise(monkeypatch)
    assert predict("there", monkeypatch) == pytest.approx(expected, abs=1e-3)
    publish(1)
    with pytest.raises(InputError, match="not the SAE"):
        predict("later", monkeypatch)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_an_older_probe_still_finds_its_release(fetched, monkeypatch, device):
    fit_probe()
    expected = predict("now", monkeypatch)
    probe, about = load_probe(Path("run/probe.safetensors"))
    del about["features"]["weights"]
    about["features"] |= {"sae_fingerprint": about.pop("sae_as_loaded"), "device": device}
    save_probe(probe, "sae", Path("run/probe.safetensors"), about)
    if device == "cuda":
        round_otherwise(monkeypatch)
    assert predict("then", monkeypatch) == pytest.approx(expected, abs=1e-3)
    save_random("other", "model")
    with pytest.raises(InputError, match="not the SAE"):
        predict("then", monkeypatch, sae="other")


def test_a_release_reads_the_registrys_model(fetched):
    assert SaeSource(DISTILLED, model="model").facts.model.endswith("R1-Distill-Llama-8B")
    for name, model in {
        "qwen2.5-7b-instruct-andyrdt": "Qwen/Qwen2.5-7B-Instruct",
        "gemma-scope-9b-it-res": "gemma-2-9b-it",
        "gemma-scope-9b-pt-res": "gemma-2-9b",
    }.items():
        sae_id = next(iter(sae.get_pretrained_saes_directory()[name].saes_map))
        assert sae.release_model(f"{name}:{sae_id}") == model


@pytest.mark.parametrize("config_on_disk", [False, True])
def test_a_gate_is_met_before_the_sae_is_fetched(fetched, monkeypatch, config_on_disk):
    def gated(*_, **__):
        response = httpx2.Response(403, request=httpx2.Request("HEAD", "http://127.0.0.1"))
        raise GatedRepoError("Gated.", response=response)

    Path("commit").mkdir()
    config = "commit/config.json" if config_on_disk else None
    monkeypatch.setattr(hub, "_snapshot", hub._snapshot.__wrapped__)
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_, **__: config)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", gated)
    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", gated)
    with pytest.raises(InputError, match="'meta-llama/Llama-3.1-8B' is gated"):
        Extractor(sae=LLAMA_SCOPE)
    assert not fetched


def test_a_sweep_loads_each_sae_and_the_model_once(fetched, monkeypatch):
    for layer, name in enumerate("ab"):
        save_random(name, "model", metadata={"hook_name": f"blocks.{layer}.hook_resid_post"})
    loads, load, build = Counter(), sae.load, LanguageModel.__init__
    monkeypatch.setattr(sae, "load", lambda source: loads.update([source]) or load(source))
    monkeypatch.setattr(
        LanguageModel, "__init__", lambda *given: loads.update(["model"]) or build(*given)
    )
    options = {"model": "model", "dtype": "float32", "pool": "max", "methods": "sae", "k": 2}
    run = interp_probe.sweep(tasks="117", sae=["a", "b", LLAMA_SCOPE], jobs=1, **options)
    assert run["cells"]["failed"] == 0 and list(loads.values()) == [1] * 4
