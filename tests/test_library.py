"""Models, saved probes and results as objects; users' own activations, estimators and checks."""

import copy
import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from conftest import sentences
from safetensors.torch import save_file
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import Ridge
from sklearn.svm import LinearSVC

import interp_probe
from interp_probe import InputError
from interp_probe.checks import registry as checks
from interp_probe.checks.labels import LabelResult
from interp_probe.policies import AuditPolicy
from interp_probe.probes import registry
from interp_probe.probes.base import Probe
from interp_probe.results.audit import Finding

ROWS = sentences(160)
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
TEMPLATE = "{% for m in messages %}<{{ m.role }}>\n{{ m.content | trim }}</end>\n{% endfor %}"


def arrays(rows=200, classes=2):
    rng, y = np.random.default_rng(0), np.arange(rows) % classes
    return (rng.normal(size=(rows, 12)) + 3 * np.eye(12)[y]).astype(np.float32), y


@pytest.fixture
def silent(capfd):
    """Nothing is printed, and nothing appears in the working folder."""
    yield
    assert capfd.readouterr() == ("", "") and not list(Path().iterdir())


def test_a_model_gives_activations_latents_tokens_and_matches(silent):
    model, text = interp_probe.Model(), "We all sat down in the living room"
    assert model.activations([text, "Hi"]).shape == (2, 768)
    tokens, peaks = model.tokens(text), model.latents(text).toarray()[0]
    assert "".join(token["token"] for token in tokens) == text
    for latent in np.flatnonzero(peaks):
        assert peaks[latent] == max(token["latents"].get(latent, 0) for token in tokens)
    best = model.search("dogs", k=3)[0]["id"]
    dogs, vans = model.latents(["She has two dogs", "She has two vans"])[:, [best]].toarray()
    assert dogs > 5 * vans


@pytest.mark.parametrize("role", [None, "user", "assistant"])
@pytest.mark.parametrize("template", [TEMPLATE, None])
def test_a_chat_is_read_through_its_template_and_a_role_pools_its_own_words(tiny, role, template):
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny["llama"])
    network = transformers.AutoModel.from_pretrained(tiny["llama"])
    tokenizer.chat_template = template
    for own in (tokenizer, network):
        own.save_pretrained("model")
    turns = [("user", "user"), ("assistant", "Red fox"), ("user", "Blue sky")]
    chat = [{"role": who, "content": said} for who, said in turns]
    pieces = []
    for who, said in turns:
        after = [("</end>\n", None)] if template else [("\n", None)]
        pieces += (
            [(f"<{who}>\n", None), (said, who)]
            if template
            else [(f"{who}:", None), (f" {said}", who)]
        )
        pieces += after
    pieces = pieces if template else pieces[:-1]
    batch = tokenizer("".join(text for text, _ in pieces), return_offsets_mapping=True)
    owners = [who for text, who in pieces for _ in text]
    wanted = [role in (None, owners[start]) for start, _ in batch["offset_mapping"]]
    ids = torch.tensor([[tokenizer.bos_token_id, *batch["input_ids"]]])
    expected = network(ids, output_hidden_states=True).hidden_states[2][0, 1:][wanted].detach()

    model = interp_probe.Model("model", hook="blocks.1.hook_resid_post", dtype="float32", role=role)
    np.testing.assert_allclose(model.activations([chat])[0], expected.mean(0), atol=1e-4)
    np.testing.assert_allclose(model.activations([chat], "last")[0], expected[-1], atol=1e-4)


def test_a_long_reply_does_not_push_the_role_out(tiny):
    chat = [{"role": "user", "content": "A fox"}, {"role": "assistant", "content": "no " * 99}]
    model = interp_probe.Model(tiny["gpt2"], role="user", max_tokens=16)
    np.testing.assert_array_equal(*model.activations([chat, chat[:1]]))
    assert model.activations([chat]).any()


def test_an_encoder_pools_cls_and_reads_a_pair_as_transformers_does():
    model = interp_probe.Model(ENCODER, hook="blocks.5.hook_resid_post", dtype="float32")
    tokenizer = transformers.AutoTokenizer.from_pretrained(ENCODER)
    network = transformers.AutoModel.from_pretrained(ENCODER)
    for rows in (["A dog barks.", "Hi"], [("A dog barks.", "It is loud."), ("Hi", "Bye now")]):
        for row, found in zip(rows, model.activations(rows, "cls"), strict=True):
            batch = tokenizer([row], return_tensors="pt")
            np.testing.assert_allclose(found, network(**batch)[0][0, 0].detach(), atol=1e-4)


@pytest.mark.parametrize("method", ["logistic", "pca"])
def test_a_loaded_probe_has_its_direction_in_the_models_space(method, capfd):
    run = interp_probe.probe(data=ROWS, positive="animal", methods=method, pool="mean", out="run")
    texts = ["We saw a lamb", "We saw a lorry", "It rained", "Who is there?"]
    expected = interp_probe.predict("run", data=texts, out="scores")
    before, _ = set(Path().rglob("*")), capfd.readouterr()
    probe = interp_probe.load(run["run_dir"])
    assert probe.predict_proba(texts)[:, 1].tolist() == expected["scores"]
    assert probe.predict(texts).tolist() == expected["predictions"] and probe.threshold == 0.5
    X = interp_probe.Model().activations(texts, probe.pool)
    assert np.ptp(probe.decision_function(X) - X @ probe.direction) < 1e-3
    probe.threshold = 1
    assert set(probe.predict(texts)) == {"vehicle"}
    assert set(Path().rglob("*")) == before and capfd.readouterr() == ("", "")


def test_own_activations_and_estimators_stay_in_memory(silent):
    X, y = arrays(classes=3)
    methods = ["logistic", LinearSVC(), LinearSVC(C=0.01), RandomForestClassifier(10)]
    run = interp_probe.probe(data={"activations": torch.tensor(X), "label": y}, methods=methods)
    names = ["logistic", "LinearSVC", "LinearSVC_2", "RandomForestClassifier"]
    assert run.to_frame()["name"].tolist() == names and run.to_frame()["test_auc"].min() > 0.9
    probe = interp_probe.load(run)
    assert probe.direction.shape == (3, 12) and np.mean(probe.predict(X) == y.astype(str)) > 0.9
    number = {"data": {"activations": X, "label": 5 * X[:, 0]}, "target": "number"}
    assert interp_probe.probe(**number, methods=Ridge()).methods[0].test_r2 > 0.99
    for options, said in (
        ({"methods": LinearSVC()}, "cannot predict a number"),
        ({"methods": "sae"}, "needs texts"),
        ({"hook": "h"}, "Leave out --hook"),
    ):
        with pytest.raises(InputError, match=said):
            interp_probe.probe(**number, **options)
    with pytest.raises(InputError, match="5 activations each.*12"):
        probe.predict(X[:, :5])


def test_every_file_of_activations_gives_the_same_run(cli):
    X, y = arrays()
    X = torch.tensor(X).bfloat16()
    np.save("X.npy", X.float().numpy())
    np.save("y.npy", y)
    np.savez("both.npz", X=X.float().numpy(), y=y)
    save_file({"activations": X, "label": torch.tensor(y)}, "both.safetensors")
    pd.DataFrame({"label": y}).to_csv("y.csv")
    pd.DataFrame({"activations": list(X.float().numpy()), "label": y}).to_parquet("both.parquet")
    sources = [["both.npz"], ["both.safetensors"], ["both.parquet"]]
    sources += [[labels, "--activations", "X.npy"] for labels in ("y.npy", "y.csv")]
    runs = [cli("probe", "--data", *own, "--methods", "logistic", "--json") for own in sources]
    assert all(run["methods"] == runs[0]["methods"] for run in runs)
    said = cli("predict", runs[0]["run_dir"], "--data", "X.npy", "--json")["predictions"]
    assert np.mean(np.array(said, int) == y) > 0.9 and "activations" in cli(
        "report", runs[0]["run_dir"]
    )
    assert "needs texts" in cli("audit", "--data", "both.npz", code=2)


def test_wrong_activations_name_the_row():
    X, y = arrays()
    broken = X.copy()
    broken[6, 2] = np.nan
    for data, said in (
        ({"activations": broken, "label": y}, "row 7 .*finite"),
        ({"activations": X[:, None], "label": y}, r"\(1, 12\).*pooled"),
        ({"activations": X, "label": y[1:]}, "200.*199"),
    ):
        with pytest.raises(InputError, match=said):
            interp_probe.probe(data=data)


def test_a_run_is_its_record_and_a_typed_result(animals):
    run = interp_probe.prune(**animals)
    assert json.loads(json.dumps(run)) == run == interp_probe.report(run.run_dir)
    assert run.kept == run["kept"] and run.latents[0].scores["floor"].low >= 0
    assert run.to_frame()["id"].tolist() == [latent["id"] for latent in run["latents"]]
    assert run.to_frame("controls")["name"][0] == "recommended" and run.policy["moved"] == 0.15
    for again in (pickle.loads(pickle.dumps(run)), copy.deepcopy(run)):
        assert again == run and again.controls == run.controls


class MeanDifference(Probe):
    def fit_head(self, Z, labels):
        low, high = (Z[labels.y == code].mean(axis=0) for code in (0, 1))
        self.axis_, self.centre_ = high - low, (high + low) / 2

    def head(self, Z):
        return (Z - self.centre_) @ self.axis_


def test_one_registration_adds_a_probe_that_runs_competes_and_saves(cli, request):
    request.addfinalizer(lambda: [registry.PROBES.pop(name) for name in ("means", "svm")])
    registry.register(registry.ProbeSpec("means", MeanDifference, targets=["binary"]))
    registry.register(registry.ProbeSpec("svm", LinearSVC, space={"C": [1e-9, 1]}))
    X, y = arrays()
    np.savez("rows.npz", activations=X, label=y)
    run = cli("probe", "--data", "rows.npz", "--methods", "means,svm", "--json")
    assert run["quiver"]["with_sae"]["name"] == "means"
    assert run["methods"][1]["choice"] == {"estimator__C": 1}
    assert np.mean(interp_probe.load(run["run_dir"]).predict(X) == y.astype(str)) > 0.9


def test_one_registration_adds_a_check_with_its_needs(monkeypatch):
    monkeypatch.setattr(checks, "CHECKS", dict(checks.CHECKS))
    few = checks.Need(lambda data: len(data.texts) < 200, "there are too many texts")

    @checks.check("goats", [few], after=["label errors"])
    def goats(data, earlier):
        rows = ["goat" in text for text in data.task.data.examples]
        said = f"{sum(rows)} goats, {checks.result_of(earlier, LabelResult).summary.flagged} flags."
        finding = Finding(kind="goats", severity="high", summary=said, advice="Count them.")
        return checks.CheckResult([finding], {"goat": rows})

    run = interp_probe.audit(data=ROWS, quick=True)
    count = pd.read_csv(Path(run.run_dir, "rows.csv"))["goat"].sum()
    assert f"{count} goats, 0 flags." in Path(run.run_dir, "report.html").read_text() and count
    assert run.policy == AuditPolicy().thresholds()
    skipped = interp_probe.audit(data=sentences(240), quick=True).checks
    assert {check.name: check.why for check in skipped}["goats"] == "there are too many texts"
