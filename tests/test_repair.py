"""Concepts, balancing, rewrites and what `diagnose` says changed, through the commands."""

import random
import re
import shlex
from pathlib import Path

import pandas as pd
import pytest
from conftest import ANIMAL_TASK, ANIMALS, VEHICLES, sentences
from mock_llm import ranking

import interp_probe
from interp_probe import InputError
from interp_probe.analyses import audit  # noqa: F401  (its checks register)
from interp_probe.checks import registry

pytestmark = pytest.mark.xdist_group("repair")
PRAISE = ["wonderful", "excellent", "a delight", "superb", "lovely", "a joy", "great", "perfect"]
BLAME = ["terrible", "awful", "a disgrace", "dreadful", "horrible", "a misery", "bad", "poor"]
TOPICS = {
    "music": ["guitar", "piano", "concert", "violin", "album", "choir", "orchestra", "song"],
    "food": ["pizza", "soup", "salad", "pasta", "steak", "sandwich", "burger", "cake"],
}
FRAMES = ["I thought the {} was {}.", "The {} today was {}.", "We agreed that her {} was {}."]
ENDS = [f" {day} {time}" for day in ("Mon", "Tue", "Sat", "Sun") for time in range(1, 13)]
DESCRIPTION = "The writer is pleased."


def opinions(count, strength, seed, vague=0):
    """Praise goes with music, in a share `strength` of the rows. No one word marks the topic."""
    rng, rows = random.Random(seed), []
    for i in range(count):
        topic = ["food", "music"][i % 2 if rng.random() < strength else 1 - i % 2]
        words = rng.choice(TOPICS[topic]), rng.choice([BLAME, PRAISE][i % 2])
        if rng.random() < vague:
            words = words[0], "as before"
        text = rng.choice(FRAMES).format(*words) + rng.choice(ENDS)
        rows.append({"text": text, "label": i % 2, "topic": topic})
    return pd.DataFrame(rows)


@pytest.fixture
def biased(background):
    data = {"data": opinions(400, 0.92, 0), "shifted": opinions(200, 0.5, 1)}
    return data | {"corpus": background, "k": 16, "slice_column": "topic"}


def worst(run):
    return {row.name: row.ood_worst_group for row in run.controls}


@pytest.mark.parametrize(
    "option",
    [{"ignore_column": "topic"}, {"ignore_concept": "music"}, {"description": DESCRIPTION}],
    ids=lambda option: next(iter(option)),
)
def test_a_topic_is_balanced_away(biased, option):
    run = interp_probe.prune(**biased, **option)
    concept = next(own for own in run.concepts if own.spurious)
    assert concept.repair == "balanced" and abs(concept.rates[1] - concept.rates[0]) > 0.5
    assert concept.examples and run.effective_rows < run.split.train
    assert worst(run)["recommended"] >= 0.85 and run.controls[1].ood_lead.high >= 0
    assert concept.latents and not set(concept.latents) & set(run.kept)
    assert {"dense_balanced", "leace"} < set(worst(run))
    assert not any(own.spurious and set(own.words) & set(PRAISE + BLAME) for own in run.concepts)
    saved = interp_probe.load(run.run_dir).estimator
    assert sorted(saved.latents_) == sorted(run.kept)
    assert "The SAE" in Path(run.run_dir, "report.md").read_text()


def test_with_no_description_a_topic_is_shown_and_diagnose_gives_the_command(biased, cli):
    biased["data"] = opinions(400, 0.93, 0, vague=0.5)
    biased["shifted"] = opinions(200, 0.05, 1, vague=0.5)
    for name in ("data", "shifted"):
        biased[name].to_csv(f"my {name}.csv")
    options = biased | {"data": "my data.csv", "shifted": "my shifted.csv"}
    run = interp_probe.prune(**options)
    assert {own.verdict for own in run.concepts} == {"unknown"} and run.effective_rows is None
    assert "--ignore-concept" in Path(run.run_dir, "report.md").read_text()

    pd.DataFrame({"text": options["corpus"]}).to_csv("corpus.csv")
    diagnosis = interp_probe.diagnose(**options | {"corpus": "corpus.csv"})
    assert diagnosis.cause == "spurious" and diagnosis.verdict.startswith("The probe leans on")
    repaired = cli(*shlex.split(diagnosis.remedy.command)[1:], "--json")
    assert repaired["controls"][0]["ood_auc"] > diagnosis.ladder["shifted"] + 0.1


def test_with_no_exceptions_the_report_says_that_the_data_cannot_tell(biased):
    run = interp_probe.prune(**biased | {"data": opinions(200, 1, 0)}, ignore_column="topic")
    assert run.concepts[0].repair is run.effective_rows is None
    assert "The data cannot tell the column" in Path(run.run_dir, "report.md").read_text()
    with pytest.raises(InputError, match="subject"):
        interp_probe.prune(**biased, ignore_column="subject")


def test_an_llm_sees_concepts_and_its_verdict_stands(biased, gpt):
    def rank(asked):
        topical = re.findall(r"^(concept_\d+): .*(?:piano|guitar|soup|pizza)", asked.prompt, re.M)
        return ranking(asked, lambda key: 50, topical.__contains__)

    gpt.script["rank"] = rank
    run = interp_probe.prune(**biased, description=DESCRIPTION, ranker=gpt.name)
    assert any(own.repair == "balanced" and own.reason == "Scripted." for own in run.concepts)


@pytest.mark.slow
def test_the_audit_reports_a_topic_only_where_it_goes_with_the_label(monkeypatch):
    monkeypatch.setattr(
        registry, "CHECKS", {"concept shortcuts": registry.CHECKS["concept shortcuts"]}
    )
    for strength, expected in ((0.92, True), (0.5, False)):
        data = opinions(400, strength, 0)
        run = interp_probe.audit(data=data, description=DESCRIPTION, self_check=False)
        found = [own for own in run.findings if own.kind == "concept"]
        assert any(own.details.nature == "artefact" and own.examples for own in found) == expected


def test_counterfactuals_are_checked_marked_and_stay_out_of_the_test_rows(gpt, animals):
    swap = dict(zip(ANIMALS + VEHICLES, VEHICLES + ANIMALS, strict=True))

    def flip(text):
        start, thing = text.rsplit(" ", 1)
        lazy = text + "." if "market" in text else "No." if "school" in text else None
        return lazy or f"{start} {swap[thing]}"

    gpt.script["counterfactual"] = lambda asked: {"rewrites": list(map(flip, asked.numbered))}
    gpt.script["vote"] = lambda asked: {
        "labels": [
            "animal" if text.strip(".").split()[-1] in ANIMALS else "vehicle"
            for text in asked.numbered
        ]
    }
    test = [(flip(text), "vehicle" if y == "animal" else "animal") for text, y in animals["data"]]
    test = [row for row in test if row[0].split()[-1] in swap][:40]
    options = animals | {"test": test, "llm": gpt.name, "augment": "counterfactual"}
    run = interp_probe.prune(**options)
    made = pd.read_csv(Path(run.run_dir, "rewrites.csv"))
    assert 0 < len(made) == run.augmented[0].rows < run.augmented[0].asked
    assert made.source.str.startswith("model-written").all()
    assert not made.text.str.contains("market|No").any()
    for row, label, text in made[["original_row", "label", "text"]].to_numpy():
        assert text == flip(animals["data"][row][0]) and label != animals["data"][row][1]
    trained = {text for text, _ in animals["data"]}
    assert not set(made.text) & ({text for text, _ in test} - trained)
    assert interp_probe.prune(**options).llm.calls == 0


def test_local_translations_are_added_and_other_rewrites_need_an_llm(animals):
    run = interp_probe.prune(**animals | {"data": animals["data"][:40]}, augment="german")
    texts = pd.read_csv(Path(run.run_dir, "rewrites.csv")).text
    assert run.augmented[0].kind == "German" and texts.str.contains(" und ").mean() > 0.8
    assert "dense_augmented" in [row.name for row in run.controls]
    for kind in ("paraphrase", "counterfactual", "Welsh"):
        with pytest.raises(InputError, match="--llm"):
            interp_probe.prune(**animals, augment=kind)


@pytest.mark.slow
def test_negation_is_named_and_flipped_labels_are_not_blamed_on_it(background):
    other = {"animal": "vehicle", "vehicle": "animal"}
    options = {"data": sentences(240), "positive": "animal", "description": ANIMAL_TASK}
    options |= {"corpus": background, "k": 4, "pool": "last"}
    flipped = [(text, other[label]) for text, label in sentences(160, seed=1)]
    negated = [(text.replace("saw", "did not see"), label) for text, label in flipped]
    run = interp_probe.diagnose(**options, shifted=negated)
    assert run.cause == "inverted" and run.inverted and '"not"' in run.verdict.split(". ")[0]
    assert run.differences[0].reverses and "changed the task" not in run.verdict
    run = interp_probe.diagnose(**options, shifted=flipped)
    assert run.cause == "changed_task" and run.inverted and not run.differences
    assert run.remedy is None
