import json
import os
import random
import shutil

import pytest
import torch
import transformers
from click.testing import CliRunner
from mock_llm import MockLLM

from interp_probe.cli import main
from interp_probe.data import corpus

PLACES = ["market", "station", "garden", "office", "harbour", "library", "village", "school"]
PEOPLE = ["My aunt", "The teacher", "A neighbour", "Our guide", "The doctor", "His friend"]
TIMES = ["on Monday", "last week", "after lunch", "this morning", "in June", "at dawn"]
ANIMALS = ["dog", "cat", "horse", "rabbit", "puppy", "goat", "sheep", "kitten"]
VEHICLES = ["truck", "bus", "tractor", "car", "van", "train", "taxi", "motorcycle"]
ANIMAL_TASK = "The sentence mentions an animal, not a vehicle."


def sentences(count, seed=0, things=(VEHICLES, ANIMALS)):
    """Distinct (text, label) pairs that differ only in their last word."""
    rng, rows = random.Random(seed), {}
    while len(rows) < count:
        label = len(rows) % 2
        who, where, when = rng.choice(PEOPLE), rng.choice(PLACES), rng.choice(TIMES)
        text = f"{who} went to the {where} {when} and saw a {rng.choice(things[label])}"
        rows[text] = ["vehicle", "animal"][label]
    return list(rows.items())


@pytest.fixture(scope="session", autouse=True)
def shared_cache(tmp_path_factory):
    """Tests share activations, and never touch the user's cache or keys."""
    for name in list(os.environ):
        if name.startswith(("ANTHROPIC_", "OPENAI_", "INTERP_PROBE_")):
            del os.environ[name]
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    os.environ["INTERP_PROBE_CACHE"] = str(shared / "cache")
    corpus.BACKGROUND_TEXTS = 200  # the model would take minutes over the usual number


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("INTERP_PROBE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def background():
    """A small corpus, so that tests need not read the whole benchmark."""
    return [
        f"{who} slept in the {where} {when}."
        for who in PEOPLE
        for where in PLACES[:4]
        for when in TIMES[:3]
    ]


@pytest.fixture(scope="session")
def animals(background):
    """Options for a small task that the starter SAE solves."""
    data = {"data": sentences(240), "positive": "animal", "description": ANIMAL_TASK}
    return data | {"corpus": background, "k": 4}


@pytest.fixture
def cli():
    def run(*arguments, code=0):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == code, result.output
        assert "Traceback" not in result.output and "fault in interp-probe" not in result.output
        return json.loads(result.stdout) if "--json" in arguments else result.output

    return run


@pytest.fixture(params=["anthropic", "openai"])
def llm(request, monkeypatch):
    """A scripted model behind each real SDK. Its name is new, so no reply is cached yet."""
    return MockLLM(request.param).install(monkeypatch)


@pytest.fixture
def gpt(monkeypatch):
    return MockLLM("openai").install(monkeypatch)


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Folders of small random models, by family, with GPT-2's tokenizer."""
    tokenizer = transformers.AutoTokenizer.from_pretrained("openai-community/gpt2")
    shared = {
        "vocab_size": len(tokenizer),
        "hidden_size": 32,
        "num_hidden_layers": 3,
        "num_attention_heads": 4,
    }
    gated = shared | {
        "intermediate_size": 64,
        "num_key_value_heads": 2,
        "head_dim": 8,
        "initializer_range": 0.2,
    }
    configs = {
        "gpt2": transformers.GPT2Config(
            vocab_size=len(tokenizer), n_embd=32, n_layer=3, n_head=4, initializer_range=0.2
        ),
        "llama": transformers.LlamaConfig(**gated),
        "gemma2": transformers.Gemma2Config(
            **gated, query_pre_attn_scalar=8, attn_logit_softcapping=2.0
        ),
    }
    folders = {}
    for name, config in configs.items():
        torch.manual_seed(0)
        folders[name] = str(tmp_path_factory.mktemp(name))
        transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folders[name])
        tokenizer.save_pretrained(folders[name])
    return folders


@pytest.fixture
def browser():
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium") or ""
    quiet = ["background-networking", "component-update", "sync", "gpu", "quic"]
    for flag in ["--headless", "--no-first-run", *(f"--disable-{name}" for name in quiet)]:
        options.add_argument(flag)
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(
        options, webdriver.ChromeService(shutil.which("chromedriver"))
    ) as browser:
        yield browser
