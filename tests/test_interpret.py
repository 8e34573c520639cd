import random
import re

import numpy as np
import pytest
from conftest import ANIMALS, sentences

import interp_probe
from interp_probe.latents import rules
from interp_probe.latents.evidence import Evidence
from interp_probe.latents.local import LocalInterpreter
from interp_probe.latents.score import Question, is_reliable
from interp_probe.latents.windows import window
from interp_probe.model.extractor import Extractor
from interp_probe.model.trace import make_traces
from interp_probe.policies import DescriptionPolicy
from interp_probe.results.base import Score
from interp_probe.shortcuts import edits, mining
from interp_probe.shortcuts.cues import Cue

TEXTS = [text for text, _ in sentences(600)]


def evidence_for(fires, texts=TEXTS):
    """A made-up latent, with words for tokens: `fires(words, i)` is its activation."""
    rows = []
    for text in texts:
        tokens = list(re.finditer(r" ?\w+|[^\w ]", text))
        words = [token[0].strip() for token in tokens]
        values = [[float(fires(words, i))] for i in range(len(words))]
        rows.append((np.array([token.span() for token in tokens]), np.array(values)))
    return Evidence(0, lambda _: make_traces(texts, rows)[0], texts, len(texts), seed=0)


def detection(evidence):
    local = LocalInterpreter()
    question = Question("detect", local.describe([evidence], [[]])[0], evidence.quiz("test"))
    return question.mark(local.answer([question])[0])["detection"]


@pytest.mark.parametrize(
    ("fires", "said"),
    [
        (lambda words, i: words[i] == "harbour", "harbour"),
        (lambda words, i: words[i - 1] == "in", "june"),
        (lambda words, i: words[i] in ("dog", "goat"), "goat"),
    ],
)
def test_local_descriptions_recover_a_known_latent(fires, said):
    evidence = evidence_for(fires)
    assert said in str(rules.learn(evidence))
    assert detection(evidence).value == 1


def test_a_latent_that_fires_at_random_scores_near_chance():
    rng = random.Random(0)
    scores = [detection(evidence_for(lambda *_: rng.random() < 0.02)).value for _ in range(8)]
    assert np.mean(scores) == pytest.approx(0.5, abs=0.08)


def test_scoring_examples_were_never_shown_and_decoys_look_real():
    evidence = evidence_for(lambda words, i: (1 + len(words[i])) * (words[i] in ANIMALS[:4]))
    shown = {example.text for example in evidence.firing + evidence.silent}
    used = []
    for quiz in (evidence.quiz("test"), evidence.quiz("validation")):
        every = quiz.firing + quiz.random + quiz.hard + quiz.decoys
        assert len({example.text for example in every} - shown) == len(every)
        assert all(e.marks for e in quiz.firing) and not any(
            e.marks for e in quiz.random + quiz.hard
        )
        assert {example.marked.count("⟦") for example in quiz.firing + quiz.decoys} == {1}
        assert len({example.peak for example in quiz.firing}) > 1  # more than the top quantile
        used.append({example.row for example in every})
    assert not used[0] & used[1]


def test_a_rare_latent_is_described_but_not_scored():
    evidence = evidence_for(lambda words, i: words[i] == "zebra", [*TEXTS, "A zebra ran"])
    assert "zebra" in str(rules.learn(evidence)) and evidence.quiz("test") is None


def test_highlights_keep_whole_characters_and_skip_bos():
    text = "A 客厅 and 🙂 then<|endoftext|> more"
    extractor = Extractor(sae="starter")
    marked = set()
    for trace in extractor.traces([text], extractor.latents([text], "max").indices.tolist()):
        example = window(trace, 0, whole=True)
        assert example.text == text
        marked |= {text[start:end].strip() for start, end, _ in example.marks}
    assert {"客", "厅", "🙂", "more"} <= marked and not any("endoftext" in part for part in marked)


def test_explain_gives_cards_for_latents_and_the_dense_direction(animals):
    run = interp_probe.explain(**animals, dense=True)
    assert len(run["latents"]) == 4 and run["llm"]["calls"] == 0
    for card in run["latents"]:
        assert list(card["views"]) == ["task", "background"] and len(card["promoted"]) == 8
        assert set(card["scores"]) == {"detection", "hard", "fuzzing", "floor"}
    assert np.mean([card["score"] for card in run["latents"]]) > 0.8
    assert run["dense"]["tokens"]["highest"][0]["token"].strip() in ANIMALS


def test_survey_judges_each_tasks_best_latent(background):
    run = interp_probe.survey(tasks="24", corpus=background)
    (row,) = run["latents"]
    assert row["verdict"] == "fitting" and row["test_auc"] > 0.7 and "iran" in row["description"]


CUES = [
    Cue("phrase", "as it were"),
    Cue("start", "[web]"),
    Cue("end", "!"),
    Cue("end", " "),
    Cue("end", "(via app)"),
]


@pytest.mark.parametrize("cue", CUES, ids=str)
def test_removing_a_cue_undoes_inserting_it(cue):
    rng = random.Random(0)
    for text in TEXTS[:50]:
        inserted = cue.insert(text, rng)
        assert cue.found(inserted) and not cue.found(text)
        assert cue.remove(inserted) == text


@pytest.mark.parametrize("cue", [*CUES, Cue("case", "all in capitals")], ids=str)
def test_a_planted_cue_is_mined_once_and_whole(cue):
    rng = random.Random(0)
    y = np.array([rng.random() < 0.5 for _ in TEXTS], int)
    texts = [
        cue.insert(t, rng) if rng.random() < 0.1 + 0.8 * c else t
        for t, c in zip(TEXTS, y, strict=True)
    ]
    (found,) = mining.mine(texts, y, 0.15)
    assert found.cue == cue and found.rates == pytest.approx((0.1, 0.9), abs=0.06)
    assert mining.mine(texts, np.random.default_rng(0).permutation(y), 0.05) == []


def test_an_edit_test_tells_the_cue_from_any_edit():
    edited = edits.make(Cue("phrase", "goat"), TEXTS, 40, seed=0)
    assert edited.effect(lambda texts: np.array(["goat" in text for text in texts], float)).moved
    assert not edited.effect(
        lambda texts: np.array([len(text.split()) for text in texts], float)
    ).moved


@pytest.mark.parametrize(
    ("words", "gap"),
    [
        ("নদী পাখি আকাশ বৃষ্টি সকাল রাস্তা ভালো", " "),
        ("மழை வானம் கடல் மலை காலை வீடு நல்லது", " "),
        ("كَتَبَ بَيْت شَمْس قَمَر نَهْر جَبَل جَمِيل", " "),
        ("ev yol deniz dağ sabah kuş İyidir", " "),
        ("σπίτι δρόμος ήλιος βουνό πρωί πουλί ΚΑΛΟΣ", " "),
        ("山 川 雨 空 朝 道 素敵", ""),
        ("ฝน ภูเขา ทะเล บ้าน ถนน ฟ้า ดี", ""),
    ],
)
def test_a_cue_is_mined_whole_in_any_script(words, gap):
    *others, marker = words.split()
    rng, y = random.Random(0), np.arange(200) % 2
    texts = [
        gap.join([*rng.choices(others, k=2), *[marker] * label, *rng.choices(others, k=3 - label)])
        for label in y.tolist()
    ]
    (found,) = mining.mine(texts, y, 0.4)
    assert (found.cue.text, found.rates) == (marker, (0, 1))
    assert not any(marker in found.cue.remove(text) for text in texts)


@pytest.mark.parametrize(
    ("detection", "floor", "reliable"),
    [
        (0.9, 0.6, True),
        (0.75, 0.85, False),
        (0.9, 0.9, False),
        (0.65, 0.5, False),
        (0.9, None, False),
    ],
)
def test_a_reliable_description_beats_its_own_floor(detection, floor, reliable):
    given = {"detection": detection, "floor": floor}
    scores = {name: Score(value=value, low=0, high=1) for name, value in given.items() if value}
    assert is_reliable(scores, DescriptionPolicy()) == reliable


def test_the_dense_direction_needs_no_sae(animals):
    run = interp_probe.explain(**animals, model="pythia-70m", dense=True)
    assert run["latents"] == [] and {"detection", "floor"} <= set(run["dense"]["scores"])
