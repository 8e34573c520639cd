"""What users stored in format 1 must always open. Never regenerate these files."""

import json
import shutil
from pathlib import Path

import pytest

import interp_probe
from interp_probe.config import LLMSettings
from interp_probe.latents.llm_interpreter import Described
from interp_probe.llm.budget import Budget
from interp_probe.llm.client import Client, Ledger
from interp_probe.llm.messages import Request

FIXTURES = Path(__file__).parent / "format1"


@pytest.mark.parametrize("command", ["probe", "prune", "audit"])
def test_a_stored_run_renders(cli, command):
    shutil.copytree(FIXTURES / command, "run")
    stored = json.loads(Path("run/run.json").read_text())
    assert cli("report", "run", "--json") | {"run_dir": command} == stored
    assert "<h1>" in Path("run/report.html").read_text()


@pytest.mark.parametrize("command", ["probe", "prune"])
def test_a_stored_probe_gives_the_scores_that_it_gave(command):
    expected = json.loads((FIXTURES / command / "expected.json").read_text())
    scores = interp_probe.predict(FIXTURES / command, data=list(expected))["scores"]
    assert scores == pytest.approx(list(expected.values()), abs=0.02)


def test_a_stored_reply_is_found_and_not_paid_for_again(empty_cache):
    shutil.copytree(FIXTURES / "replies", empty_cache / "replies")
    settings = LLMSettings(llm="openai/stored")
    request = Request("describe", "Describe it.", "A dog.", Described)
    (outcome,) = Client("openai/stored", settings, Ledger(Budget(0))).ask([request], "Asking")
    assert outcome.answer.description == "Dogs."
