import json
import random
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import ANIMAL_TASK, ANIMALS, sentences
from sklearn.metrics import average_precision_score

import interp_probe
from interp_probe import Unfinished
from interp_probe.checks import noise, registry, views
from interp_probe.data.copies import near_groups
from interp_probe.model import hub

ROWS = sentences(240)
OTHER = {"animal": "vehicle", "vehicle": "animal"}


def audit(data, **options):
    return interp_probe.audit(
        **{"data": data, "description": ANIMAL_TASK, "positive": "animal"} | options
    )


def found(run, kind, severity=None):
    return [f for f in run["findings"] if f["kind"] == kind and severity in (None, f["severity"])]


def rows_of(run):
    return pd.read_csv(Path(run["run_dir"], "rows.csv"), keep_default_na=False)


@pytest.fixture
def only(monkeypatch):
    return lambda *names: monkeypatch.setattr(
        registry, "CHECKS", {name: registry.CHECKS[name] for name in names}
    )


def test_clean_data_is_quiet_and_the_self_check_says_what_that_is_worth():
    run = audit(ROWS, fail_on="high")
    assert not found(run, "label_errors") and not rows_of(run)["flagged"].any()
    assert (
        run["self_check"]["cue_found"]
        and run["self_check"]["flips_flagged"] >= 0.8 * run["self_check"]["flips"]
    )
    assert {check["name"] for check in run["checks"] if check["status"] != "ran"} == {
        "leakage",
        "shifted set",
        "class names",
        "judges",
    }


def test_a_shortcut_is_proven_and_rows_against_it_are_not_called_wrong():
    marked = [
        (text + "!" * ((label == "animal") == (i % 20 > 1)), label)
        for i, (text, label) in enumerate(ROWS)
    ]
    with pytest.raises(Unfinished, match="--fail-on high") as caught:
        audit(marked, fail_on="high")
    run = caught.value.record
    (shortcut,) = found(run, "shortcut", "high")
    assert '"!"' in shortcut["summary"]
    assert shortcut["details"]["auc"] == pytest.approx(0.9, abs=0.06)
    rows = rows_of(run)
    assert rows["against_shortcut"].tolist() == [i % 20 <= 1 for i in range(240)]
    assert not rows["flagged"].any()


def test_a_quick_audit_finds_a_shortcut_and_wrong_labels_with_one_model(monkeypatch):
    loaded, locate = set(), hub.locate
    monkeypatch.setattr(hub, "locate", lambda name, *_: loaded.add(name) or locate(name))
    wrong = np.arange(240) % 23 == 0
    rows = [
        (text, OTHER[label] if w else label) for (text, label), w in zip(ROWS, wrong, strict=True)
    ]
    rows = [
        (text + "!" * (label == "animal" and i % 10 < 4), label)
        for i, (text, label) in enumerate(rows)
    ]
    run = audit(rows, quick=True)
    assert '"!"' in found(run, "shortcut")[0]["summary"] and len(loaded) == 1
    assert average_precision_score(wrong, rows_of(run)["label_error_score"]) > 0.8
    with pytest.raises(interp_probe.InputError, match="--quick or --preset"):
        audit(rows, quick=True, preset="starter")


def test_the_edit_test_shows_when_a_probe_leans_on_the_cue(only):
    only("surface shortcuts")
    rows = [
        (text + "!" * (i % 4 > 1), ["vehicle", "animal"][i % 4 > 1])
        for i, (text, _) in enumerate(ROWS)
    ]
    (shortcut,) = audit(rows)["findings"]
    assert shortcut["details"]["dense_leans"] and shortcut["details"]["edit_test"]["change"] > 0.8


def test_shuffled_labels_give_no_shortcut(only):
    only("surface shortcuts", "latent shortcuts")
    labels = random.Random(0).sample([label for _, label in ROWS], len(ROWS))
    assert not audit([(text + "!" * (i % 2), labels[i]) for i, (text, _) in enumerate(ROWS)])[
        "findings"
    ]


def test_a_description_tells_the_task_from_an_artefact(only):
    only("surface shortcuts")
    rows = [(text, "yes" if text.endswith("dog") else "no") for text, _ in sentences(600)]
    fitting = audit(rows, positive="yes", description="The text is about dogs.")
    assert "dog" in fitting.task_cues[0] and not fitting.findings
    unrelated = audit(rows, positive="yes", description="The writer is angry.")
    assert "dog" in found(unrelated, "shortcut", "high")[0]["summary"]


def test_flipped_labels_are_found_explained_and_cleaned_away():
    wrong = [i % 15 == 0 for i in range(240)]
    frame = pd.DataFrame(
        [(t, OTHER[y] if bad else y) for (t, y), bad in zip(ROWS, wrong, strict=True)],
        columns=["text", "label"],
    )
    pd.concat([frame, frame[1:3]]).assign(note="=1").to_csv("data.csv", index=False)
    before = Path("data.csv").read_bytes()
    run = audit("data.csv", cleaned=True)
    rows = rows_of(run)
    assert rows["row"].tolist() == list(range(242)) and Path("data.csv").read_bytes() == before
    assert average_precision_score(wrong, rows["label_error_score"][:240]) > 0.95
    assert 1 / 30 < run["labels"]["estimated_rate"] <= 1 / 15
    worst = run["review"][0]
    assert worst["suggested"] == ROWS[worst["row"]][1] and "latent" in worst["reason"]
    assert ROWS[worst["row"]][0].split()[-1] in worst["reason"]
    kept = [
        json.loads(line) for line in Path(run["run_dir"], "cleaned.jsonl").read_text().splitlines()
    ]
    assert rows["flagged"].sum() == rows["flagged"][:240][wrong].sum() >= 12
    unflagged = frame[~rows["flagged"][:240]]
    assert kept == unflagged.assign(note="=1").to_dict("records")


@pytest.mark.slow
def test_a_keyword_that_is_the_task_still_shows_up_wrong_labels():
    texts = [text for text, _ in sentences(400, things=(["dog"], ["van", "bus", "car"]))]
    wrong = np.arange(400) % 21 == 0
    labels = np.array([text.endswith("dog") for text in texts]) ^ wrong
    run = audit({"text": texts, "label": labels * 1}, description=None, positive=None)
    assert found(run, "shortcut", "high")
    assert average_precision_score(wrong, rows_of(run)["label_error_score"]) > 0.9


def test_more_than_two_classes():
    rows = [(text, "pet" if text.split()[-1] in ANIMALS[:2] else label) for text, label in ROWS]
    rows[0] = (rows[0][0], "pet")
    run = audit(rows, positive=None)
    assert (run["review"][0]["row"], run["review"][0]["suggested"]) == (0, "vehicle")


def test_repeats_conflicts_leaks_and_broken_texts(only):
    only("duplicates", "conflicts", "leakage", "imbalance", "empty or cut-off texts")
    cut = [(f"{i} {text * 5}"[:150], "animal") for i, (text, _) in enumerate(ROWS[:20])]
    data = [
        *ROWS[1::2],
        *ROWS[:20:2],
        ROWS[1],
        (ROWS[3][0], "vehicle"),
        (" ", "animal"),
        (ROWS[5][0].upper() + "!", "animal"),
        *cut,
    ]
    run = audit(data, test=[ROWS[1], ROWS[200], ("Something else altogether", "animal")])
    assert found(run, "duplicates")[0]["details"] == {"rows": 2}
    assert found(run, "conflicts")[0]["details"] == {"set": "data", "texts": 1, "rows": 2}
    assert found(run, "leakage", "high")[0]["details"]["exact"] == 1
    assert all(found(run, kind) for kind in ("near_duplicates", "imbalance", "empty", "cut_off"))


def test_known_faults_in_the_benchmark(only):
    only("conflicts", "leakage", "shifted set")
    run = interp_probe.audit(tasks="130,90,136")
    high = {
        (f["task"].split("_")[0], f["kind"]) for f in run["findings"] if f["severity"] == "high"
    }
    assert high == {("130", "leakage"), ("90", "conflicts"), ("90", "shift")}


def test_a_failed_check_never_reads_as_a_quiet_one(monkeypatch):
    monkeypatch.setattr(
        registry, "CHECKS", {"arithmetic": registry.Check("arithmetic", lambda *_: 1 / 0)}
    )
    with pytest.raises(Unfinished, match="arithmetic") as caught:
        audit(ROWS)
    page = Path(caught.value.record["run_dir"], "report.html").read_text()
    assert "Failed: arithmetic" in page and "found nothing" not in page


def test_judges_vote_blind_and_an_llm_reads_the_classes(llm):
    def vote(asked):
        return {
            "labels": [
                "animal" if text.split()[-1] in ANIMALS else "vehicle" for text in asked.numbered
            ]
        }

    def propose(asked):
        return {
            "calls": [
                ("submit", {"description": "Done."})
                if asked.turn
                else ("test_cue", {"text": "saw", "kind": "phrase"})
            ]
        }

    misnamed = {
        "classes": [
            {"id": "class_0", "about": "Boats.", "fits": False},
            {"id": "class_1", "about": "Cars.", "fits": True},
        ]
    }
    llm.script |= {"vote": vote, "classes": lambda asked: misnamed}
    llm.script["agent"] = lambda asked: (
        propose(asked)
        if "shortcuts" in asked.system
        else {"calls": [("submit", {"description": "Same."})]}
    )
    rows = [(text, OTHER[label] if i % 15 == 0 else label) for i, (text, label) in enumerate(ROWS)]
    run = audit(rows, llm=llm.name, judges=llm.name, agent=True)
    assert (
        "overturns 16 of" in found(run, "judges")[0]["summary"]
        and "Boats" in found(run, "class_names")[0]["summary"]
    )
    logistic = run["judges"]["probes"][0]
    assert logistic["voted"] > logistic["original"] and logistic["disputed"] > 0.8
    assert run["agent"][0]["result"] == {"in_class": 1, "in_others": 1, "new": False}


@pytest.mark.parametrize("size", [1, 4, 40])
@pytest.mark.parametrize("landmarks", [1000, 30])
def test_held_out_scores_equal_refitting_without_the_row_or_its_group(monkeypatch, landmarks, size):
    monkeypatch.setattr(views, "LANDMARKS", landmarks)
    monkeypatch.setattr(views, "PENALTIES", (0.5,))
    rng = np.random.default_rng(0)
    X, y = views._unit(rng.normal(size=(60, 10)).astype(np.float32)), rng.integers(0, 2, 60)
    kernel, targets = np.exp(X @ X.T - 1).astype(float), y - y.mean()
    some = kernel[:, :landmarks]
    kernel = some @ np.linalg.solve(some[:landmarks], some.T)
    groups = rng.permutation(60) // size
    for row, score in enumerate(views.KernelRidge(X).held_out(np.eye(2)[y], groups)[:, 1]):
        rest = groups != groups[row]
        weights = np.linalg.solve(kernel[rest][:, rest] + 0.5 * np.eye(rest.sum()), targets[rest])
        assert score == pytest.approx(kernel[row, rest] @ weights, abs=2e-3)


def test_the_noise_model_recovers_a_rate_for_each_class():
    rng = np.random.default_rng(0)
    truth = rng.integers(0, 2, 6000)
    y = truth ^ (rng.random(6000) < np.array([0.02, 0.2])[truth])
    signal = 4 * (truth - 0.5) + rng.normal(size=6000)
    model = noise.fit(np.stack([-signal, signal], axis=1)[None], y)
    assert 1 - model.mixture.diagonal() == pytest.approx([0.2 / 1.18, 0.02 / 0.82], abs=0.02)


@pytest.mark.parametrize("strength", [0, 0.5, 1, 2])
def test_rarity_is_no_evidence_against_a_label(strength):
    rng, y, lost = np.random.default_rng(0), (np.arange(250) < 10) * 1, []
    for _ in range(10):
        signals = strength * y + rng.normal(size=(3, 250))
        model = noise.fit(np.stack([-signals, signals], axis=2), y)
        lost.append(np.mean(model.posterior(np.eye(2)[y])[y == 1, 0] > 0.5))
    assert np.mean(lost) < 0.05


@pytest.mark.parametrize("every", [2, 30])
def test_labels_that_the_text_does_not_predict_are_said_to_be_so_and_all_kept(every):
    labels = random.Random(0).sample([int(i % every == 0) for i in range(240)], 240)
    run = interp_probe.audit(
        data={"text": [t for t, _ in ROWS], "label": labels}, quick=True, cleaned=True
    )
    assert (
        run["cleaned_rows"] == 240
        and found(run, "unpredictable")
        and not found(run, "label_errors")
    )
    assert "These labels cannot be predicted" in Path(run["run_dir"], "report.md").read_text()


def test_consistent_mistakes_get_no_more_than_a_lower_bound():
    wrong = [text.endswith(("goat", "horse")) or i % 40 == 0 for i, (text, _) in enumerate(ROWS)]
    rows = [(t, OTHER[y] if bad else y) for (t, y), bad in zip(ROWS, wrong, strict=True)]
    (finding,) = found(audit(rows, quick=True), "label_errors")
    assert finding["details"]["estimated_rate"] < np.mean(wrong) / 2
    assert "at least" in finding["summary"] and "many times higher" in finding["summary"]


def test_texts_of_one_fixed_length_were_not_cut_off(only):
    only("empty or cut-off texts")
    assert not audit([(f"{i:040b}", label) for i, (_, label) in enumerate(ROWS)])["findings"]


def test_a_leak_is_found_in_an_unspaced_script(only):
    only("leakage")
    rng, kana = random.Random(0), [chr(code) for code in range(0x3042, 0x3094)]
    rows = [("".join(rng.choices(kana, k=20)), i % 2) for i in range(60)]
    test = [(text + "ね", y) for text, y in rows[:10]] + [(text[::-1], y) for text, y in rows[:10]]
    assert (
        found(interp_probe.audit(data=rows, test=test, quick=True), "leakage")[0]["details"]["near"]
        == 10
    )


@pytest.mark.parametrize(
    "options",
    [
        {"tasks": 117, "description": "x"},
        {"tasks": 117, "cleaned": True},
        {"tasks": 117, "test": ROWS},
        {"data": ROWS, "protocol": "paper"},
        {"data": ROWS, "corpus": "nowhere.txt"},
        {"data": ROWS, "quick": True, "corpus": ["a"]},
    ],
)
def test_no_option_is_ignored(options):
    with pytest.raises(interp_probe.InputError, match=f"{list(options)[-1]}|nowhere"):
        interp_probe.audit(**options)


def test_near_groups_agree_with_comparing_every_pair():
    rng = random.Random(0)
    texts = [" ".join(str(rng.randrange(999)) for _ in range(40)) for _ in range(200)]
    copies = [f"{text} tail" for text in texts[:50]]
    assert near_groups([*texts, *copies, "", "!"]).tolist() == [*range(200), *range(50), 250, 251]
