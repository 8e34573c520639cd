import random
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import sentences
from sklearn.metrics import roc_auc_score

import interp_probe
from interp_probe import InputError, render
from interp_probe.data.dataset import Labels
from interp_probe.model.sae_source import STARTER
from interp_probe.policies import QuiverPolicy
from interp_probe.probes import quiver, search
from interp_probe.probes.quiver import Contender, first_best, simplest_unbeaten
from interp_probe.results.base import Difference
from interp_probe.results.probes import MethodScores, Quiver
from interp_probe.support import stats

ROWS = sentences(240)


def test_the_papers_quiver_breaks_ties_as_it_says():
    saes = [
        Contender("wide", 1, (99, 128)),
        Contender("small_k", 1, (9, 16)),
        Contender("large_k", 1, (9, 128)),
    ]
    contenders = [*saes, Contender("mlp", 1), Contender("pca", 1), Contender("logistic", 0.99)]
    assert first_best(contenders).name == "pca"
    assert first_best(contenders, "sae").name == "large_k"


@pytest.mark.parametrize(("lead", "expected"), [(0.05, "logistic"), (1.0, "sae")])
def test_the_strict_quiver_needs_a_clear_lead(lead, expected):
    rng, y = np.random.default_rng(0), np.arange(400) % 2
    plain = y + rng.normal(size=400)
    contenders = [
        Contender(name, stats.auc(y, scores), sae, stats.placements(y, scores))
        for name, scores, sae in (
            ("logistic", plain, None),
            ("sae", plain + lead * y + 0.2 * rng.normal(size=400), (9, 16)),
        )
    ]
    assert simplest_unbeaten(contenders, Labels.of(y), QuiverPolicy()).name == expected


def test_probe_reports_every_method_and_saves_its_pick(cli):
    for name, rows in (("train", ROWS[:160]), ("test", ROWS[160:])):
        pd.DataFrame(rows, columns=["body", "kind"]).to_csv(f"{name}.csv")
    columns = ("--text-column", "body", "--label-column", "kind", "--positive", "animal")
    run = cli(
        "probe",
        "--data",
        "train.csv",
        "--test",
        "test.csv",
        *columns,
        "--layers",
        "0,3",
        "--out",
        "run",
        "--json",
    )
    names = ["logistic", "stack", "pca", "knn", "xgboost", "mlp", "sae_k16", "sae_k128", "tfidf"]
    assert [method["name"] for method in run["methods"]] == names
    assert all(method["test_auc"] > 0.95 for method in run["methods"])
    assert (run["quiver"]["verdict"], [row["layer"] for row in run["layers"]]) == (
        "no evidence",
        [0, 3],
    )

    shutil.move("run", "moved")
    scores = cli("predict", "moved", "--data", "test.csv", "--json")["scores"]
    assert [score > 0.5 for score in scores] == [label == "animal" for _, label in ROWS[160:]]


@pytest.mark.parametrize(
    ("method", "pool"),
    [("sae", "max"), ("xgboost", "mean"), ("attention", "last"), ("concat", "last")],
)
def test_predict_repeats_the_runs_own_test_score(method, pool):
    noisy = [(text, label if i % 5 else "animal") for i, (text, label) in enumerate(ROWS)]
    run = interp_probe.probe(data=noisy[:120], test=noisy[120:], methods=method, pool=pool, k=8)
    scores = interp_probe.predict(run["run_dir"], data=[text for text, _ in noisy[120:]])["scores"]
    auc = roc_auc_score([label == "vehicle" for _, label in noisy[120:]], scores)
    assert auc == pytest.approx(run["quiver"]["with_sae"]["test_auc"], abs=1e-3)


def test_predict_refuses_another_model(tiny):
    run = interp_probe.probe(data=ROWS[:60], model=tiny["llama"], methods="logistic")
    with pytest.raises(InputError, match="not the model"):
        interp_probe.predict(run["run_dir"], data=["a"], model=tiny["gemma2"])


def test_several_saes_are_probed_side_by_side():
    run = interp_probe.probe(data=ROWS, sae=["starter", STARTER], methods="sae", k=[2], binarise=0)
    assert [method["name"] for method in run["methods"]] == ["sae_k2", "sae2_k2"]


def test_repeated_rows_with_random_labels_score_at_chance(tiny):
    rng = random.Random(0)
    rows = [(text, rng.choice("ab")) for text, _ in sentences(1500)] * 3
    options = {"data": rows, "model": tiny["gpt2"], "methods": "knn,logistic", "pool": "mean"}
    for method in interp_probe.probe(**options)["methods"]:
        assert method["val_auc"] == pytest.approx(0.5, abs=0.07)
        assert method["test_auc"] == pytest.approx(0.5, abs=0.1)


def test_a_rare_class_works_or_gets_a_plain_message():
    rows = [(text, "yes" if i < 2 else "no") for i, (text, _) in enumerate(ROWS[:47])]
    assert interp_probe.probe(data=rows)["quiver"]["with_sae"]["name"] == "logistic"
    with pytest.raises(InputError, match="1 row labelled 'yes'"):
        interp_probe.probe(data=rows[1:])


@pytest.mark.parametrize("protocol", ["strict", "paper"])
def test_a_test_file_needs_both_classes(protocol):
    with pytest.raises(InputError, match="--test has 0 rows"):
        interp_probe.probe(data=ROWS[:100], test=ROWS[101::2], protocol=protocol)


def test_several_classes_go_one_against_the_rest():
    rows = [(text, "goat" if text.endswith("goat") else label) for text, label in ROWS]
    run = interp_probe.probe(data=rows, positive="goat", methods="logistic")
    assert run["task"]["negative"] == "not goat" and run["methods"][0]["test_auc"] > 0.95
    assert (Path(run["run_dir"]) / "report.html").exists()


@pytest.mark.parametrize(
    ("picked", "lead", "verdict", "said"),
    [
        ("sae", 1, "helped", "The SAE helped."),
        ("sae", -1, "hurt", "The SAE hurt."),
        ("sae", 0, "no evidence", "There is no evidence"),
        ("logistic", 1, "helped", "The SAE probe did better"),
        ("logistic", -1, "hurt", "The SAE probe did worse"),
        ("logistic", 0, "no evidence", "There is no evidence"),
    ],
)
def test_the_verdicts_words_agree_with_its_interval(picked, lead, verdict, said):
    rng, y = np.random.default_rng(0), np.arange(400) % 2
    sae, plain = (
        search.Tested(Labels.of(y), by * y + rng.normal(size=400)) for by in (1 + lead, 1)
    )
    gain = sae.against(plain)
    assert quiver.verdict(gain) == verdict
    names = {"with_sae": picked, "without_sae": "logistic", "best_sae": "sae"}
    picks = {key: MethodScores(name=name, test_auc=0.8, choice={}) for key, name in names.items()}
    stored = verdict if picked == "sae" else "no evidence"
    drawn = Quiver(**picks, verdict=stored, head_to_head=Difference.of(gain))
    assert render.probes._sae(drawn, "AUC").startswith(said)
