"""The client against servers that enforce their rules. No language model is loaded."""

import json
import socket
from collections import Counter
from pathlib import Path

import httpx2
import pytest
from mock_llm import KEY, MockLLM, sensible

from interp_probe import InputError, InterpProbeError
from interp_probe.config import AuditSettings, LLMSettings, PruneSettings
from interp_probe.latents.interpreters import Interpreters
from interp_probe.latents.llm_interpreter import Described
from interp_probe.latents.tools import MoreExamples
from interp_probe.llm import agent, sdk
from interp_probe.llm.messages import Request

pytestmark = pytest.mark.usefixtures("empty_cache")


@pytest.fixture(autouse=True)
def no_backoff(monkeypatch):
    monkeypatch.setattr("interp_probe.llm.client.BACKOFF_SECONDS", 0, raising=False)


def client(name, **settings):
    return Interpreters(LLMSettings(llm=name, **settings), "cpu").main_client


def requests(count):
    return [Request("describe", "Describe it.", f"⟦dog {i}⟧", Described) for i in range(count)]


def priced(mock, price):
    Path("prices.toml").write_text(f'"{mock.name}" = {price}')
    return {"prices": "prices.toml"}


def experiment(asker):
    tools = {MoreExamples: lambda call: ["a dog"] * call.count}
    one = agent.Experiment(Request("agent", "Test it.", "Dogs."), tools)
    agent.run(asker, [one])
    return one


def look_twice(asked):
    looking = [("more_examples", {"count": 1}), ("more_examples", {"count": 2})]
    return {"calls": looking if asked.turn < 2 else [("submit", {"description": "Pets."})]}


@pytest.mark.parametrize("model", ["gpt-5.6", "gpt-6-sol", "gpt-4.1"])
def test_openai_gets_the_responses_api_and_its_reasoning_back(monkeypatch, model):
    mock = MockLLM("openai", model).install(monkeypatch)
    mock.script["agent"] = look_twice
    assert client(mock.name).ask(requests(1), "")[0].answer.description == "Words: dog 0"
    assert experiment(client(mock.name)).submitted == "Pets." and not mock.refused
    assert {(asked.api, asked.body["store"]) for asked in mock.asked} == {("responses", False)}
    assert str(mock.asked[-1].body).count("sealed") == 2 * mock.reasons


@pytest.mark.parametrize(
    ("model", "reasons", "apis", "used", "refusals"),
    [
        ("llama", False, {"chat"}, ["chat", "chat"], 0),
        ("gpt-oss-20b", False, {"chat"}, ["chat", "chat"], 0),
        ("gpt-5.6", True, {"chat", "responses"}, ["chat", "responses"], 0),
        ("gpt-6", True, {"responses"}, ["responses", "responses"], 1),
        ("gpt-6", False, {"chat"}, ["chat", "chat"], 1),
        ("an-alias", True, {"chat", "responses"}, ["chat", "responses"], 2),
    ],
)
def test_another_server_gets_the_api_that_it_takes(model, reasons, apis, used, refusals):
    mock = MockLLM("openai", model)
    mock.reasons, mock.apis, mock.script["agent"] = reasons, apis, look_twice
    with mock.serve() as url:
        asker = client(mock.name, base_url=url)
        assert all(outcome.answer for outcome in asker.ask(requests(3), ""))
        assert experiment(asker).submitted == "Pets."
    assert [mock.asked[0].api, mock.asked[-1].api] == used and len(mock.refused) == refusals
    assert not asker.ledger.problems


@pytest.mark.parametrize(
    ("model", "url"),
    [
        ("anthropic/claude-fable-9", None),
        ("openai/gpt-7", "http://localhost:4000/v1"),
        ("openai/big-one", "https://llm.example.com/v1"),
    ],
)
def test_a_hosted_model_with_no_price_is_taken_for_the_dearest(monkeypatch, model, url):
    mock = MockLLM(*model.split("/")).install(monkeypatch)
    mock.usage = lambda asked: (100, asked.max_tokens)
    with pytest.raises(InterpProbeError, match="--max-cost.*--prices"):
        client(model, base_url=url, max_cost=1).ask(requests(40), "")
    assert 0.7 < sum(100 * 10 + asked.max_tokens * 50 for asked in mock.asked) / 1e6 <= 1


def test_a_premium_model_with_no_price_is_not_called(monkeypatch):
    mock = MockLLM("openai", "gpt-5.5-pro").install(monkeypatch)
    with pytest.raises(InputError, match="--prices"):
        client(mock.name).ask(requests(1), "")
    assert not mock.asked
    assert client(mock.name, **priced(mock, [30, 180])).ask(requests(1), "")[0].answer


@pytest.mark.parametrize("key", ["", KEY])
def test_a_local_model_with_no_price_has_room_for_a_whole_prune(monkeypatch, key):
    monkeypatch.setenv("OPENAI_API_KEY", key)
    mock = MockLLM("openai", "qwen3")
    mock.usage = lambda asked: (26 * 2000, 26 * 1000)  # ten calls stand for 260
    with mock.serve() as url:
        assert all(o.answer for o in client(mock.name, base_url=url).ask(requests(10), ""))


def time_out(asked):
    raise httpx2.ReadTimeout("Too slow.")


@pytest.mark.parametrize(
    "fault", [time_out, lambda asked: {"status": 504}, lambda asked: {"status": 200, "body": {}}]
)
def test_every_attempt_that_may_be_billed_is_booked(llm, fault):
    llm.script["describe"] = fault
    asker = client(llm.name, max_cost=2.5, **priced(llm, [0, 250]))  # $1 a call at the worst
    with pytest.raises(InterpProbeError, match="--max-cost"):
        asker.ask(requests(9), "")
    used = vars(asker.ledger.usage)
    assert len(llm.asked) == used["calls"] == used["estimated"] == used["cost"] == 2


def test_a_dropped_connection_is_booked_and_tried_again():
    mock = MockLLM("openai")
    mock.script["describe"] = lambda asked: sensible(asked) if mock.asked[2:] else {"status": 0}
    with mock.serve() as url:
        asker = client(mock.name, base_url=url, **priced(mock, [0, 250]))
        assert asker.ask(requests(1), "")[0].answer
    used = vars(asker.ledger.usage)
    assert (used["calls"], used["failures"], used["cost"]) == (3, 0, pytest.approx(2.0025))


def test_what_no_server_took_up_costs_nothing(gpt):
    gpt.script["describe"] = lambda asked: {"status": 429}
    asker = client(gpt.name, **priced(gpt, [1, 1]))
    assert "429" in asker.ask(requests(1), "")[0].failure
    assert (len(gpt.asked), asker.ledger.budget.spent) == (1 + sdk.RETRIES, 0)


def test_a_server_that_is_down_costs_nothing():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        asker = client("openai/gpt-6-sol", base_url=f"http://127.0.0.1:{deaf.getsockname()[1]}")
        with pytest.raises(InterpProbeError, match="could not be reached"):
            asker.ask(requests(1), "")
    assert asker.ledger.budget.spent == 0


@pytest.mark.parametrize(("usage", "cost"), [((1000, 10, 800), 0.0013), (None, 0.04)])
def test_cache_writes_and_unreported_thinking_are_paid_for(llm, usage, cost):
    llm.usage = lambda asked: usage
    asker = client(llm.name, **priced(llm, [1, 10]))
    asker.ask(requests(1), "")
    assert vars(asker.ledger.usage)["cost"] == pytest.approx(cost, rel=0.05)


def test_no_prompt_reaches_a_long_context_price(gpt):
    (outcome,) = client(gpt.name).ask([Request("describe", "", "ก" * 100_000, Described)], "")
    assert "too long" in outcome.failure and not gpt.asked


@pytest.mark.parametrize(
    "settings",
    [
        PruneSettings(llm="openai/a", ranker="anthropic/b", base_url="http://localhost:1/v1"),
        AuditSettings(judges="anthropic/a,openai/b", base_url="http://localhost:1/v1"),
    ],
)
def test_one_base_url_cannot_serve_two_providers(settings):
    with pytest.raises(InputError, match="ANTHROPIC_BASE_URL.*OPENAI_BASE_URL"):
        Interpreters(settings, "cpu").client("openai/b")


@pytest.mark.parametrize("by_option", [True, False])
@pytest.mark.parametrize("provider", ["anthropic", "openai"])
def test_a_server_gets_only_the_credentials_meant_for_it(monkeypatch, provider, by_option):
    own = provider.upper()
    for prefix in ("ANTHROPIC", "OPENAI"):
        for name in ("API_KEY", "AUTH_TOKEN", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
            monkeypatch.setenv(f"{prefix}_{name}", f"hush-{prefix}-{name}")
        extra = f"authorization: Bearer hush-{prefix}-OTHER\n" * by_option
        monkeypatch.setenv(f"{prefix}_CUSTOM_HEADERS", f"{extra}X-Gate: hush-{prefix}-GATE")
    mock = MockLLM(provider)
    mock.script["describe"] = lambda asked: {"status": 400, "body": {"error": str(mock.headers)}}
    with mock.serve() as url:
        monkeypatch.setenv(f"{own}_BASE_URL", "" if by_option else url)
        (outcome,) = client(mock.name, base_url=url if by_option else None).ask(requests(1), "")
    sent = {value.split("hush-")[1] for value in mock.headers[0].values() if "hush" in value}
    ambient = {"GATE", "ORG_ID", "PROJECT_ID"} if provider == "openai" else {"GATE"}
    assert sent == {f"{own}-{name}" for name in {"API_KEY", *(() if by_option else ambient)}}
    assert "API_KEY" not in outcome.failure and "GATE" not in outcome.failure


def pending():
    return [json.loads(line) for line in Path("post/requests.jsonl").read_text().splitlines()]


def post(name, *lines):
    Path("post", name).write_text("\n".join(map(json.dumps, lines)))


def exchange(asked):
    asker = client("exchange/post")
    return asker.ask(asked, ""), vars(asker.ledger.usage)


@pytest.mark.parametrize(
    "failure",
    [
        {"response": None, "error": {"code": "batch_expired", "message": "Not run in time."}},
        {"response": {"status_code": 500, "body": {"error": {"code": "oops"}}}, "error": None},
        {"response": {"status_code": 200, "body": {"status": "failed", "error": {"code": "x"}}}},
    ],
)
def test_a_batch_line_that_failed_is_asked_again(failure):
    asked = requests(2)
    with pytest.raises(InterpProbeError, match="Waiting"):
        exchange(asked)
    good, lost = ({"custom_id": r.id, "content": {"description": "Dogs."}} for r in asked)
    post("first.jsonl", good, {"custom_id": asked[1].id} | failure)
    with pytest.raises(InterpProbeError, match=r"Waiting.*line 2 of first\.jsonl"):
        exchange(asked)
    assert [line["custom_id"] for line in pending()] == [asked[1].id]
    post("second.jsonl", lost)
    post("third.jsonl", {"custom_id": asked[1].id} | failure)  # an error never hides an answer
    outcomes, used = exchange(asked)
    assert all(o.answer for o in outcomes) and not Path("post/requests.jsonl").exists()
    assert used["input_tokens"] > 0 < used["output_tokens"] and used["estimated"] == 2


@pytest.mark.parametrize("line", [{"contents": "Dogs."}, {"response": {}}, {"tool_calls": [1]}])
def test_a_malformed_line_is_named(line):
    Path("post").mkdir()
    post("mine.jsonl", {"custom_id": "old", "content": ""}, {"custom_id": requests(1)[0].id} | line)
    with pytest.raises(InputError, match=r"Line 2 of .*mine\.jsonl"):
        exchange(requests(1))


def test_an_answer_that_cannot_be_used_is_named_and_offered_again():
    Path("post").mkdir()
    post("mine.jsonl", {"custom_id": requests(1)[0].id, "content": {"summary": "Dogs."}})
    (outcome,), used = exchange(requests(1))
    assert "line 1 of mine.jsonl" in outcome.failure and used["failures"] == len(pending()) == 1


@pytest.mark.parametrize("model", ["gpt-6.1-sol", "llama"])
def test_tools_work_through_the_exchange_in_both_forms(model):
    mock, urls = MockLLM("openai", model), Counter()
    mock.script["agent"] = look_twice
    for number in range(3):
        with pytest.raises(InterpProbeError, match="Waiting"):
            experiment(client("exchange/post", batch_model=model))
        (line,) = pending()
        status, body = mock.route(line["url"], {}, json.dumps(line["body"]))
        calls = [{"name": n, "arguments": a} for n, a in look_twice(mock.asked[-1])["calls"]]
        long, short = {"response": {"status_code": status, "body": body}}, {"tool_calls": calls}
        post(f"{number}.jsonl", {"custom_id": line["custom_id"]} | (long if number % 2 else short))
        urls[line["url"]] += 1
    done = experiment(client("exchange/post", batch_model=model))
    assert done.submitted == "Pets." and len(done.transcript) == 5 and not mock.refused
    assert urls == {"/v1/responses" if mock.reasons else "/v1/chat/completions": 3}
