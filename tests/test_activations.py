import numpy as np
import pytest
import torch
import transformers
from sae_lens.load_model import boot_transformer_bridge
from transformer_lens import HookedTransformer

from interp_probe import InputError, InterpProbeError
from interp_probe.model import kernels, model, precision, prefixes
from interp_probe.model.extractor import Extractor
from interp_probe.model.hub import locate
from interp_probe.model.sample import SAMPLE_TEXTS

TEXTS = ["Hi", "We sat in the living room", " spaces \n", SAMPLE_TEXTS[0], " ".join(SAMPLE_TEXTS)]
HOOKS = [
    "hook_resid_pre",
    "hook_resid_mid",
    "hook_resid_post",
    "hook_attn_out",
    "hook_mlp_out",
    "attn.hook_z",
]


def by_text(language_model, texts, hook):
    found = {}
    for batch in language_model.run(texts):
        found |= dict(zip(batch.rows, batch.activations[hook].split(batch.lengths), strict=True))
    return [found[row] for row in range(len(texts))]


def assert_equal_to_lens(name, lens, hooks):
    ours = model.LanguageModel(locate(name), hooks).set_precision(torch.float32)
    tokenizer = ours.tokenizer.backend
    for hook in hooks:
        for text, found in zip(TEXTS, by_text(ours, TEXTS, hook), strict=True):
            ids = [tokenizer.bos_token_id, *tokenizer(text, add_special_tokens=False)["input_ids"]]
            with torch.no_grad():
                _, cache = lens.run_with_cache(torch.tensor([ids]), names_filter=hook)
            expected = cache[hook][0, 1:].flatten(1)
            assert (found - expected).norm() / expected.norm() < 1e-4, (hook, text)


@pytest.mark.parametrize(
    ("name", "hooks"),
    [
        (
            "gpt2",
            [f"blocks.7.{hook}" for hook in HOOKS] + ["blocks.11.hook_resid_post", "hook_embed"],
        ),
        (
            "pythia-70m",
            [f"blocks.2.{hook}" for hook in HOOKS if "mid" not in hook]
            + [f"blocks.3.{hook}" for hook in ("hook_resid_pre", "hook_resid_post")],
        ),
    ],
)
def test_real_models_equal_transformer_lens(name, hooks):
    assert_equal_to_lens(
        name, HookedTransformer.from_pretrained_no_processing(name, device="cpu"), hooks
    )


@pytest.mark.parametrize("family", ["llama", "gemma2"])
def test_tiny_models_equal_transformer_lens(tiny, family):
    hooks = [f"blocks.2.{hook}" for hook in HOOKS] + ["hook_embed"]
    assert_equal_to_lens(tiny[family], boot_transformer_bridge(tiny[family], device="cpu"), hooks)


def test_an_encoder_equals_transformers_without_its_markers():
    name = "sentence-transformers/all-MiniLM-L6-v2"
    found = Extractor(name, "encoder.layer.3", dtype="float32").dense(TEXTS, "mean")
    tokenizer, plain = (
        transformers.AutoTokenizer.from_pretrained(name),
        transformers.AutoModel.from_pretrained(name),
    )
    for text, row in zip(TEXTS, found, strict=True):
        states = plain(
            **tokenizer(text, return_tensors="pt"), output_hidden_states=True
        ).hidden_states
        np.testing.assert_allclose(row, states[4][0, 1:-1].mean(0).detach(), atol=1e-4)


def test_module_paths_name_the_same_places(tiny):
    names = [
        "blocks.1.hook_resid_post",
        "model.layers.1",
        "layers.1.output",
        "model.layers.2.input",
    ]
    first, *others = (
        Extractor(tiny["llama"], name, dtype="float32").dense(TEXTS) for name in names
    )
    assert all(np.array_equal(first, other) for other in others)


@pytest.mark.parametrize(
    "hook", ["blocks.9.hook_resid_post", "blocks.1.hook_nonsense", "model.layer.1"]
)
def test_bad_hooks_are_named(tiny, hook):
    with pytest.raises(InputError, match="hook"):
        Extractor(tiny["llama"], hook).dense(["a"])


def test_a_value_does_not_depend_on_its_batch():
    hook = "blocks.3.hook_resid_post"
    ours = precision.settle(lambda: model.LanguageModel(locate("gpt2"), [hook]), "auto")
    texts = [" ".join(SAMPLE_TEXTS)[:length] for length in range(10, 600, 23)]
    for text, together in zip(texts[::5], by_text(ours, texts, hook)[::5], strict=True):
        torch.testing.assert_close(by_text(ours, [text], hook)[0], together, atol=1e-3, rtol=1e-4)


def test_reduced_precision_is_used_only_where_it_is_close(monkeypatch):
    monkeypatch.setattr(precision, "is_fast_at_bfloat16", lambda device: True)
    for name, dtype in (("gpt2", torch.bfloat16), ("pythia-70m", torch.float32)):
        build = lambda name=name: model.LanguageModel(locate(name), ["blocks.3.hook_resid_post"])  # noqa: E731
        assert precision.settle(build, "auto").dtype == dtype
    monkeypatch.setattr(precision, "is_fast_at_bfloat16", lambda device: False)
    assert precision.settle(build, "auto").dtype == torch.float32


@pytest.mark.parametrize("length", [1, 5, 128, 300])
def test_banded_attention_equals_torchs(length):
    torch.manual_seed(length)
    query, key, value = torch.randn(3, 2, 4, length, 16).bfloat16()
    expected = torch.nn.functional.scaled_dot_product_attention(
        query.float(), key.float(), value.float(), is_causal=True
    )
    assert (kernels._causal_attention(query, key, value, scale=None) - expected).abs().max() < 0.05


def test_there_is_one_bos_and_it_is_never_pooled(tiny):
    extractor = Extractor(tiny["gpt2"], dtype="float32")
    plain, marked = extractor.dense(["a cat", "<|endoftext|>a cat"], "max")
    assert np.array_equal(plain, marked)
    assert len(extractor.sequences(["a<|endoftext|> cat"])[0]) == 2
    assert not extractor.dense([""]).any()


def test_long_texts_keep_their_end(tiny):
    extractor = Extractor(tiny["gpt2"], max_tokens=5, dtype="float32")
    long, short = extractor.dense(["one two three four five six", " three four five six"])
    assert np.array_equal(long, short)


def test_several_layers_equal_one_at_a_time(tiny, empty_cache):
    hooks = ["blocks.0.hook_resid_post", "blocks.2.hook_resid_post"]
    together = Extractor(tiny["gpt2"], dtype="float32").layers(TEXTS, hooks, "mean")
    for hook, found in zip(hooks, together, strict=True):
        alone = Extractor(tiny["gpt2"], hook, dtype="float32", max_tokens=999).dense(TEXTS, "mean")
        np.testing.assert_allclose(found, alone, atol=1e-5)


@pytest.mark.parametrize("device", ["cuda", "cpu"])
def test_a_batch_that_runs_out_of_memory_is_halved(tiny, monkeypatch, device):
    hook = "blocks.1.hook_resid_post"
    ours = model.LanguageModel(locate(tiny["gpt2"]), [hook])
    texts = [f"word {letter}" for letter in "abcdefghij"]
    expected, forward, room = by_text(ours, texts, hook), ours._forward, 3

    def cramped(group, names):
        if len(group) > room and device == "cuda":
            raise torch.OutOfMemoryError
        torch.empty(2**55 if len(group) > room else 0)
        return forward(group, names)

    monkeypatch.setattr(ours, "_forward", cramped)
    torch.testing.assert_close(by_text(ours, texts, hook), expected)
    room = 0
    with pytest.raises(InterpProbeError, match="--max-tokens"):
        by_text(ours, texts, hook)


def test_missing_models_and_devices_are_named(tiny):
    with pytest.raises(InputError, match="could not be loaded"):
        Extractor("not a/valid/name")
    with pytest.raises(InputError, match="cuda:63"):
        Extractor(tiny["gpt2"], device="cuda:63").dense(["a"])


@pytest.mark.parametrize("fault", [lambda *_: 1 / 0, lambda x, *_: torch.zeros(len(x), 4)])
def test_plain_torch_serves_where_onednn_fails_or_errs(tiny, empty_cache, monkeypatch, fault):
    expected = Extractor(tiny["gpt2"], dtype="float32").dense(TEXTS)
    monkeypatch.setenv("INTERP_PROBE_CACHE", "another")
    monkeypatch.setattr(kernels.PackedLinear, "forward", lambda _, x: fault(x))
    monkeypatch.setattr(kernels, "_onednn_works", kernels._onednn_works.__wrapped__)
    assert Extractor(tiny["gpt2"], dtype="float32").dense(TEXTS) == pytest.approx(
        expected, abs=1e-4
    )


@pytest.mark.parametrize("seed", range(20))
def test_sharing_prefixes_changes_no_value_that_depends_only_on_a_prefix(seed):
    torch.manual_seed(seed)
    ids = torch.randint(2, (12, 6))
    mask = (torch.arange(6) < torch.randint(1, 7, (12, 1))).long()
    x, counted = (ids * mask * 2.0 ** torch.arange(6)).cumsum(1)[..., None], []
    with prefixes.shared(ids * mask, mask):
        found = prefixes.once_each(lambda rows: counted.append(len(rows)) or rows + 1, x)
    assert torch.equal(found[mask == 1], x[mask == 1] + 1)
    assert 12 < counted[0] < mask.sum()
