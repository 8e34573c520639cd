"""Many classes, numbers, pairs, chats, groups and slices, through the commands."""

import json
import random
from pathlib import Path

import pandas as pd
import pytest
import small_models
from conftest import ANIMALS, VEHICLES, sentences
from sklearn import metrics

import interp_probe
from interp_probe import InputError
from interp_probe.data.example import Example
from interp_probe.model.templates import render

FOODS = ["pie", "soup", "salad", "cake", "pizza", "sandwich", "lemon", "sausage"]
FOOD = [(text, "food") for text, _ in sentences(100, 1, (FOODS[:4], FOODS[4:]))]
THREE = sentences(120) + FOOD[:60]
TWO = sentences(160)


def report(run):
    return Path(run.run_dir, "report.md").read_text(encoding="utf-8")


def weights(count=150):
    """A number that the last word sets."""
    rng = random.Random(0)
    return [(t, 40 * (y == "vehicle") + 500 + rng.gauss(0, 3)) for t, y in sentences(count)]


def pairs(count=160, leaky=False):
    """The label is whether both sides saw one kind of thing; or, if `leaky`, the second's kind."""
    rng, seconds = random.Random(0), sentences(count, seed=1)
    rng.shuffle(seconds)
    rows = []
    for (first, a), (second, b) in zip(sentences(count), seconds, strict=True):
        rows.append(
            {"claim": first, "reply": second, "label": int(b == ("animal" if leaky else a))}
        )
    return rows


def chats(count=120):
    """The user's words set the label. The assistant's, which come first, are noise."""
    rows = pairs(count, leaky=True)
    turns = (("assistant", "claim"), ("user", "reply"))
    return [
        {"messages": [{"role": r, "content": row[key]} for r, key in turns], "label": row["label"]}
        for row in rows
    ]


def test_many_classes_are_probed_and_predicted_as_scikit_learn_would_score_them(cli):
    rng = random.Random(0)
    rows = [(t, y if rng.random() < 0.8 else rng.choice(THREE)[1]) for t, y in THREE]
    rng.shuffle(rows)
    for name, part in (("train", rows[:120]), ("test", rows[120:])):
        pd.DataFrame(part, columns=["text", "label"]).to_csv(f"{name}.csv", index=False)
    files = ("--data", "train.csv", "--test", "test.csv")
    run = cli("probe", *files, "--methods", "logistic,sae,tfidf", "--out", "run", "--json")
    said = cli("predict", "run", "--data", "test.csv", "--json")
    truth, picked = [y for _, y in rows[120:]], run["quiver"]["with_sae"]
    assert run["split"]["test"] == 60 and run["task"]["labels"] == ["animal", "food", "vehicle"]
    assert picked["test_accuracy"] == metrics.accuracy_score(truth, said["predictions"]) > 0.7
    auc = metrics.roc_auc_score(truth, said["scores"], multi_class="ovr")
    assert picked["test_auc"] == pytest.approx(auc, abs=1e-3)
    assert run["confusion"]["test"] == metrics.confusion_matrix(truth, said["predictions"]).tolist()
    shown = cli("report", "run")
    assert "Confusion matrix" in shown and '"text" for the texts; "label" for the labels' in shown


def test_a_stray_label_is_named_and_not_taken_for_a_class():
    with pytest.raises(InputError, match="1 row labelled 'aminal'.*stray"):
        interp_probe.probe(data=[*TWO, ("I saw a cow", "aminal")])


def test_latents_and_directions_are_explained_for_each_class(background):
    run = interp_probe.explain(data=[*TWO, *FOOD], corpus=background, k=6, dense=True)
    assert {card.contrast for card in run.latents} <= set(run.task.labels)
    assert all(list(card.by_class) == run.task.labels for card in run.latents)
    words = {"animal": ANIMALS, "food": FOODS, "vehicle": VEHICLES}
    for card in [run.dense, *run.dense_others]:
        assert {own.token.strip() for own in card.tokens.highest[:3]} & {*words.pop(card.contrast)}
    assert not words


@pytest.mark.slow
def test_a_cue_in_one_of_many_classes_is_pruned_and_diagnosed(background):
    def marked(rows, favoured):
        rng = random.Random(0)
        return [("[ad] " * ((y == favoured) == (rng.random() < 0.9)) + t, y) for t, y in rows]

    data = marked(
        sentences(200) + [(t, "food") for t, _ in sentences(100, 1, (FOODS, FOODS))], "food"
    )
    run = interp_probe.prune(data=data, description="What was seen.", corpus=background, k=9)
    (cue,) = run.cues
    assert (cue.text, cue.contrast) == ("[ad]", "food") and run.cue_free_auc > 0.95
    new = ["[ad] We saw a dog", "We saw a pizza", "[ad] We saw a truck"]
    assert interp_probe.load(run).predict(new).tolist() == ["animal", "food", "vehicle"]

    turned = {"animal": "food", "food": "vehicle", "vehicle": "animal"}
    shifted = [(f"So {t}".replace("went to", "was at"), turned[y]) for t, y in THREE]
    found = interp_probe.diagnose(data=THREE, shifted=shifted, corpus=background, k=6)
    assert found.cause and found.ladder["shifted"] < 0.6 < 0.95 < found.ladder["retrained"]


def test_a_number_is_regressed_in_its_own_units(cli, background):
    rows = weights()
    run = interp_probe.probe(data=rows[:110], test=rows[110:], target="number", k=8, layers=7)
    assert [m.name for m in run.methods] == [
        "ridge",
        "stack",
        "pca",
        "knn",
        "xgboost",
        "mlp",
        "sae_k8",
        "tfidf",
    ]
    assert (
        all(m.test_r2 > 0.6 and m.test_auc is None for m in run.methods) and run.layers[0].test_r2
    )
    said = interp_probe.predict(run.run_dir, data=rows[110:]).predictions
    r2 = metrics.r2_score([y for _, y in rows[110:]], said)
    assert run.quiver.with_sae.test_r2 == pytest.approx(r2, abs=1e-3) and "Test R²" in report(run)

    options = {"data": rows, "target": "number", "corpus": background, "k": 2}
    top = interp_probe.explain(**options, dense=True).dense.tokens.highest[0]
    assert top.token.strip() in VEHICLES
    with pytest.raises(InputError, match="need classes"):
        interp_probe.prune(**options)


def test_an_audit_finds_wrong_numbers_only_where_the_text_predicts_them():
    rows = [(t, 10 * (ANIMALS + VEHICLES).index(t.split()[-1])) for t, _ in sentences(240)]
    wrong = [i for i, (_, y) in enumerate(rows) if y < 20][:3]
    rows = [(t, 1500 if i in wrong else y) for i, (t, y) in enumerate(rows)]
    run = interp_probe.audit(data=rows, target="number", quick=True, cleaned=True)
    assert sorted(row.row for row in run.review[:3]) == wrong and run.cleaned_rows == 237
    noise = [(t, random.Random(t).lognormvariate(0, 2)) for t, _ in rows]
    run = interp_probe.audit(data=noise, target="number", quick=True, cleaned=True)
    assert run.cleaned_rows == 240 and "too loosely" in report(run)


@pytest.mark.parametrize(("role", "learned"), [("Reply", True), ("claim", False)])
def test_a_role_pools_one_side_of_a_pair(role, learned):
    rows, columns = pairs(leaky=True), ["claim", "reply"]
    run = interp_probe.probe(data=rows, text_column=columns, role=role, methods="logistic")
    assert (run.methods[0].val_auc > 0.9) == learned and '"claim" and "reply"' in report(run)
    probe = interp_probe.load(run)
    from_pairs = probe.predict_proba([(row["claim"], row["reply"]) for row in rows[:5]])
    assert from_pairs[:, 1].tolist() == interp_probe.predict(run.run_dir, data=rows[:5]).scores
    with pytest.raises(InputError, match="no column named claim"):
        probe.predict(["One text."])


@pytest.mark.parametrize("leaky", [False, True])
def test_an_audit_tests_each_side_of_a_pair_alone(leaky):
    run = interp_probe.audit(data=pairs(leaky=leaky), text_column=["claim", "reply"], quick=True)
    found = [f for f in run["findings"] if "column" in f["details"]]
    assert [(f["details"]["column"], f["severity"]) for f in found] == [("reply", "high")] * leaky
    assert [side.column for side in run.sides] == ["claim", "reply"]


@pytest.mark.slow
def test_chats_go_through_every_command_and_a_probe_on_texts_reads_them(background):
    rows = chats()
    for row in rows:
        row["messages"][0]["content"] = "!! " * row["label"] + row["messages"][0]["content"]
    options = {"data": rows, "role": "user", "description": "The user saw an animal."}
    read = options | {"corpus": background, "k": 4}
    card = interp_probe.explain(**read).latents[0]
    assert all("assistant" not in example.text for example in card.views["task"].examples)
    pruned = interp_probe.prune(**read)
    assert [cue.kind for cue in pruned.cues] == ["start"] and pruned.cue_free_auc > 0.9
    assert interp_probe.load(pruned).predict(rows[0]["messages"]).tolist() == [
        str(rows[0]["label"])
    ]
    audited = interp_probe.audit(**options, quick=True, cleaned=True)
    kept = Path(audited.run_dir, "cleaned.jsonl").read_text().splitlines()
    assert json.loads(kept[0]) == rows[0] and '"!' in audited.findings[0].summary

    plain = [(text, int(label == "animal")) for text, label in TWO]
    run = interp_probe.probe(data=plain, shifted=chats(), role="user", methods="logistic")
    assert run.methods[0].ood_auc > 0.9 and "'messages'" in run.notes[0]


def test_groups_stop_a_probe_from_scoring_by_memory(tiny):
    rng, rows = random.Random(0), []
    for author in range(60):
        label, name = rng.choice("ab"), "".join(rng.choices("bdgklmprstaeiou", k=9))
        rows += [
            {"text": f"{rng.random()} {rng.random()} {name}", "label": label, "by": author}
            for _ in range(6)
        ]
    options = {"data": rows, "model": tiny["gpt2"], "methods": "tfidf"}
    (loose,), (grouped,) = (
        interp_probe.probe(**options, group_column=c).methods for c in (None, "by")
    )
    assert (
        min(loose.val_auc, loose.test_auc) > 0.95 and max(grouped.val_auc, grouped.test_auc) < 0.75
    )

    given = {"data": rows[:243], "test": rows[243:], "group_column": "by"}
    run = interp_probe.probe(**options | given)
    assert run.split.test == 114 and "sharing a group with a training row: 3" in run.notes[0]
    leaks = [f for f in interp_probe.audit(**given, quick=True).findings if f.kind == "leakage"]
    assert leaks[-1].details == {"groups": 3, "test_rows": 117}


def test_the_worst_slice_is_found_and_other_columns_go_through():
    other = {"animal": "vehicle", "vehicle": "animal"}
    new = [
        {
            "text": f"Later, {t}".replace("went to", "was at"),
            "label": other[y] if i < 20 else y,
            "site": "ab"[i >= 20],
            "score": f"-{i}.5",
            "note": "=1+1",
        }
        for i, (t, y) in enumerate(sentences(60, seed=1))
    ]
    run = interp_probe.probe(data=TWO, shifted=new, slice_column="site", methods="logistic")
    worst, best = run.slices
    assert (worst.value, worst.worst, worst.part, best.rows) == ("a", True, "shifted", 40)
    assert worst.accuracy.high < 0.2 < 0.9 < best.accuracy.low and 'worst slice is "a"' in report(
        run
    )

    said = interp_probe.predict(run.run_dir, data=new, slice_column="site")
    assert said.slices[0].accuracy == worst.accuracy
    table = pd.read_csv(Path(said.run_dir, "scores.csv"))
    assert list(table) == [
        "row",
        "score",
        "predicted",
        "text",
        "label",
        "site",
        "input_score",
        "note",
    ]
    assert table["input_score"][1] == -1.5 and table["note"][0] == "'=1+1"
    unlabelled = pd.DataFrame(new).drop(columns="label")
    shares = interp_probe.predict(run.run_dir, data=unlabelled, slice_column="site").slices
    assert shares[0].predicted["animal"].value == 0.5


def test_a_dense_probe_is_diagnosed_with_no_sae():
    def marked(rows, favoured):
        return [
            (t + " ###" * ((y == favoured) != (i % 20 < 2)), y) for i, (t, y) in enumerate(rows)
        ]

    words = (["van", "dog", "bus"], ["cat", "car", "goat"])
    shifted = marked(sentences(120, 1, words), "vehicle")
    options = {"data": marked(sentences(200, 0, words), "animal"), "model": "pythia-70m"}
    run = interp_probe.diagnose(
        **options, shifted=[(f"So, {t}", y) for t, y in shifted], pool="last"
    )
    assert (run.probe, run.latents) == ("dense", []) and run.ladder["retrained"] > 0.9
    assert "The dense probe, on the test rows" in report(run) and run.cues
    with pytest.raises(InputError, match="--phrase is about an SAE"):
        interp_probe.diagnose(**options, phrase="dog")


CHAT = [{"role": "user", "content": "Hi"}]


@pytest.mark.parametrize(
    ("rows", "options", "said"),
    [
        ([(CHAT, 0), ([{"role": "user"}], 1)], {}, "row 2 .*list of messages"),
        ([(CHAT, 0), ([{"role": "user", "content": [{"type": "image"}]}], 1)], {}, "row 2"),
        ({"messages": [CHAT, "Hello"], "label": [0, 1]}, {}, "row 2 .*list of messages"),
        ([(CHAT, 0), (CHAT, 1)], {"role": "assistant"}, r"row 1 .*\['user'\]"),
        (TWO, {"role": "user"}, "pairs and chats"),
        (TWO, {"text_column": ["a", "b", "c"]}, "two of a pair"),
        (TWO, {"group_column": "who"}, "no column named who"),
        (TWO, {"slice_column": "who"}, "no column named who"),
        (TWO, {"pool": "cls"}, "no CLS token"),
        ([("a", 1), ("b", "tall")], {"target": "number"}, "row 2 .*plain number"),
        ([("a", "1,234"), ("b", "5")], {"target": "number"}, "row 1 .*plain number"),
        ([("a", 1), ("b", "inf")], {"target": "number"}, "row 2"),
        (weights(), {}, "--target number"),
        (weights(), {"target": "number", "methods": "attention"}, "cannot predict a number"),
        (THREE, {"protocol": "paper"}, "two classes"),
    ],
)
def test_a_wrong_shape_names_the_row_and_the_remedy(rows, options, said):
    with pytest.raises(InputError, match=said):
        interp_probe.probe(data=rows, **options)


def test_a_template_keeps_a_turn_whose_role_has_capitals():
    backend = small_models.tokenizer()
    backend.chat_template = "{% for m in messages if m.role == 'user' %}{{ m.content }}{% endfor %}"
    assert render(Example([("User", "Hello")], is_chat=True), backend, "", None).text == "Hello"
