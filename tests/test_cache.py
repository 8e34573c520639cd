import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from small_models import ROWS, save

import interp_probe
from interp_probe.analyses import explain
from interp_probe.api import reuse
from interp_probe.data.dataset import Labels
from interp_probe.model import machine, precision, store
from interp_probe.model.extractor import Extractor
from interp_probe.model.model import LanguageModel
from interp_probe.model.store import Store
from interp_probe.probes import kept, search
from interp_probe.probes.registry import PROBES
from interp_probe.support.storage import digest

pytestmark = pytest.mark.usefixtures("empty_cache")


@pytest.fixture
def ran(monkeypatch):
    """The texts that reach a model."""
    seen, run = [], LanguageModel.run

    def watched(self, texts, *more):
        seen.extend(texts)
        return run(self, texts, *more)

    monkeypatch.setattr(LanguageModel, "run", watched)
    return seen


def dense(folder, texts, **options):
    return Extractor(folder, dtype="float32", **options).dense(texts)


def test_each_distinct_text_runs_once_and_an_edit_is_noticed(tiny, ran):
    before = dense(tiny["gpt2"], ["a", "b", "a"])
    after = dense(tiny["gpt2"], ["a", "b ", "a"])
    assert sorted(ran) == ["a", "b", "b "]
    assert np.array_equal(before[0], after[2]) and not np.array_equal(before[1], after[1])


def test_whatever_affects_a_value_is_in_the_key(tiny, ran):
    for options in (
        {},
        {"hook": "blocks.0.hook_resid_post"},
        {"max_tokens": 4},
        {"prepend_bos": False},
    ):
        dense(tiny["gpt2"], ["one two three four five"], **options)
    assert len(ran) == 4


def test_models_with_like_names_or_new_weights_do_not_collide(tiny):
    shutil.copytree(tiny["llama"], "org/name")
    shutil.copytree(tiny["gemma2"], "org_name")
    llama, gemma = dense("org/name", ["a"]), dense("org_name", ["a"])
    assert not np.allclose(llama, gemma)
    shutil.copytree(tiny["gemma2"], "org/name", dirs_exist_ok=True)
    assert np.array_equal(dense("org/name", ["a"]), gemma)


@pytest.mark.parametrize("keep", [None, 0, 0.5, 0.99])
def test_files_that_are_deleted_or_cut_short_are_recomputed(tiny, empty_cache, keep):
    expected = dense(tiny["gpt2"], ["a", "b"])
    for path in [path for path in empty_cache.rglob("*") if path.is_file()]:
        raw = path.read_bytes()
        path.unlink() if keep is None else path.write_bytes(raw[: int(keep * len(raw))])
    assert np.array_equal(dense(tiny["gpt2"], ["a", "b"]), expected)
    assert interp_probe.cache()["entries"]


WRITER = """
import os, sys, numpy as np
from interp_probe.model import store
store.SHARD_BYTES = 100
with store.Store(view="test").writer() as add:
    for i in range(int(sys.argv[1]), int(sys.argv[2])):
        add(str(i), {"x": np.arange(i % 7 + 1) + i})
    if sys.argv[3] == "die":
        os._exit(9)
"""


def test_processes_share_a_store_and_a_killed_one_keeps_its_work():
    jobs = [("0", "200", "live"), ("100", "300", "die")]
    for process in [subprocess.Popen([sys.executable, "-c", WRITER, *job]) for job in jobs]:
        process.wait()
    texts = [str(i) for i in range(290)]
    assert Store(view="test").missing(texts) == []
    for i, row in enumerate(Store(view="test").read(texts, ["x"], list)):
        assert row == list(range(i, i + i % 7 + 1))


def test_a_full_disk_leaves_no_partial_shard(monkeypatch, empty_cache):
    def full(path, data):
        path.touch()
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(store.Path, "write_bytes", full)
    with pytest.raises(OSError), Store(view="test").writer() as add:
        add("a", {"x": np.ones(3)})
    assert [path.name for path in empty_cache.rglob("*") if path.is_file()] == ["key.json"]


def test_clearing_spares_paid_replies_and_other_files(tiny, empty_cache, cli):
    dense(tiny["gpt2"], ["a"])
    own = ["activations/layer3/run.npy", "thesis/draft.tex", "training/model.safetensors"]
    for name in (f"replies/{digest('x')}/a.json", *own):
        (empty_cache / name).parent.mkdir(parents=True)
        (empty_cache / name).write_text("{}")
    assert "pooled" in cli("cache")
    assert [entry["what"] for entry in cli("cache", "clear", "--json")["entries"]] == [
        "paid LLM replies"
    ]
    cli("cache", "clear", "--replies")
    left = [path.relative_to(empty_cache) for path in empty_cache.rglob("*") if path.is_file()]
    assert sorted(map(str, left)) == own


COUNTER = """
import sys
from interp_probe.model.extractor import Extractor
extractor = Extractor(sys.argv[1], max_tokens=4)
runner = extractor.runner
print(runner.count_cut(sys.argv[2:]), runner.token_limit, extractor.info.max_tokens)
assert not {"torch", "transformers"} & set(sys.modules)
"""


def test_cut_texts_are_counted_without_a_model(tiny, ran):
    texts = ["a b c", "a b c d", "<|endoftext|>a b c", "a b c d", "", "a b c d e f"]
    extractor = Extractor(tiny["gpt2"], max_tokens=4)
    extractor.dense(texts[:-1])
    assert (
        extractor.runner.count_cut(texts) == 3
        and extractor.runner.count_cut([]) == 0
        and texts[-1] not in ran
    )
    command = [sys.executable, "-c", COUNTER, tiny["gpt2"], *texts]
    assert subprocess.check_output(command, text=True).split() == ["3", "4", "4"]


@pytest.mark.parametrize(
    "file", ["torch/version.py", "dev/nvidia0", "proc/driver/nvidia/version", "proc/cpuinfo"]
)
def test_auto_is_decided_again_on_another_build_or_hardware(tiny, monkeypatch, tmp_path, file):
    (tmp_path / "torch").mkdir()
    (tmp_path / "torch/__init__.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(machine, "ROOT", tmp_path)
    monkeypatch.setattr(precision, "TOLERANCE", np.inf)
    monkeypatch.setattr(precision, "is_fast_at_bfloat16", lambda device: False)
    assert Extractor(tiny["gpt2"]).info.dtype == "float32"
    monkeypatch.setattr(precision, "is_fast_at_bfloat16", lambda device: True)
    assert Extractor(tiny["gpt2"]).info.dtype == "float32"
    (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / file).write_text("flags = 'new'")
    assert Extractor(tiny["gpt2"]).info.dtype == "bfloat16"


@pytest.mark.parametrize("name", ["logistic", "pca", "knn", "xgboost", "mlp", "sae"])
def test_a_fit_is_repeated_only_for_other_rows_or_other_code(name, empty_cache, monkeypatch):
    X, labels = np.random.default_rng(0).normal(size=(40, 6)), Labels.of(np.arange(40) % 2)
    probe, fits, real = PROBES[name].build(draws=1), [], search.fit
    monkeypatch.setattr(search, "fit", lambda *given: fits.append(real(*given)) or fits[-1])
    for _ in range(2):
        again = kept.fit_once(probe, X, labels)
    (first,) = fits
    assert (again.probe.decision_function(X) == first.probe.decision_function(X)).all()
    assert (again.validation, again.choice) == (first.validation, first.choice)
    kept.fit_once(probe, X + np.eye(40, 6), labels)
    monkeypatch.setattr(kept, "code_stamp", lambda: "edited")
    kept.fit_once(probe, X, labels)
    assert len(fits) == 3


def test_a_run_is_reused_only_while_its_inputs_model_and_code_stand(empty_cache, monkeypatch):
    save("llama")
    pd.DataFrame(ROWS, columns=["text", "label"]).to_csv("rows.csv")
    options = {"data": "rows.csv", "corpus": "rows.csv", "model": "model", "dense": True}
    ran, work = [], explain.run
    monkeypatch.setattr(explain, "run", lambda *given: ran.append(1) or work(*given))
    first, second = (interp_probe.explain(**options) for _ in range(2))
    assert len(ran) == 1 and first.dense == second.dense and first.run_dir != second.run_dir
    assert Path(second.run_dir, "report.html").exists()
    changes = [
        lambda: pd.DataFrame(ROWS[2:], columns=["text", "label"]).to_csv("rows.csv"),
        lambda: save("llama", initializer_range=0.1),
        lambda: options.update(seed=1),
        lambda: monkeypatch.setattr(reuse, "code_stamp", lambda: "edited"),
        lambda: [path.write_bytes(b"cut") for path in (empty_cache / "runs").iterdir()],
        lambda: interp_probe.cache("clear"),
    ]
    for count, change in enumerate(changes, 2):
        change()
        interp_probe.explain(**options)
        assert len(ran) == count
