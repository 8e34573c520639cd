"""What the scripts for the paper's studies share: their options, tables and plots."""

import argparse
from pathlib import Path

import pandas as pd

from interp_probe.data import benchmark
from interp_probe.render import figures, markdown
from interp_probe.render.blocks import Figure, Series, Table

SUBSET = list(benchmark.catalog())[::14]
STARTER_TOKENS = 24
PAPER_TOKENS = 1024


def options(doc, tasks=SUBSET, tokens=STARTER_TOKENS, **more):
    """The starter gets a size that suits two cores. Any other preset gets the paper's."""
    parser = argparse.ArgumentParser(description=doc)
    parser.add_argument("--preset", default="starter")
    parser.add_argument("--protocol", choices=["paper", "strict"], default="paper")
    parser.add_argument("--max-tokens", type=int, help=f"{tokens} for the starter, else 1024")
    parser.add_argument("--tasks", nargs="+", help="names, numbers or `all`")
    parser.add_argument("--paper", type=Path, help="results/ in a clone of JoshEngels/SAE-Probes")
    parser.add_argument("--figures", type=Path, default="outputs/figures")
    for name, rules in more.items():
        parser.add_argument(f"--{name}", **rules)
    given = parser.parse_args()
    small = given.preset == "starter"
    usual = ["all"] if tasks is SUBSET and not small else tasks
    given.tasks = benchmark.find_all(given.tasks or usual)
    given.features = {
        "preset": given.preset,
        "protocol": given.protocol,
        "max_tokens": given.max_tokens or (tokens if small else PAPER_TOKENS),
    }
    return given


def results(sweep):
    return pd.read_csv(Path(sweep["run_dir"], "results.csv"))


def show(columns, rows):
    cells = [[None if pd.isna(cell) else cell for cell in row] for row in rows]
    print(markdown.page([Table(columns, cells)]), flush=True)


def plot(given, name, x_label, y_label, curves, style="lines", levels=None):
    """`curves` holds a pandas Series for each name in the legend."""
    series = [Series(label, own.index.tolist(), own.tolist()) for label, own in curves.items()]
    figures.save_all([Figure(name, x_label, y_label, series, style, levels or {})], given.figures)
