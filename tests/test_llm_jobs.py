"""Each job's requests, at their largest, against a small window and a small grammar."""

import json
import random
import re
from types import SimpleNamespace

import numpy as np
import pytest
from mock_llm import MockLLM, ranking

from interp_probe.checks import opinions
from interp_probe.config import AuditSettings, LLMSettings
from interp_probe.latents.evidence import Quiz
from interp_probe.latents.interpreter import Case, Signal
from interp_probe.latents.interpreters import Interpreters
from interp_probe.latents.score import Description, Question
from interp_probe.latents.tools import ReadActivations
from interp_probe.latents.translate import translate
from interp_probe.latents.windows import Window
from interp_probe.llm import agent, prompts

pytestmark = pytest.mark.usefixtures("empty_cache")

WORDS = {
    "english": ["the", "committee", "met", "on", "Tuesday", "and", "argued", "about", "money"],
    "tamil": ["அரசு", "நேற்று", "புதிய", "திட்டத்தை", "அறிவித்தது"],
    "codes": ["x9Qz/7Kp", "0x3fA9", "qzkvw", '"\\t"', "😀🎉"],
}
TASK = "The text is about " + "money, banks and " * 12 + "nothing else."


@pytest.fixture(params=WORDS)
def text(request):
    """Makes a new text of so many characters."""
    rng = random.Random(0)
    return lambda size: " ".join(rng.choices(WORDS[request.param], k=size))[:size]


@pytest.fixture
def small():
    """A compatible server with the documented window, whose model thinks before it answers."""
    mock = MockLLM("openai", window=8000)
    mock.thinking = 1500
    with mock.serve() as url:
        mock.interpreters = Interpreters(LLMSettings(llm=mock.name, base_url=url), "cpu")
        yield mock
    assert not mock.refused and not mock.interpreters.ledger.problems


def signals(count, text=lambda size: "word " * (size // 5)):
    examples = [[f"{text(120)} ⟦mark⟧ {text(20)}" for _ in range(3)] for _ in range(count)]
    return [Signal(f"latent_{i}", text(200), None, e, 0.8) for i, e in enumerate(examples)]


def example(before, word):
    span = (len(before) + 1, len(before) + 1 + len(word))
    return Window(f"{before} {word}", ((*span, 1.0),), span, 0, False, False)


def audit(mock, classes, text):
    texts = [f"{text(2000)} {i % classes}" for i in range(20 * classes)]
    return SimpleNamespace(
        texts=texts,
        y=np.arange(len(texts)) % classes,
        classes=[str(code) for code in range(classes)],
        task=SimpleNamespace(name="news", description=TASK, positive="1", positive_by="option"),
        interpreters=mock.interpreters,
        settings=AuditSettings(judges=mock.name),
        example=lambda row: row,
    )


def test_no_schema_grows_with_the_input(llm):
    llm.interpreters = Interpreters(LLMSettings(llm=llm.name), "cpu")
    judged = llm.interpreters.main.judge([Case(signals(count), TASK) for count in (1, 65)])
    assert [judgement.relevance for judgement in judged[1]] == [i / 100 for i in range(65)]
    for classes in (2, 20):
        assert opinions.class_names(audit(llm, classes, lambda size: "A text."), {}).findings == []
    for job in ("rank", "classes"):
        few, many = llm.jobs(job)
        assert few.schema == many.schema and many.max_tokens >= 4000


def test_verdicts_are_joined_by_id_and_a_mended_ranking_is_paid_for_once(gpt):
    def rank(asked):
        verdicts = ranking(asked, lambda key: int(key[7:]))["verdicts"][::-1]
        return {"verdicts": verdicts if "repeated latent_2" in asked.prompt else verdicts * 2}

    gpt.script["rank"] = rank
    for _ in range(2):
        interpreters = Interpreters(LLMSettings(llm=gpt.name), "cpu")
        (judged,) = interpreters.main.judge([Case(signals(3), TASK)])
        assert [j.relevance for j in judged] == [0, 0.01, 0.02] and not interpreters.ledger.problems
    assert len(gpt.asked) == 2


@pytest.mark.parametrize("k", [8, 64])
def test_a_ranking_fits(small, text, k):
    small.script["rank"] = lambda asked: ranking(asked, lambda key: int(key[7:]))
    (judged,) = small.interpreters.main.judge([Case(signals(k, text), TASK)])
    assert [j.relevance for j in judged] == pytest.approx([i / 100 for i in range(k)])
    for asked in small.asked:
        assert TASK in asked.prompt and asked.prompt.count("⟦mark⟧") == 3 * len(asked.ids)


def test_a_ranking_over_several_calls_is_on_one_scale(small):
    worth = random.Random(0).sample(range(64), 64)

    def rank(asked):
        leniency = random.Random(asked.prompt).randrange(35)
        return ranking(asked, lambda key: worth[int(key[7:])] + leniency)

    small.script["rank"] = rank
    (judged,) = small.interpreters.main.judge([Case(signals(64), TASK)])
    assert len(small.asked) > 2
    assert np.argsort([j.relevance for j in judged]).tolist() == np.argsort(worth).tolist()


def test_describing_and_scoring_fit(small, text):
    firing = [example(text(300), "dog") for _ in range(30)]
    silent = [example(text(300), "van") for _ in range(32)]
    evidence = SimpleNamespace(firing=firing, silent=silent, peak=1.0)
    (description,) = small.interpreters.main.describe([evidence], [[]])
    assert description.text == "Words: dog" and small.asked[0].prompt.count("⟦dog⟧") == 24
    quiz = Quiz(firing[:16], silent[:16], silent[16:], silent[:16])
    detect, fuzz = small.interpreters.main.answer(
        [Question(k, description, quiz) for k in ("detect", "fuzz")]
    )
    assert detect == [True] * 16 + [False] * 32 and fuzz == detect[:32]
    assert all(len(e) > 300 for asked in small.asked[1:] for e in asked.numbered)


def test_translations_fit_and_no_text_is_cut(small, text):
    small.script["translate"] = lambda asked: json.dumps(
        {"texts": asked.numbered}, ensure_ascii=False
    )
    texts = [text(240) for _ in range(16)]
    assert translate(small.interpreters.main_client, texts, ["Hindi"]) == {"Hindi": texts}


def test_classes_and_votes_fit(small, text):
    def read(asked):
        readings = [{"id": key, "about": "Boats.", "fits": key != "class_7"} for key in asked.ids]
        return {"classes": readings[::-1]}

    small.script["classes"] = read
    small.script["vote"] = lambda asked: {"labels": [t.split()[-1] for t in asked.numbered]}
    data = audit(small, 9, text)
    (finding,) = opinions.class_names(data, {}).findings
    assert 'The class "7"' in finding.summary and finding.examples[0] == 7
    assert opinions._vote(data, list(range(20))) == {i: str(i % 9) for i in range(20)}
    assert all(TASK in asked.prompt for asked in small.asked)


@pytest.mark.parametrize("provider", ["anthropic", "openai"])
def test_every_turn_of_an_agent_fits(provider, text):
    mock = MockLLM(provider, window=8000)
    mock.script["agent"] = lambda asked: {
        "calls": [("read_activations", {"texts": [f"turn {len(mock.asked)}"]})] * 3
    }
    rows = [(i % 2, text(200)) for i in range(40)]
    values = {"rounds": agent.ROUNDS, "task": TASK, "name": "a", "known": [], "rows": rows}
    tools = {
        ReadActivations: lambda call: [f"Seen {call.texts[0]}", *(text(400) for _ in range(12))]
    }
    experiment = agent.Experiment(prompts.build("propose", None, values), tools)
    with mock.serve() as url:
        agent.run(
            Interpreters(LLMSettings(llm=mock.name, base_url=url), "cpu").main_client, [experiment]
        )
    assert len(mock.asked) == agent.ROUNDS and not mock.refused
    for number, asked in enumerate(mock.asked[1:], 1):
        assert f"Seen turn {number}" in json.dumps(asked.body) and asked.max_tokens >= 1500
        assert re.search(rf"turns_left\W+{agent.ROUNDS - number}", json.dumps(asked.body))


def test_a_hosted_model_behind_a_proxy_gets_more_room_once_it_needs_it():
    mock = MockLLM("openai", "gpt-6-sol")
    mock.thinking = 6000
    with mock.serve() as url:
        interpreters = Interpreters(LLMSettings(llm=mock.name, base_url=url, concurrency=1), "cpu")
        interpreters.main.judge([Case(signals(32), TASK)])
    assert [asked.max_tokens < 6000 for asked in mock.asked].count(True) == 1
    assert not interpreters.ledger.problems


def test_a_stored_reply_is_used_though_its_request_would_now_be_split(small):
    examples = [example(f"{i} " + "அரசு " * 30, "dog") for i in range(48)]
    question = Question("detect", Description("Words: dog"), Quiz(examples, [], [], []))
    client = small.interpreters.main_client
    small.window, usual, client.window = None, client.window, 100_000
    first = small.interpreters.main.answer([question])
    client.window = usual
    assert small.interpreters.main.answer([question]) == first and len(small.asked) == 1


def test_requests_keep_the_ids_under_which_their_replies_were_stored(gpt, empty_cache):
    dogs, vans = [example("I saw a", "dog")], [example("I saw a", "van")]
    interpreter = Interpreters(LLMSettings(llm=gpt.name), "cpu").main
    (said,) = interpreter.describe([SimpleNamespace(firing=dogs, silent=vans, peak=1.0)], [["a"]])
    interpreter.answer([Question(k, said, Quiz(dogs, vans, [], vans)) for k in ("detect", "fuzz")])
    assert sorted(path.stem for path in empty_cache.rglob("*.json")) == [
        "describe-1657f2a53ab80c0823e707dc",
        "detect-9a8ce3fb13f81f6f09e65f2e",
        "fuzz-fb8cac073d2e817c51d0a933",
    ]
