"""Times each command, cold and warm, through the command line and through the API.

    python experiments/timings.py [NAME ...]

Cold means an empty cache, with the models already downloaded. The API is timed in a process
that has run the command once, so its imports are done.
"""

import argparse
import contextlib
import io
import os
import shlex
import subprocess
import sys
import tempfile
import time

import pandas as pd

import interp_probe
from interp_probe.cli import main
from interp_probe.data import benchmark

SENTIMENT = "--description 'The review is positive.'"
JOBS = {
    "help": "--help",
    "tasks": "tasks",
    "prune": "prune --task 66",
    "diagnose": "diagnose --task 66",
    "explain": "explain --task 66",
    "probe": "probe --task 66",
    "own": f"prune --data 5000.csv {SENTIMENT}",
    "audit": "audit --data 5000.csv",
    "large-audit": "audit --data 50000.csv",
}
SHORT_TEXTS = [92, 26, 21, 87, 54, 148, 149, 150, 106, 107, 51, 50, 5, 7, 120, 127]


def write_files():
    """Distinct short texts from many tasks, each under its own task's label."""
    parts = [task.binary(task.rows) for task in map(benchmark.load, SHORT_TEXTS)]
    frame = pd.concat(pd.DataFrame({"text": part.texts, "label": part.y}) for part in parts)
    frame = frame.drop_duplicates("text").sample(50_000, random_state=0)
    for size in (5000, 50_000):
        frame[:size].to_csv(f"{size}.csv", index=False)


def in_new_process(arguments):
    start = time.perf_counter()
    command = [sys.executable, "-m", "interp_probe", *arguments]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, arguments
    return time.perf_counter() - start, usage.ru_maxrss / 2**20


def in_this_process(name, *arguments):
    given = main.commands[name].make_context(name, list(arguments)).params
    options = {key: value for key, value in given.items() if value and key != "as_json"}
    for _ in range(2):
        start = time.perf_counter()
        with contextlib.redirect_stderr(io.StringIO()):
            getattr(interp_probe, name)(**options)
    return time.perf_counter() - start


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=", ".join(JOBS))
    names = parser.parse_args().names or JOBS
    print("| Command | Cold | Memory | Warm | Warm, API |")
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        write_files()
        for name in names:
            os.environ["INTERP_PROBE_CACHE"] = f"{scratch}/cache-{name}"
            arguments = shlex.split(JOBS[name])
            (cold, memory), (warm, _) = in_new_process(arguments), in_new_process(arguments)
            api = (
                f"{in_this_process(*arguments):.1f} s"
                if name not in ("help", "large-audit")
                else ""
            )
            print(
                f"| `{JOBS[name]}` | {cold:.1f} s | {memory:.1f} GB | {warm:.1f} s | {api} |",
                flush=True,
            )
