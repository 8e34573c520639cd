"""How well a ranker agrees with o1 and with a person, on the paper's 24 described latents.

    python experiments/ranker_agreement.py RESULTS_FOLDER [--llm LLM]

RESULTS_FOLDER is `results/` in a clone of JoshEngels/SAE-Probes. The ranker sees descriptions only.
"""

import argparse
from pathlib import Path

import pandas as pd
from scipy.stats import spearmanr

from interp_probe.config import LLMSettings
from interp_probe.data import benchmark
from interp_probe.latents.interpreter import Case, Signal
from interp_probe.latents.interpreters import Interpreters

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("results", type=Path)
parser.add_argument("--llm")
options = parser.parse_args()

files = sorted(options.results.glob("sae_probes_gemma-2-9b/OOD/OOD_latents/*/*_latent_aucs.csv"))
# Sorted by id, since the files' own order is o1's ranking.
tables = {file.parent.name: pd.read_csv(file).sort_values("latent") for file in files}
cases = []
for name, table in tables.items():
    task = benchmark.load(name)
    signals = [Signal(f"latent_{row.latent}", row.Neuronpedia) for row in table.itertuples()]
    cases.append(Case(signals, task.description, task.shift))

judged = Interpreters(LLMSettings(llm=options.llm), "auto").main.judge(cases)
print("| Task | With o1 | With the person | o1 with the person |")
for (name, table), judgements in zip(tables.items(), judged, strict=True):
    ours, o1, person = (
        [-j.relevance for j in judgements],
        table["Relevance"],
        table["Human Relevance"],
    )
    pairs = ((ours, o1), (ours, person), (o1, person))
    print(
        f"| {name} |", *(f"{spearmanr(*pair, nan_policy='omit').statistic:.2f} |" for pair in pairs)
    )
