import json
import os
import random
import shlex
import sys
from pathlib import Path

import anyio
import mcp
import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from conftest import ANIMAL_TASK, sentences
from mock_llm import MockLLM
from scipy import stats as scipy_stats

import interp_probe
from interp_probe.analyses.investigate import Investigation
from interp_probe.analyses.investigation import plan
from interp_probe.analyses.investigation.claims import Claim, of_cues
from interp_probe.analyses.investigation.inquiry import open_inquiry
from interp_probe.config import StudySettings
from interp_probe.errors import InputError, InterpProbeError
from interp_probe.llm import agent
from interp_probe.shortcuts.cues import Cue
from interp_probe.support import stats

pytestmark = pytest.mark.xdist_group("investigate")
OTHER = {"animal": "vehicle", "vehicle": "animal"}
ABOUT = {"positive": "animal", "description": ANIMAL_TASK}
ROWS = pd.DataFrame(sentences(600), columns=["text", "label"])
AT_DAWN = ROWS.text.str.contains("at dawn")


def predicted(wrong, rows=ROWS):
    data = rows.assign(said=rows.label.where(~wrong, rows.label.map(OTHER)))
    return {"data": data, "prediction_column": "said", **ABOUT}


def with_cue(rows, strength):
    rng = random.Random(0)
    has = [(rng.random() < strength) == (label == "animal") for label in rows.label]
    return rows.assign(text=np.where(has, "Meanwhile. " + rows.text, rows.text))


def confirmed(run):
    return [own for own in run.findings if own.confirmed]


@pytest.mark.parametrize("seed", range(5))
def test_with_one_stratum_the_excess_test_is_fishers(seed):
    events, inside = np.random.default_rng(seed).random((2, 80)) < [[0.3], [0.2]]
    found = stats.excess(events, inside, np.zeros(80), np.arange(80))
    table = pd.crosstab(inside, events)
    assert found.chance == pytest.approx(scipy_stats.fisher_exact(table, "greater").pvalue)
    assert (found.hits.mean(), found.expected) == pytest.approx(
        (events[inside].mean(), events[~inside].mean())
    )


@pytest.mark.parametrize("copies", [1, 8])
def test_neither_a_hard_class_nor_groups_of_like_rows_pass_for_an_excess(copies):
    rng, alarms = np.random.default_rng(0), 0
    for _ in range(200):
        y = rng.integers(2, size=60)
        events, inside = rng.random((2, 60)) < 0.15 + 0.5 * y
        parts = (np.repeat(own, copies) for own in (events, inside, y, np.arange(60)))
        alarms += stats.excess(*parts).chance < 0.05
    assert alarms <= 16


def test_the_scan_statistic_is_half_the_g_statistic():
    rng = np.random.default_rng(0)
    inside = rng.random((200, 1)) < 0.3
    wrong = rng.random(200) < 0.1 + 0.3 * inside[:, 0]
    table = pd.crosstab(inside[:, 0], wrong)
    g = scipy_stats.chi2_contingency(table, correction=False, lambda_="log-likelihood").statistic
    assert plan.surprise(np.c_[inside, ~inside], wrong, np.zeros(200)) == pytest.approx(
        [g / 2, -g / 2]
    )


@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(own, marks=pytest.mark.slow) for own in (2, 3))]
)
def test_random_errors_give_no_finding(seed):
    wrong = pd.Series(np.random.default_rng(seed).random(len(ROWS)) < 0.25)
    run = interp_probe.investigate(**predicted(wrong), seed=seed)
    assert run.findings == [] and run.verdict.startswith("No fault was confirmed")


def test_errors_that_gather_are_named_and_measured_on_other_rows(cli):
    predicted(AT_DAWN)["data"].to_csv("rows.csv", index=False)
    options = ["--data", "rows.csv", "--prediction-column", "Said", "--positive", "animal"]
    shown = cli("investigate", *options, "--out", "run")
    (found,) = interp_probe.report("run").findings
    assert found.kind == "errors" and "dawn" in found.where and "dawn" in shown
    errors = found.evidence[0]
    assert (errors.share.value, errors.against) == (1, 0) and errors.rows < AT_DAWN.sum()
    assert all("at dawn" in own.text for own in found.examples) and not found.edit_test


def test_a_shortcut_comes_with_an_edit_test_and_a_command_that_removes_it(cli, background):
    rows = pd.DataFrame(sentences(200, things=(["car"], ["car"])), columns=["text", "label"])
    rows = with_cue(pd.concat([ROWS[:400], rows]), 0.9)
    rows.to_csv("rows.csv", index=False)
    first = interp_probe.investigate(data="rows.csv", k=8, **ABOUT).findings[0]
    assert first.confirmed and first.kind == "shortcut" and "Meanwhile" in first.words[0]
    assert first.edit_test.label == "animal" and first.edit_test.effect.low > 0
    Path("corpus.txt").write_text("\n".join(background))
    pruned = cli(*shlex.split(first.remedy.command)[1:], "--corpus", "corpus.txt", "--json")
    assert "Meanwhile" in pruned["cues"][0]["name"]


def test_wrong_labels_are_told_from_wrong_answers():
    rows = ROWS.assign(label=ROWS.label.where(~AT_DAWN, ROWS.label.map(OTHER)))
    first = interp_probe.investigate(**predicted(AT_DAWN, rows)).findings[0]
    assert first.confirmed and first.kind == "mislabelled" and "dawn" in first.summary


def test_a_leak_is_counted():
    data = predicted(AT_DAWN & False)["data"]
    run = interp_probe.investigate(
        data=data[:400], test=data[360:], prediction_column="said", **ABOUT
    )
    (found,) = run.findings
    assert found.kind == "leak" and found.evidence[0].share.value >= 40 / 240


def test_a_fall_under_shift_is_put_down_to_what_changed():
    data = predicted(AT_DAWN & False)["data"]
    shifted = data[400:].assign(text=data.text[400:].str.replace("went to", "was seen near"))
    odd = shifted.index % 4 < 2
    shifted.loc[odd, "text"] += " Allegedly!"
    shifted.loc[odd, "said"] = shifted.said[odd].map(OTHER)
    options = {"data": data[:400], "shifted": shifted, "prediction_column": "said", **ABOUT}
    (found,) = confirmed(interp_probe.investigate(**options))
    assert found.kind == "shift" and ("llegedly" in found.where or "!" in found.where)


@pytest.mark.parametrize(
    "animal, vehicle", [(" Animal", "VEHICLE"), (0.9, 0.2), ("0,9", "0,2"), (3.5, -1), (1, 0)]
)
def test_predictions_may_be_labels_probabilities_or_log_odds(animal, vehicle):
    data = predicted(AT_DAWN)["data"]
    data["said"] = data.said.map({"animal": animal, "vehicle": vehicle})
    seen = open_inquiry(StudySettings(data=data, prediction_column="said", **ABOUT))[0].seen
    assert seen.wrong.tolist() == ["at dawn" in text for text in seen.rows.examples]


@pytest.mark.parametrize(
    "animal, vehicle, options, message",
    [
        (90, 10, {}, "not clear where they divide"),
        (0.1, 0.9, {}, "higher for 'vehicle'"),
        ("cat", "vehicle", {}, "holds 'cat'"),
        (1, 0, {"classifier": "gpt2"}, "Keep one"),
        (1, 0, {"shifted": sentences(40, 1)}, "--prediction-column"),
        (1, 0, {"target": "number"}, "needs classes"),
    ],
)
def test_bad_input_is_refused_with_its_cause(animal, vehicle, options, message):
    data = ROWS.assign(said=ROWS.label.map({"animal": animal, "vehicle": vehicle}))
    with pytest.raises(InputError, match=message):
        interp_probe.investigate(data=data, prediction_column="said", **ABOUT, **options)


def test_a_classifier_answers_as_its_own_pipeline_does(tiny, tmp_path):
    torch.manual_seed(0)
    names = {0: "Animal", 1: "Vehicle"}
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        tiny["gpt2"], id2label=names
    )
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny["gpt2"])
    for part in (model, tokenizer):
        part.save_pretrained(tmp_path / "head")
    seen = open_inquiry(StudySettings(data=ROWS[:100], classifier="head", **ABOUT))[0].seen
    theirs = transformers.pipeline("text-classification", model, tokenizer=tokenizer, top_k=None)
    animal = [
        next(own["score"] for own in row if own["label"] == "Animal")
        for row in theirs(seen.rows.examples)
    ]
    assert seen.probabilities[:, 1] == pytest.approx(animal, abs=1e-4)
    with pytest.raises(InputError, match="no trained head"):
        interp_probe.investigate(data=ROWS[:100], classifier=tiny["gpt2"], **ABOUT)


def test_a_saved_probe_is_a_classifier_too():
    interp_probe.probe(data=ROWS[:200], methods="logistic", out="saved", **ABOUT)
    seen = open_inquiry(StudySettings(data=ROWS[200:], classifier="saved", **ABOUT))[0].seen
    expected = interp_probe.load("saved").predict_proba(seen.rows.examples)
    assert seen.probabilities == pytest.approx(expected)


TOUR = [
    ("overview", {}),
    *(("read_rows", {"which": own, "count": 16}) for own in ("errors", "near_misses", "any")),
    ("read_rows", {"which": "shifted"}),
    ("search_texts", {"query": "a boat"}),
    ("weights", {}),
    ("weights", {"row": 3}),
    ("search_latents", {"query": "dog"}),
    ("score_texts", {"texts": ["I saw a dog", "I saw a truck"]}),
    ("define_concept", {"words": ["at dawn", "in June"], "shortest": 10}),
    ("define_concept", {"topic": "schools"}),
]


def test_no_tool_depends_on_a_test_label_or_a_shifted_label():
    def tour(flip):
        held = ROWS[400:].assign(label=ROWS.label[400:].map(OTHER) if flip else ROWS.label[400:])
        shifted = held[100:].assign(text="So " + held.text[100:].str.replace("went to", "was at"))
        settings = StudySettings(data=ROWS[:400], test=held[:100], shifted=shifted, k=8, **ABOUT)
        experiment = Investigation(settings).toolbox.experiment()

        def use(name, arguments):
            return agent.use(experiment, {"name": name, "arguments": arguments})

        results = [use(*call) for call in TOUR]
        concept, latent = results[-2]["concept"], results[6][0]["latent"]
        repairs = ("balance", "remove_words", "drop_rows")
        results += [use("try_repair", {"concept": concept, "repair": own}) for own in repairs]
        return [*results, use("latent_card", {"latent": latent, "texts": ["A dog."]})]

    results = tour(False)
    assert json.dumps(results) == json.dumps(tour(True))
    assert not any(isinstance(own, str) for own in results)
    assert [own["predicted"] for own in results[9]] == ["animal", "vehicle"]
    assert all("label" not in row for row in results[4]["rows"])


def analyst(asked):
    turns = [
        [("define_concept", {"words": [own]}) for own in ("at dawn", "market")],
        [("read_rows", {"which": "errors", "concept": "c99"}), ("score_texts", {"texts": ["A"]})],
        [
            ("record_finding", {"kind": "errors", "concept": own, "claim": claim})
            for own, claim in (("c2", "It fails 77.7% of <b>dawns</b>."), ("c3", "Markets."))
        ],
        [("submit", {"description": "Done."})],
    ]
    return {"calls": turns[asked.turn]}


def test_an_llms_findings_are_measured_again_and_its_figures_are_not_shown(llm):
    llm.script["agent"] = analyst
    run = interp_probe.investigate(**predicted(AT_DAWN), llm=llm.name, out="run")
    true, false = run.findings
    assert true.confirmed and true.found_by == "agent" and true.evidence[0].share.value == 1
    assert not false.confirmed and "market" in false.summary and not false.remedy
    assert "77.7" not in Path("run/report.md").read_text().partition("What the agent did")[0]
    page = Path("run/report.html").read_text()
    assert "record_finding" in page and "<b>dawns" not in page
    assert "no such concept" in run.transcript[2].result
    assert "cannot be run" in run.transcript[3].result and not llm.refused


def test_a_run_that_the_budget_stops_goes_on_without_paying_twice(gpt):
    gpt.script["agent"], gpt.usage = analyst, lambda asked: (30_000, 10)
    options = {**predicted(AT_DAWN), "llm": gpt.name}
    with pytest.raises(InterpProbeError, match="--max-cost"):
        interp_probe.investigate(**options, max_cost=0.8)
    assert 0 < len(gpt.asked) < 4
    assert interp_probe.investigate(**options).findings[0].found_by == "agent"
    assert len(gpt.asked) == 4


def test_an_llm_that_never_submits_stops_at_its_limit_within_a_small_window(monkeypatch):
    llm = MockLLM("openai", window=8000)
    llm.script["agent"] = lambda asked: {
        "calls": [("read_rows", {"which": "any", "count": 16, "skip": len(llm.asked)})]
    }
    with llm.serve() as url:
        run = interp_probe.investigate(**predicted(AT_DAWN), llm=llm.name, base_url=url)
    assert len(llm.asked) == 12 and "12 turns" in llm.asked[0].system and not llm.refused
    assert run.findings[0].found_by == "plan"


def test_an_llm_that_does_nothing_fails_the_run(gpt):
    gpt.script["agent"] = lambda asked: "I would rather not."
    with pytest.raises(interp_probe.Unfinished, match="did not investigate"):
        interp_probe.investigate(**predicted(AT_DAWN), llm=gpt.name)


def serve(options, talk):
    async def main():

        arguments = ["-m", "interp_probe", "mcp", *options]
        server = mcp.StdioServerParameters(
            command=sys.executable, args=arguments, env=dict(os.environ)
        )
        async with mcp.Client(server) as client:
            return await talk(client)

    return anyio.run(main)


def test_an_mcp_client_investigates_with_the_same_tools():
    predicted(AT_DAWN)["data"].to_csv("rows.csv", index=False)

    async def talk(client):
        names = [own.name for own in (await client.list_tools()).tools]
        made = await client.call_tool("define_concept", {"words": ["at dawn"]})
        concept = json.loads(made.content[0].text)["concept"]
        finding = {"kind": "errors", "concept": concept, "claim": "Dawn."}
        await client.call_tool("record_finding", finding)
        report = await client.call_tool("submit", {"description": "Done."})
        return names, report, await client.call_tool("overview", {})

    options = ["--data", "rows.csv", "--prediction-column", "said", "--out", "run"]
    names, report, late = serve(options, talk)
    assert {name for name, _ in TOUR} < set(names)
    assert "at dawn" in report.content[0].text and late.is_error
    (found,) = interp_probe.report("run").findings
    assert (found.confirmed, found.found_by, found.claim) == (True, "agent", "Dawn.")


def test_an_mcp_server_with_no_data_says_what_it_needs():
    result = serve([], lambda client: client.call_tool("overview", {}))
    assert result.is_error and "--data" in result.content[0].text
    assert not list(Path().glob("outputs/*"))


def test_errors_that_only_move_from_one_class_to_the_other_are_no_finding():
    chance = np.where(AT_DAWN, np.where(ROWS.label == "animal", 0.6, 0), 0.3)
    wrong = pd.Series(np.random.default_rng(0).random(len(ROWS)) < chance)
    investigation = Investigation(StudySettings(**predicted(wrong)))
    investigation.toolbox.claims.append(
        Claim("errors", of_cues([Cue("phrase", "dawn")]), 1, "agent")
    )
    assert not confirmed(investigation.conclude())
