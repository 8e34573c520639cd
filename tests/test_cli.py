import inspect
import json
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from conftest import sentences

import interp_probe
from interp_probe.analyses import compare
from interp_probe.cli import main

SMALL = ("--data", "data.csv", "--methods", "logistic")


@pytest.fixture(autouse=True)
def data_file(in_scratch_folder):
    pd.DataFrame(sentences(240), columns=["text", "label"]).to_csv("data.csv", index=False)


def imported_by(*arguments, **environment):
    command = [sys.executable, "-X", "importtime", "-m", "interp_probe", *arguments]
    done = subprocess.run(
        command, capture_output=True, text=True, check=True, env=os.environ | environment
    )
    return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}, done.stdout


def test_help_imports_nothing_heavy():
    assert not imported_by("--help")[0] & {"numpy", "torch", "rich", "pandas"}


def test_a_warm_run_needs_no_model_and_no_network(cli):
    arguments = (
        "prune",
        "--data",
        "data.csv",
        "--k",
        "3",
        "--corpus",
        "data.csv",
        "--description",
        "Vehicles.",
        "--json",
    )
    cold = cli(*arguments)
    modules, printed = imported_by(*arguments, HF_HUB_OFFLINE="1")
    assert not modules & {"torch", "transformers", "sae_lens"}
    assert json.loads(printed)["latents"] == cold["latents"]
    assert json.loads(printed) == json.loads(
        Path(json.loads(printed)["run_dir"], "run.json").read_text()
    )


def test_the_api_has_every_command_and_option():
    for name in main.commands.keys() - {"mcp"}:  # a server is no function
        command = main.commands[name]
        options = inspect.signature(getattr(interp_probe, name.replace("-", "_"))).parameters
        assert {parameter.name for parameter in command.params} - {"as_json"} == set(options)
    with pytest.raises(interp_probe.InputError, match="Did you mean task"):
        interp_probe.prune(tsak=66)


def test_tasks_lists_the_benchmark(cli):
    tasks = cli("tasks", "--json")["tasks"]
    assert len(tasks) == 113 and sum(bool(task["shift"]) for task in tasks) == 8
    assert "66_living-room" in cli("tasks")


def test_task_names_complete_in_the_shell():
    words = {
        "_INTERP_PROBE_COMPLETE": "bash_complete",
        "COMP_WORDS": "interp-probe prune --task 66",
        "COMP_CWORD": "3",
    }
    assert imported_by(**words)[1].strip() == "plain,66_living-room"


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("prune", "--task NAME"),
        ("prune --task livng-room", "66_living-room"),
        ("prune --task 66 --k 0", "--k"),
        ("prune --task 66 --llm gpt", "openai/MODEL"),
        ("prune --task 66 --agent", "--llm"),
        ("prune --task 66 --preset gemma", "gemma-2-2b"),
        ("probe --task 66 --methods svm", "'logistic'"),
        ("probe --data nowhere.csv", "nowhere.csv"),
        ("probe --data data.csv --positive cat", "'animal'"),
        ("probe --data data.csv --out data.csv", "is a file"),
        ("explain --latent 99999", "7679"),
        ("probe --data data.csv --label-column a --label-column b", "['a', 'b']"),
        ("audit --data data.csv --data other.csv", "Keep one"),
        ("sweep", "--tasks"),
        ("predict . --data data.csv", "run.json"),
    ],
)
def test_bad_input_exits_2_with_a_remedy_and_leaves_nothing(cli, arguments, said):
    assert said in cli(*arguments.split(), code=2)
    assert not list(Path().glob("outputs/*"))


def test_a_folder_takes_the_same_run_again_but_no_other(cli):
    for _ in range(2):
        cli("probe", *SMALL, "--out", "run")
    before = Path("run/run.json").read_bytes()
    assert "another run (other --seed)" in cli(
        "probe", *SMALL, "--seed", "1", "--out", "run", code=2
    )
    assert "another run" in cli("predict", "run", "--data", "data.csv", "--out", "run", code=2)
    Path("data.csv").write_text(Path("data.csv").read_text().replace("dog", "fox"))
    assert "another run (other --data)" in cli("probe", *SMALL, "--out", "run", code=2)
    assert Path("run/run.json").read_bytes() == before


def test_an_input_is_never_overwritten_by_an_output(cli):
    Path("data.csv").rename("rows.csv")
    assert "rows.csv" in cli("audit", "--data", "rows.csv", "--out", ".", code=2)


def test_a_record_from_a_newer_format_is_refused(cli):
    Path("run.json").write_text('{"format_version": 99}')
    assert "Upgrade" in cli("report", ".", code=2)


@pytest.mark.parametrize(
    ("error", "said"),
    [
        (KeyboardInterrupt(), "Finished work is kept"),
        (OSError(28, "No space left on device"), "No space left"),
        (OSError(30, "Read-only file system"), "INTERP_PROBE_CACHE"),
    ],
)
def test_interruptions_get_one_message(cli, monkeypatch, error, said):
    def fail(*_):
        raise error

    monkeypatch.setattr(compare, "run", fail)
    assert said in cli("probe", *SMALL, code=1)
