"""Times each command, cold and warm, through the command line and through the API.

    python experiments/timings.py [NAME ...]

Cold means an empty cache, with the models already downloaded. The API is timed in a process that
has done its imports, as a notebook has after one call, and only for jobs of under a minute.
"""

import argparse
import contextlib
import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

from interp_probe.api import commands as api
from interp_probe.cli import main
from interp_probe.data import benchmark
from interp_probe.support.progress import hidden

OWN = "--description 'The text is positive.'"
SAE = "--width 1024 --k 16 --corpus 50000.csv"
JOBS = {
    "help": "--help",
    "tasks": "tasks",
    "prune": "prune --task 66",
    "cache": "cache",
    "report": "report runs/prune",
    "diagnose": "diagnose --task 66",
    "explain": "explain --task 66",
    "probe": "probe --task 66",
    "survey": "survey --tasks 117,130,154",
    "sweep": "sweep --tasks 117,130,154",
    "probe-500": "probe --data 500.csv",
    "probe-5000": "probe --data 5000.csv",
    "probe-50000": "probe --data 50000.csv",
    "prune-500": f"prune --data 500.csv {OWN}",
    "prune-5000": f"prune --data 5000.csv {OWN}",
    "prune-50000": f"prune --data 50000.csv {OWN}",
    "predict-500": "predict runs/prune --data 500.csv",
    "predict-5000": "predict runs/prune --data 5000.csv",
    "audit-500": "audit --data 500.csv",
    "audit-5000": "audit --data 5000.csv",
    "audit-50000": "audit --data 50000.csv",
    "train-20000": f"train-sae --tokens 20000 {SAE}",
    "train-200000": f"train-sae --tokens 200000 {SAE}",
}
NO_CACHE = ("--help", "tasks", "cache", "report")
SHORT_TEXTS = [92, 26, 21, 87, 54, 148, 149, 150, 106, 107, 51, 50, 5, 7, 120, 127]
LONG_SECONDS = 60


def write_files():
    """Distinct short texts from many tasks, each under its own task's label."""
    parts = [task.data for task in map(benchmark.load, SHORT_TEXTS)]
    frame = pd.concat(pd.DataFrame({"text": part.examples, "label": part.y}) for part in parts)
    frame = frame.drop_duplicates("text").sample(50_000, random_state=0)
    for size in (500, 5000, 50_000):
        frame[:size].to_csv(f"{size}.csv", index=False)


def in_new_process(arguments, **environment):
    """Seconds, and the gigabytes of its largest process."""
    start, quiet = time.perf_counter(), subprocess.DEVNULL
    # Linux counts a parent's peak as its child's, so GNU time stands between the two.
    with tempfile.NamedTemporaryFile("r") as peak:
        command = ["time", "-f", "%M", "-o", peak.name, sys.executable, *arguments]
        subprocess.run(
            command, stdout=quiet, stderr=quiet, env=os.environ | environment, check=True
        )
        return time.perf_counter() - start, int(peak.read()) / 2**20


def in_this_process(name, *arguments):
    given = main.commands[name].make_context(name, list(arguments)).params
    options = {key: value for key, value in given.items() if value and key != "as_json"}
    start = time.perf_counter()
    with hidden():
        api.COMMANDS[name][0](**options)
    return time.perf_counter() - start


def empty_cache():
    os.environ["INTERP_PROBE_CACHE"] = tempfile.mkdtemp(dir=Path.cwd())


def measure(name):
    arguments = shlex.split(JOBS[name])
    command, has_cache = ["-m", "interp_probe", *arguments], arguments[0] not in NO_CACHE
    if has_cache:
        empty_cache()
    cold, memory = in_new_process(command + ["--out", "runs/prune"] * (name == "prune"))
    warm = api_cold = api_warm = None
    if arguments[0] != "train-sae":  # it keeps nothing once it has finished
        warm = in_new_process(command)[0]
    if warm and name != "help" and cold < LONG_SECONDS:
        api_warm = in_this_process(*arguments)
    if has_cache and cold < LONG_SECONDS:
        empty_cache()
        api_cold = in_this_process(*arguments)
    cells = ["" if s is None else f"{s:.1f} s" for s in (cold, warm, api_cold, api_warm)]
    return [f"`{JOBS[name]}`", *cells, f"{memory:.1f} GB"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"{', '.join(JOBS)}; some need prune first")
    names = parser.parse_args().names or JOBS
    print("| Command | Cold | Warm | Cold, API | Warm, API | Memory |")
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        write_files()
        empty_cache()
        with hidden():
            api.probe(data=pd.read_csv("500.csv")[:50])  # does the imports
        for name in names:
            print("|", " | ".join(measure(name)), "|", flush=True)
