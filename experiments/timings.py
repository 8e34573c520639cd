"""Times each command and library call, cold and warm, and perhaps an earlier commit beside it.

    python experiments/timings.py [--against COMMIT] [--dtype float32] [NAME ...]

Cold means an empty cache, with the models already downloaded. The API is timed in a process that
has done its imports, as a notebook has after one call, and only for the quicker jobs.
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

import interp_probe
from interp_probe.api import commands as api
from interp_probe.cli import main
from interp_probe.data import benchmark
from interp_probe.support.progress import hidden

OWN = "--description 'The text is positive.'"
SIZES = (300, 3000)
JOBS = {
    "help": "--help",
    "tasks": "tasks",
    "prune": "prune --task 66",
    "cache": "cache",
    "report": "report prune",
    **{f"predict-{n}": f"predict prune --data {n}.csv" for n in SIZES},
    **{f"probe-{n}": f"probe --data {n}.csv" for n in SIZES},
    **{f"audit-{n}": f"audit --data {n}.csv" for n in SIZES},
    **{f"prune-{n}": f"prune --data {n}.csv {OWN}" for n in SIZES},
    "explain": "explain --data 300.csv",
    "diagnose": f"diagnose --data 300.csv --shifted shifted.csv {OWN}",
    "investigate": f"investigate --data 300.csv {OWN}",
    "survey": "survey --tasks 130",
    "sweep": "sweep --tasks 130",
    "train": "train-sae --tokens 20000 --width 1024 --k 16 --corpus 3000.csv",
}
NO_MODEL = ("--help", "tasks", "cache", "report")
SHORT_TEXTS = [92, 26, 21, 87, 54, 148, 149, 150, 106, 107, 51, 50, 5, 7, 120, 127]
API_SECONDS = 50


def write_files():
    """Distinct short texts from many tasks, each under its own task's label."""
    parts = [task.data for task in map(benchmark.load, SHORT_TEXTS)]
    frame = pd.concat(pd.DataFrame({"text": part.examples, "label": part.y}) for part in parts)
    frame = frame.drop_duplicates("text").sample(max(SIZES) + 100, random_state=0)
    for size in SIZES:
        frame[:size].to_csv(f"{size}.csv", index=False)
    frame[-100:].to_csv("shifted.csv", index=False)


def empty_cache():
    os.environ["INTERP_PROBE_CACHE"] = tempfile.mkdtemp(dir=Path.cwd())


def timed(job):
    start = time.perf_counter()
    with hidden():
        job()
    return time.perf_counter() - start


def cold_and_warm(name, arguments, **environment):
    """Seconds for each in a new process, and the peak gigabytes; or None, if it is refused."""
    empty_cache()
    # Linux counts a parent's peak as its child's, so GNU time stands between the two.
    command = ["time", "-f", "%M", "-o", "peak", sys.executable, "-m", "interp_probe", *arguments]
    options = {"env": os.environ | environment, "capture_output": True, "check": True}
    out = [] if arguments[0] in NO_MODEL else ["--out", name]
    try:
        cold = timed(lambda: subprocess.run(command + out, **options))
    except subprocess.CalledProcessError as error:
        print(error.stderr.decode()[-200:], file=sys.stderr)
        return None, None, None
    peak = int(Path("peak").read_text()) / 2**20
    keeps = arguments[0] != "train-sae"
    return cold, timed(lambda: subprocess.run(command, **options)) if keeps else None, peak


def through_the_api(name, *arguments):
    given = main.commands[name].make_context(name, list(arguments)).params
    options = {key: value for key, value in given.items() if value and key != "as_json"}
    empty_cache()
    return [timed(lambda: api.COMMANDS[name][0](**options)) for _ in range(2)]


def seconds(*times):
    return ["" if own is None else f"{own:.1f} s" for own in times]


def measure(name, dtype, earlier):
    arguments = shlex.split(JOBS[name])
    arguments += ["--dtype", dtype] * (arguments[0] not in NO_MODEL)
    cold, warm, peak = cold_and_warm(name, arguments)
    quick = cold < API_SECONDS and arguments[0] not in (*NO_MODEL, "train-sae")
    cells = seconds(cold, warm, *(through_the_api(*arguments) if quick else (None, None)))
    cells.append(f"{peak:.1f} GB")
    if earlier:
        with contextlib.chdir(earlier):
            cells += seconds(*cold_and_warm(name, arguments, PYTHONPATH=str(earlier))[:2])
    print("|", " | ".join([f"`{JOBS[name]}`", *cells]), "|", flush=True)


def library(dtype):
    """With the models in memory. Warm is the same call again."""
    rows = pd.read_csv("300.csv")
    empty_cache()
    with hidden():
        run = interp_probe.probe(data="shifted.csv", methods="logistic", dtype=dtype)
        model, probe = interp_probe.Model(dtype=dtype), interp_probe.load(run.run_dir)
        model.latents(["Load the model."]), probe.predict(["And the probe's."])
    texts, other = rows.text.tolist(), pd.read_csv("3000.csv").text.tolist()[300:]
    calls = {
        "model.activations, 300 texts": lambda: model.activations(texts),
        "model.latents, 300 texts": lambda: model.latents(other[:300]),
        "model.tokens": lambda: model.tokens("We sat in the living room"),
        "model.search": lambda: model.search("dogs"),
        "probe.predict_proba, 300 texts": lambda: probe.predict_proba(other[300:600]),
        "probe.token_scores": lambda: probe.token_scores("A joy to watch."),
        "probe, on 300 rows of activations": lambda: interp_probe.probe(
            data={"activations": model.activations(texts), "label": rows.label}
        ),
    }
    for name, call in calls.items():
        print(f"| {name} | {timed(call):.2f} s | {timed(call):.2f} s |", flush=True)


def check_out(commit):
    """Its source, beside copies of the input files."""
    folder = Path("earlier").resolve()
    folder.mkdir()
    archive = subprocess.check_output(["git", "archive", commit], cwd=Path(__file__).parents[1])
    subprocess.run(["tar", "x"], input=archive, cwd=folder, check=True)
    for path in Path().glob("*.csv"):
        path.copy_into(folder)
    return folder


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"library, {', '.join(JOBS)}; some need prune")
    parser.add_argument("--against", metavar="COMMIT")
    parser.add_argument("--dtype", default="auto")
    options = parser.parse_args()
    print("| Command | Cold | Warm | Cold, API | Warm, API | Memory | Earlier, cold | Warm |")
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        write_files()
        earlier = options.against and check_out(options.against)
        empty_cache()
        timed(lambda: interp_probe.probe(data=pd.read_csv("300.csv")[:50]))  # does the imports
        for name in options.names or [*JOBS, "library"]:
            library(options.dtype) if name == "library" else measure(name, options.dtype, earlier)
