import json
import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import sae_lens
import torch
from conftest import sentences
from sae_lens.loading.pretrained_saes_directory import get_pretrained_saes_directory
from sae_lens.registry import get_sae_class
from sae_lens.saes.sae import SAEMetadata
from sparsify import SparseCoder, SparseCoderConfig
from transformer_lens import HookedTransformer

import interp_probe
from interp_probe import InputError
from interp_probe.config import PRESETS
from interp_probe.model import fit, rows, sae, training
from interp_probe.model.extractor import Extractor
from interp_probe.model.sae_source import STARTER
from interp_probe.model.sample import SAMPLE_TEXTS

HOOK = "blocks.1.hook_resid_post"
TEXTS = SAMPLE_TEXTS[:3]
ARCHITECTURES = {
    "standard": {},
    "gated": {},
    "jumprelu": {},
    "topk": {"k": 4},
    "abstopk": {"k": 4},
    "matching_pursuit": {"max_iterations": 4},
}


@pytest.fixture
def any_fit(monkeypatch):
    """Random SAEs reconstruct nothing."""
    monkeypatch.setattr(fit, "LEAST_EXPLAINED", -np.inf)


def save_random(folder, model, architecture="topk", seed=0, metadata=None, **options):
    torch.manual_seed(seed)
    kind, config = get_sae_class(architecture)
    metadata = SAEMetadata(**{"model_name": model, "hook_name": HOOK} | (metadata or {}))
    module = kind(
        config(
            d_in=32, d_sae=96, metadata=metadata, **ARCHITECTURES.get(architecture, {}), **options
        )
    )
    for parameter in module.parameters():
        parameter.data += 0.1 * torch.rand_like(parameter)
    module.save_model(folder)
    return module


def assert_latents(folder, encode):
    extractor = Extractor(sae=folder, dtype="float32")
    with torch.no_grad():
        codes = [encode(torch.from_numpy(tokens)).numpy() for tokens in extractor.sequences(TEXTS)]
    pools = {"last": lambda c: c[-1], "mean": lambda c: c.mean(0), "max": lambda c: c.max(0)}
    for pool, reduce in pools.items():
        np.testing.assert_allclose(
            extractor.latents(TEXTS, pool).toarray(), list(map(reduce, codes)), atol=2e-4
        )
    traces = extractor.traces(TEXTS, range(extractor.width))
    np.testing.assert_allclose(
        np.array([t.values for t in traces]).T, np.concatenate(codes), atol=2e-4
    )
    return extractor


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_latents_equal_sae_encode(tiny, any_fit, architecture):
    extractor = assert_latents("sae", save_random("sae", tiny["gpt2"], architecture).encode)
    assert architecture != "topk" or np.diff(extractor.latents(TEXTS).indptr).max() <= 4


@pytest.mark.parametrize("normalise", ["layer_norm", "constant_norm_rescale"])
def test_normalisation_is_honoured(tiny, any_fit, normalise):
    assert_latents("sae", save_random("sae", tiny["gpt2"], normalize_activations=normalise).encode)


def test_heads_are_joined_for_a_hook_z_sae(tiny, any_fit):
    metadata = {"hook_name": "blocks.1.attn.hook_z"}
    module = save_random("sae", tiny["llama"], metadata=metadata, reshape_activations="hook_z")
    assert_latents("sae", lambda x: module.encode(x.reshape(-1, 4, 8)))


@pytest.mark.parametrize(("family", "module"), [("gpt2", "h.1"), ("gemma2", "layers.1.mlp")])
def test_sparsify_folders(tiny, any_fit, family, module):
    coder = SparseCoder(32, SparseCoderConfig(num_latents=96, k=4))
    coder.b_dec.data += 0.1
    coder.save_to_disk(f"run/{module}")
    with pytest.raises(InputError, match="--model"):
        Extractor(sae=f"run/{module}")
    Path("run/config.json").write_text(json.dumps({"model": tiny[family]}))
    Path(f"run/{module}/cfg.json").touch()

    def encode(x):
        found = coder.encode(x)
        return torch.zeros(len(x), 96).scatter(1, found.top_indices, found.top_acts)

    extractor = assert_latents(f"run/{module}", encode)
    assert extractor.hook == module and np.diff(extractor.latents(TEXTS).indptr).max() <= 4


def test_a_release_is_fetched_through_sae_lens(tiny, any_fit, monkeypatch):
    module = save_random("hub/folder", tiny["gpt2"])
    loaders = sae_lens.loading.pretrained_sae_loaders

    def download(repo_id, filename, **_):
        if not Path("hub", filename).exists():
            raise loaders.EntryNotFoundError(filename)
        return str(Path("hub", filename))

    monkeypatch.setattr(loaders, "hf_hub_download", download)
    assert_latents("someone/saes:folder", module.encode)


def test_presets_name_real_releases():
    for name in {name for names in PRESETS.values() for name in names} - {"starter"}:
        release, sae_id = name.split(":")
        assert sae_id in get_pretrained_saes_directory()[release].saes_map


@pytest.mark.parametrize("centred", [False, True])
def test_the_starter_equals_sae_lens_on_transformer_lens(centred):
    shutil.copytree(STARTER, "sae")
    config = json.loads(Path("sae/cfg.json").read_text())
    config["metadata"]["model_from_pretrained_kwargs"] = {"center_writing_weights": centred}
    Path("sae/cfg.json").write_text(json.dumps(config))
    lens = HookedTransformer.from_pretrained_no_processing(
        "gpt2", device="cpu", center_writing_weights=centred
    )
    hook = config["metadata"]["hook_name"]
    with torch.no_grad():
        expected = sae_lens.SAE.load_from_disk(STARTER).encode(
            lens.run_with_cache(TEXTS[0])[1][hook]
        )
    found = Extractor(sae="sae", dtype="float32").latents(TEXTS[:1], "max").toarray()
    np.testing.assert_allclose(found[0], expected[0, 1:].amax(0), atol=2e-3)


def test_an_sae_that_wants_no_bos_gets_none(tiny, any_fit):
    save_random("sae", tiny["gpt2"], metadata={"prepend_bos": False})
    found = Extractor(sae="sae", dtype="float32").dense(TEXTS)
    assert np.array_equal(
        found, Extractor(tiny["gpt2"], HOOK, dtype="float32", prepend_bos=False).dense(TEXTS)
    )
    assert not np.allclose(found, Extractor(tiny["gpt2"], HOOK, dtype="float32").dense(TEXTS))


def test_another_sae_at_the_same_hook_gives_no_stale_value(tiny, any_fit):
    for seed in (1, 2):
        assert_latents("sae", save_random("sae", tiny["gpt2"], seed=seed).encode)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"hook": "blocks.2.hook_resid_post"}, "trained at blocks.7"),
        ({"hook": "blocks.8.hook_resid_post"}, "trained at blocks.7"),
        ({"hook": "blocks.7.hook_mlp_out"}, "trained at blocks.7"),
        (
            {"model": "distilbert/distilgpt2", "hook": "blocks.3.hook_resid_post"},
            "trained on openai",
        ),
        ({"model": "pythia-70m", "hook": "blocks.3.hook_resid_post"}, "768 values, not 512"),
    ],
)
def test_a_misplaced_sae_stops_the_run(options, cause):
    with pytest.raises(InputError, match=f"does not reconstruct.*{cause}"):
        Extractor(sae="starter", **options).latents(TEXTS)


def test_the_same_place_under_another_name_is_accepted():
    assert Extractor(sae="starter", hook="blocks.8.hook_resid_pre").latents(TEXTS).nnz > 100


def test_saes_that_cannot_work_are_refused(tiny):
    save_random("sae", tiny["gpt2"], normalize_activations="expected_average_only_in")
    Path("empty").mkdir()
    for name, message in (
        ("sae", "scaling"),
        ("empty", "cfg.json"),
        ("nowhere", "no SAE folder"),
        ("gpt2-small-res-j:x", "res-jb"),
    ):
        with pytest.raises(InputError, match=message):
            Extractor(sae=name)


def test_a_million_latents_are_never_dense():
    wide = sae.Sae(sae_lens.TopKSAE(sae_lens.TopKSAEConfig(d_in=4, d_sae=2**20, k=8)))
    sizes, encode = [], wide.module.encode
    wide.module.encode = lambda x: sizes.append(len(x)) or encode(x)
    tracemalloc.start()
    codes = wide.encode(np.random.default_rng(0).normal(size=(200, 4)).astype(np.float32))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert codes.shape == (200, 2**20) and max(sizes) <= 16 and peak < 10e6


@pytest.mark.parametrize("seed", range(10))
def test_sparse_pooling_equals_dense_pooling(seed):
    rng = np.random.default_rng(seed)
    dense = (rng.normal(size=(3, 20)) * (rng.random((3, 20)) < 0.7)).astype(np.float32)
    for pool in ("mean", "max"):
        row = rows.pool_sparse(pool, (dense != 0).sum(1), dense.nonzero()[1], dense[dense != 0])
        np.testing.assert_allclose(
            np.bincount(row["ids"], row["values"], 20), getattr(dense, pool)(0), atol=1e-6
        )


def test_training_gives_a_usable_sae_and_resumes_to_the_same_one(tiny, monkeypatch):
    monkeypatch.setattr(training, "BUFFER_VALUES", 100_000)
    options = {
        "model": tiny["gpt2"],
        "corpus": [text for text, _ in sentences(1200)],
        "k": 8,
        "width": 128,
        "epochs": 2,
    }
    run = interp_probe.train_sae(out="whole", **options)
    assert run["held_out"]["variance_explained"] > 0.6 and run["held_out"]["l0"] <= 8
    assert "sae_k16" in str(
        interp_probe.probe(data=sentences(60), sae="whole", methods="sae")["methods"]
    )
    with pytest.raises(InputError, match="holds"):
        interp_probe.train_sae(out="whole", **options)

    saved, save = [], training._save

    def interrupted(trainer, done, path):
        save(trainer, done, path)
        saved.append(done)
        if saved == [1, 2, 3]:
            raise KeyboardInterrupt

    monkeypatch.setattr(training, "_save", interrupted)
    with pytest.raises(KeyboardInterrupt):
        interp_probe.train_sae(out="resumed", **options)
    interp_probe.train_sae(out="resumed", **options)
    assert saved == list(range(1, len(saved) + 1))
    whole, resumed = (sae_lens.SAE.load_from_disk(name).W_enc for name in ("whole", "resumed"))
    torch.testing.assert_close(whole, resumed)
