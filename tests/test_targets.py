"""Metrics, intervals, folds and probes for many classes, numbers, groups and weights."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import metrics
from sklearn.linear_model import Lasso, Ridge

from interp_probe.config import DataSettings
from interp_probe.data import splits
from interp_probe.data.dataset import Dataset, Labels, Task
from interp_probe.data.example import Example
from interp_probe.data.files import load_task, load_texts
from interp_probe.data.folds import strict_folds
from interp_probe.data.targets import Number
from interp_probe.probes import paths, search
from interp_probe.probes.mlp import MLPProbe
from interp_probe.probes.ranking import rank_latents
from interp_probe.probes.registry import PROBES
from interp_probe.probes.saving import load_probe, save_probe
from interp_probe.results.base import Columns
from interp_probe.shortcuts.cues import Cue

ARRAY_PROBES = ["logistic", "pca", "knn", "xgboost", "mlp", "sae"]


def draw(kind, rng, rows, size=1):
    """Labels and scores, in groups of `size` rows that share nearly everything."""
    shared = np.arange(rows) // size
    if kind == "number":
        y = rng.normal(size=rows)[shared]
        scores = 0.6 * y + 0.5 * rng.normal(size=rows)[shared]
        return search.Tested(Labels.of(y, Number(), shared), scores)
    y = shared % 4
    scores = np.eye(4)[y] + rng.normal(size=(rows, 4))[shared] + 0.1 * rng.normal(size=(rows, 4))
    return search.Tested(Labels.of(y, groups=shared), scores)


@pytest.mark.parametrize("seed", range(5))
def test_metrics_equal_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    number, many = draw("number", rng, 50), draw("many", rng, 50)
    assert number.metric == pytest.approx(metrics.r2_score(number.labels.y, number.scores))
    chances = many.labels.target.probabilities(many.scores)
    assert many.metric == pytest.approx(
        metrics.roc_auc_score(many.labels.y, chances, multi_class="ovr")
    )
    some = many.take(np.flatnonzero(many.labels.y < 3))  # a class is missing, as in a slice
    own = [
        metrics.roc_auc_score(some.labels.y == c, chances[many.labels.y < 3, c]) for c in range(3)
    ]
    assert some.metric == pytest.approx(np.mean(own))


@pytest.mark.parametrize("kind", ["number", "many"])
@pytest.mark.parametrize(("rows", "size"), [(100, 1), (600, 6)])
def test_intervals_cover_the_truth_even_in_groups(kind, rows, size):
    rng = np.random.default_rng(0)
    truth = draw(kind, rng, 200_000).metric
    found = [draw(kind, rng, rows, size).estimate for _ in range(500)]
    assert 0.92 <= np.mean([own.low <= truth <= own.high for own in found]) <= 0.985


@pytest.mark.parametrize("name", ARRAY_PROBES)
@pytest.mark.parametrize("kind", ["multiclass", "number"])
def test_every_probe_learns_every_target_and_is_saved(name, kind):
    rng, y = np.random.default_rng(0), np.arange(240) % 3
    X = np.maximum(rng.normal(size=(240, 6)) + 4 * np.eye(6)[y], 0)
    labels = Labels.of(y) if kind == "multiclass" else Labels.of(1e4 - 300.0 * y, Number())
    name = "ridge" if (name, kind) == ("logistic", "number") else name
    fitted = search.fit(PROBES[name].build(draws=2), X[:150], labels.first(150))
    save_probe(fitted.probe, name, Path("probe"), {})
    scores = load_probe(Path("probe"))[0].decision_function(X[150:])
    np.testing.assert_allclose(
        scores, fitted.probe.decision_function(X[150:]), rtol=1e-5, atol=1e-5
    )
    assert min(fitted.validation, search.Tested(labels.take(range(150, 240)), scores).metric) > 0.75


@pytest.mark.parametrize("name", ["logistic", "ridge", "sae"])
def test_validation_is_at_chance_on_noise(name):
    rng, found = np.random.default_rng(0), []
    for _ in range(20):
        y = rng.permutation(120) % 3
        labels = Labels.of(y * 1.0, Number()) if name == "ridge" else Labels.of(y)
        fitted = search.fit(PROBES[name].build(), rng.normal(size=(120, 30)), labels)
        found.append(fitted.validation - labels.target.chance)
    assert -0.06 < np.mean(found) < 0.02


@pytest.mark.parametrize("name", ARRAY_PROBES)
def test_weights_decide_which_rows_a_probe_follows(name):
    rng, heeded = np.random.default_rng(0), np.arange(400) < 150
    X = rng.normal(size=(400, 3))
    y = (X[:, 0] > 0) == heeded
    probe = PROBES[name].build(neighbours=25).fit(X, y, sample_weight=np.where(heeded, 2, 0.02))
    assert np.mean(probe.predict(X) == (X[:, 0] > 0)) > 0.8


def test_the_regression_paths_equal_scikit_learn():
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(80, 10)), rng.uniform(0.5, 2, 80)
    y = 100 + 20 * X[:, 0] + 10 * rng.normal(size=80)
    labels, Cs = Labels.of(y, Number(), weights=weights), [1, 0.01, 0.1]
    for C, ridge, lasso in zip(
        Cs, paths.l2_path(X, labels, Cs), paths.l1_path(X, labels, Cs), strict=True
    ):
        oracles = (Ridge(1 / C), Lasso(y.std() / C / weights.sum()))
        for (w, b), oracle in zip((ridge, lasso), oracles, strict=True):
            np.testing.assert_allclose(X @ w + b, oracle.fit(X, y, weights).predict(X), atol=0.05)


def test_each_class_gets_latents_of_its_own():
    y = np.arange(90) % 3
    X = np.column_stack([*[(y == 0) * 9.0] * 5, (y == 1) * 9.0, (y == 2) * 9.0])
    assert set(rank_latents(sparse.csr_array(X), Labels.of(y))[:3]) == {0, 5, 6}


def test_ctrl_c_in_the_mlp_is_not_swallowed(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("sklearn.neural_network.MLPClassifier._backprop", interrupt)
    with pytest.raises(KeyboardInterrupt):
        MLPProbe().fit(np.eye(4), [0, 1, 0, 1])


@pytest.mark.parametrize("seed", range(30))
def test_no_group_straddles_a_split_or_fold_and_every_class_is_trained_on(seed):
    rng = np.random.default_rng(seed)
    groups = rng.integers(0, rng.integers(16, 60), 120)
    y = [rng.integers(0, 2, 120), rng.permutation(np.arange(120) ** 2 // 4000), groups % 4][
        seed % 3
    ]
    labels = (
        Labels.of(y + rng.random(120), Number(), groups)
        if seed % 5 == 0
        else Labels.of(y, groups=groups)
    )
    data = Dataset.build([f"w{i}" for i in range(120)], labels, columns={"g": groups.astype(str)})
    split = splits.split(Task("t", None, data, columns=Columns(group="g")), seed=seed)
    assert len(split.train) + len(split.test) == 120 and len(split.test) >= 10
    sides = [(split.train.rows, split.test.rows)]
    sides += [
        (split.train.rows[a], split.train.rows[b]) for a, b in strict_folds(split.train, seed)
    ]
    assert len(sides) > 2
    for train, held in sides:
        assert not set(groups[train]) & set(groups[held])
        assert seed % 5 == 0 or set(y[train]) == set(y)


def test_questions_on_one_passage_are_not_copies_of_each_other():
    passages = [" ".join(f"w{p}x{i}" for i in range(80)) for p in range(20)]
    rows = [Example([("a", passages[i % 20]), ("b", f"q{i} r{i}")]) for i in range(60)]
    data = Dataset.build(rows, Labels.of(np.arange(60) % 2))
    assert (
        splits.split(Task("t", None, data.first(40), test=data.take(range(39, 60)))).sizes.test
        == 20
    )


def test_an_example_keeps_its_segments_through_edits_and_pickling():
    chat = Example([("user", "Hi pal!"), ("assistant", "Bye pal!")], is_chat=True)
    assert pickle.loads(pickle.dumps(chat)) == chat != Example(chat.segments)
    assert Cue("phrase", "pal").remove(chat).segments == (("user", "Hi!"), ("assistant", "Bye!"))
    assert Cue("end", "!").remove(chat).segments == (("user", "Hi pal!"), ("assistant", "Bye pal"))


def test_every_form_of_file_gives_the_same_chats():
    said = ['He said "no", it\'s\nover', "客厅"]
    frame = pd.DataFrame({"Messages": [[{"role": "user", "content": text}] for text in said]})
    frame.to_csv("python.csv")
    frame.to_excel("book.xlsx")
    frame.to_parquet("table.parquet")
    frame.to_json("lines.jsonl", orient="records", lines=True)
    frame.map(pd.io.json.ujson_dumps).to_csv("json.csv", sep=";")
    expected = [Example([("user", text)], is_chat=True) for text in said]
    for source in [*Path().iterdir(), pd.read_parquet("table.parquet"), frame["Messages"]]:
        assert load_texts(source) == expected
    Path("one.jsonl").write_text('{"messages": [{"role": "user", "content": "客厅"}]}', "utf-8")
    assert load_texts("one.jsonl") == expected[1:]
    quoting = ['[{"role": "user", "content": "Hi"}]', "Hello"]
    assert load_texts(quoting) == quoting


@pytest.mark.parametrize("written", [["-1.5", "2e3"], [" −1,5", "2000"], [-1.5, 2000]])
def test_numbers_are_read_as_spreadsheets_write_them(written):
    task = load_task(DataSettings(data={"text": ["a", "b"], "label": written}, target="number"))
    assert task.data.y.tolist() == [-1.5, 2000]


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_weighted_metrics_are_those_of_scikit_learn(classes):
    rng = np.random.default_rng(classes)
    y = rng.integers(classes, size=90) if classes else rng.normal(size=90)
    weights, noise = rng.exponential(size=90), rng.normal(size=90).round(1)
    labels = Labels.of(y, None if classes else Number(), weights=weights)
    if classes == 3:
        scores = np.eye(3)[y] + rng.normal(size=(90, 3))
        chances = labels.target.probabilities(scores)
        expected = metrics.roc_auc_score(y, chances, multi_class="ovr", sample_weight=weights)
    else:
        scores, oracle = y + noise, metrics.roc_auc_score if classes else metrics.r2_score
        expected = oracle(y, scores, sample_weight=weights)
    assert labels.estimate(labels.contributions(scores)).value == pytest.approx(expected)
