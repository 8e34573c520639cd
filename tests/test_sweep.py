import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import pandas as pd
import pytest

import interp_probe
from interp_probe import InputError, Unfinished
from interp_probe.analyses import cells, methods

pytestmark = pytest.mark.usefixtures("empty_cache")


@pytest.fixture
def small(tiny):
    return {"tasks": "117,130", "model": tiny["gpt2"], "methods": "logistic,knn", "jobs": 1}


def results(run):
    return pd.read_csv(Path(run["run_dir"], "results.csv"))


@pytest.mark.parametrize(("regime", "levels"), [("imbalance", 19), ("noise", 11), ("scarcity", 18)])
def test_each_regime_has_its_levels_a_tidy_table_and_a_figure(small, regime, levels):
    run = interp_probe.sweep(regime=regime, **small)
    table = results(run)
    assert table["level"].nunique() == levels
    assert not table.duplicated(["task", "level", "method"]).any()
    assert table["test_auc"].between(0, 1).all()
    assert ("quiver_with_sae" in set(table["method"])) == (regime != "noise")
    assert Path(run["run_dir"], "auc.svg").exists()


def test_shift_runs_only_where_there_is_a_shifted_set(small):
    assert interp_probe.sweep(regime="shift", **small | {"tasks": "5,117"})["tasks"] == [
        "5_hist_fig_ismale"
    ]
    with pytest.raises(InputError, match="shifted set"):
        interp_probe.sweep(regime="shift", **small)


def test_a_failed_cell_is_recorded_and_only_it_is_run_again(small, monkeypatch):
    real = methods.run

    def flaky(planned, split, *more):
        if len(split.train) < 400:
            raise RuntimeError("A bad day.")
        return real(planned, split, *more)

    monkeypatch.setattr(methods, "run", flaky)
    with pytest.raises(Unfinished, match="1 of 2 cells failed") as caught:
        interp_probe.sweep(**small)
    table = results(caught.value.record)
    assert table[table["status"] == "failed"]["error"].tolist() == ["A bad day."]
    monkeypatch.setattr(methods, "run", real)
    assert interp_probe.sweep(**small)["cells"] == {"total": 2, "resumed": 1, "failed": 0}
    assert interp_probe.sweep(**small, seed=1)["cells"]["resumed"] == 0


def test_a_local_worker_that_dies_gets_a_plain_message(small, monkeypatch):
    monkeypatch.setattr(cells, "run", lambda *_: os._exit(9))
    with pytest.raises(interp_probe.InterpProbeError, match="fewer --jobs"):
        interp_probe.sweep(**small | {"jobs": 2})


def wait_for_cells(cache, count):
    deadline = time.monotonic() + 180
    while len(list(cache.glob("cells/*/*.json"))) < count:
        assert time.monotonic() < deadline
        time.sleep(0.02)


def expected(small, monkeypatch):
    monkeypatch.setenv("INTERP_PROBE_CACHE", "other-cache")
    return results(interp_probe.sweep(regime="imbalance", **small | {"jobs": 2}))


def test_a_killed_sweep_goes_on_to_the_same_table(small, empty_cache, monkeypatch):
    flags = [part for name, value in small.items() for part in (f"--{name}", str(value))]
    process = subprocess.Popen(
        [sys.executable, "-m", "interp_probe", "sweep", "--regime", "imbalance", *flags]
    )
    wait_for_cells(empty_cache, 3)
    process.kill()
    process.wait()
    run = interp_probe.sweep(regime="imbalance", **small)
    assert 3 <= run["cells"]["resumed"] < 38
    pd.testing.assert_frame_equal(results(run), expected(small, monkeypatch), atol=1e-3)


@pytest.mark.slow
def test_a_cluster_survives_the_loss_of_a_worker(small, empty_cache, monkeypatch):
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=0, host="127.0.0.1", dashboard_address=None, protocol="tcp://"
    ) as cluster:
        address = cluster.scheduler_address
        command = [sys.executable, "-m", "distributed.cli.dask_worker", address, "--nthreads", "1"]
        command += [
            "--host",
            "127.0.0.1",
            "--no-nanny",
            "--no-dashboard",
            "--dashboard-address",
            "127.0.0.1:0",
        ]
        workers = [subprocess.Popen(command, stderr=subprocess.DEVNULL) for _ in range(2)]
        try:
            cluster.wait_for_workers(2, timeout=120)
            killer = threading.Thread(
                target=lambda: (wait_for_cells(empty_cache, 3), workers[0].kill())
            )
            killer.start()
            run = interp_probe.sweep(regime="imbalance", scheduler=address, **small)
            killer.join()
            assert workers[0].poll() is not None and workers[1].poll() is None
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
    assert run["cells"] == {"total": 38, "resumed": 0, "failed": 0}
    pd.testing.assert_frame_equal(results(run), expected(small, monkeypatch), atol=1e-3)
