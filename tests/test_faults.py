"""Real processes, signals and servers. Each fault gets the right result or one clear message."""

import http.server
import json
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pandas as pd
import pytest
from conftest import ANIMAL_TASK, sentences

import interp_probe
from interp_probe import InputError
from interp_probe.analyses import audit, compare
from interp_probe.checks import registry
from interp_probe.model.runner import Runner
from interp_probe.support import storage

ROWS = sentences(160)
DATA = ["--data", "data.csv", "--positive", "animal", "--description", ANIMAL_TASK]
READ = [*DATA, "--corpus", "data.csv", "--k", "3"]
STORED = Path(__file__).parent / "format1" / "prune"
# The command line, in a process that signals itself once some activations are on disk.
DOOMED = """
import os, signal, sys
from interp_probe.model import store
from interp_probe.cli import main

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts deaf to it
number, write, written = int(sys.argv.pop(1)), store.Store._write, []

def counted(self, rows):
    write(self, rows)
    deepest = "gpt2" in self.key["model"] and self.key["hook"].startswith("blocks.7.")
    if deepest and self.key["view"] == "pooled" and len(written) < 100:
        written.extend(rows)
        if len(written) >= 100:
            os.kill(os.getpid(), number)

store.Store._write, store.SHARD_BYTES = counted, 50_000
main()
"""


@pytest.fixture(autouse=True)
def data_file(in_scratch_folder):
    pd.DataFrame(ROWS, columns=["text", "label"]).to_csv("data.csv", index=False)


def start(*arguments, program=("-m", "interp_probe"), **environment):
    return subprocess.Popen(
        [sys.executable, *program, *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | environment,
    )


def findings(record):
    """What must not depend on how a run went."""
    return {key: record[key] for key in record.keys() - {"run_dir", "created", "settings"}}


@pytest.mark.parametrize(
    ("arguments", "number"),
    [
        (["prune", *READ], signal.SIGKILL),
        pytest.param(["audit", *DATA], signal.SIGKILL, marks=pytest.mark.slow),
        pytest.param(
            ["probe", *DATA, "--methods", "logistic,sae"], signal.SIGTERM, marks=pytest.mark.slow
        ),
        pytest.param(["explain", *READ], signal.SIGINT, marks=pytest.mark.slow),
        pytest.param(
            ["diagnose", *READ, "--shifted", "shifted.csv"], signal.SIGKILL, marks=pytest.mark.slow
        ),
        (["predict", STORED, "--data", "data.csv"], signal.SIGKILL),
    ],
    ids=["prune", "audit", "probe", "explain", "diagnose", "predict"],
)
def test_a_killed_command_goes_on_to_the_same_result(arguments, number, cli, monkeypatch):
    pd.DataFrame(sentences(40, seed=1), columns=["text", "label"]).to_csv("shifted.csv")
    expected = cli(*arguments, "--json")
    monkeypatch.setenv("INTERP_PROBE_CACHE", "cache")
    process = start(int(number), *arguments, "--out", "run", program=("-c", DOOMED))
    said = process.communicate()[1]
    assert process.returncode == (1 if number == signal.SIGINT else -number), said
    assert "Traceback" not in said and ("Interrupted" in said) == (number == signal.SIGINT)

    ran, fill = set(), Runner.fill

    def watched(runner, jobs, texts):
        if "gpt2" in runner.checkpoint.name:
            pooled = [job.store for job in jobs if job.store.key["view"] == "pooled"]
            ran.update(text for store in pooled for text in store.missing(texts))
        fill(runner, jobs, texts)

    monkeypatch.setattr(Runner, "fill", watched)
    assert findings(cli(*arguments, "--out", "run", "--json")) == findings(expected)
    assert len(ran & {text for text, _ in ROWS}) < len(ROWS) / 2
    assert not list(Path("run").glob(".*"))


def test_an_audit_of_several_tasks_keeps_the_finished_ones(empty_cache, monkeypatch):
    monkeypatch.setattr(registry, "CHECKS", {"duplicates": registry.CHECKS["duplicates"]})
    check, seen = audit.audit, []

    def interrupted_once(one):
        seen.append(one.task.name[:3])
        if len(seen) == 2:
            raise KeyboardInterrupt
        return check(one)

    monkeypatch.setattr(audit, "audit", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        interp_probe.audit(tasks="117,130", quick=True, out="run")
    assert len(interp_probe.audit(tasks="117,130", quick=True, out="run")["tasks"]) == 2
    assert seen == ["117", "130", "130"]


@pytest.mark.slow
def test_two_runs_share_one_cache(cli):
    arguments = ["probe", *DATA, "--methods", "logistic,sae", "--json"]
    runs = [start(*arguments, INTERP_PROBE_CACHE="cache", OMP_NUM_THREADS="1") for _ in range(2)]
    first, second = (json.loads(run.communicate()[0]) for run in runs)
    assert first["run_dir"] != second["run_dir"] and findings(first) == findings(second)
    alone = [method["test_auc"] for method in cli(*arguments)["methods"]]
    assert [method["test_auc"] for method in first["methods"]] == pytest.approx(alone, abs=1e-3)


def test_two_runs_cannot_share_one_folder(monkeypatch):
    run = compare.run

    def with_a_rival(settings, folder):
        with pytest.raises(InputError, match="Another run is writing"):
            interp_probe.probe(data=ROWS, seed=1, out="run")
        return run(settings, folder)

    monkeypatch.setattr(compare, "run", with_a_rival)
    assert interp_probe.probe(data=ROWS, methods="logistic", out="run")["seed"] == 42


def test_a_read_only_run_is_shown_from_a_read_only_cache(cli, monkeypatch):
    def refuse(path):
        raise OSError(30, "Read-only file system")

    cli("prune", *READ, "--out", "run")
    monkeypatch.setenv("INTERP_PROBE_CACHE", "cache")
    monkeypatch.setattr(os, "access", lambda *_: False)
    monkeypatch.setattr(storage, "atomic", refuse)
    assert "image/svg" in interp_probe.report("run")._repr_html_()


def test_a_notebook_shows_an_error_as_its_message():
    assert InputError("No file.\nCheck.")._render_traceback_() == ["InputError: No file.", "Check."]


def test_data_that_can_be_read_only_once():
    os.mkfifo("pipe.csv")
    raw = Path("data.csv").read_bytes()
    threading.Thread(target=Path("pipe.csv").write_bytes, args=[raw], daemon=True).start()
    sources = ("data.csv", "pipe.csv", iter(ROWS))
    runs = [interp_probe.audit(data=data, quick=True, cleaned=True) for data in sources]
    copies = {Path(run["run_dir"], "cleaned.jsonl").read_text() for run in runs}
    assert len(copies) == 1 and runs[0]["cleaned_rows"] == len(ROWS)
    assert [bool(run["inputs"]["data"]) for run in runs] == [True, False, False]


@pytest.fixture
def hub():
    """A model hub on loopback. It gives `answer`, or hangs up, and keeps the paths asked for."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(self.path)
            if server.answer:
                self.send_response(server.answer[0])
                self.send_header("X-Error-Code", server.answer[1])
                self.send_header("Content-Length", "0")
                self.end_headers()

        do_HEAD = do_GET

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.answer = [], None
        url = f"http://127.0.0.1:{server.server_port}"
        server.environment = {"HF_ENDPOINT": url, "no_proxy": "127.0.0.1", "HF_TOKEN": "hf_secret"}
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("answer", "remedy"),
    [((403, "GatedRepo"), "hf auth login"), ((404, "RepoNotFound"), "spelling")],
)
def test_a_gated_or_missing_model_gets_its_own_remedy(hub, answer, remedy):
    hub.answer = answer
    process = start("probe", *DATA, "--model", "org/model", **hub.environment, HF_HOME="hf")
    said = process.communicate()[1]
    assert process.returncode == 2 and hub.asked
    assert "'org/model'" in said and remedy in said and len(said.splitlines()) == 1
    assert "hf_secret" not in said and not list(Path().glob("outputs/*"))


@pytest.mark.slow
def test_models_on_disk_read_new_text_without_the_network(hub, cli):
    expected = cli("prune", *READ, "--json")
    process = start("prune", *READ, "--json", **hub.environment, INTERP_PROBE_CACHE="cache")
    assert findings(json.loads(process.communicate()[0])) == findings(expected)
    assert not hub.asked
