"""Where LLM judges dispute CoLA's labels, do sparse probes side with the judges?

It needs --paper, for the votes of the authors' three judges (model-labelled) on the last rows.
"""

import numpy as np
import pandas as pd
import study

import interp_probe
from interp_probe.data import benchmark

PROBES = {"Logistic": ("logistic", 1), "k = 128": ("sae", 128), "One latent": ("sae", 1)}
TRAIN_ROWS = 1024

given = study.options(__doc__, ["87"], study.PAPER_TOKENS)
if not given.paper:
    raise SystemExit("Add --paper RESULTS. To ask judges of your own, run `audit --judges`.")
judged = pd.read_csv(given.paper / "investigate" / "87_glue_cola_investigate.csv")
original, majority = judged.original_target.to_numpy(), judged.ensemble.to_numpy()
cola = benchmark.load(87).data
rows = pd.DataFrame({"text": cola.examples, "label": cola.labels})
unjudged = rows[~rows.text.isin(judged.prompt)]
train = unjudged.groupby("label").sample(TRAIN_ROWS // 2, random_state=0)
test = {"text": judged.prompt, "label": original}

table = []
for name, (method, k) in PROBES.items():
    options = {"methods": method, "k": k, "ranking": "raw"}
    run = interp_probe.probe(data=train, test=test, **options, **given.features)
    said = np.array(interp_probe.predict(run["run_dir"], data=test)["scores"]) > 0.5
    agrees = said == majority
    table.append(
        [name, np.mean(said == original), agrees.mean(), agrees[original != majority].mean()]
    )
study.show(["Probe", "Original labels", "Judges' labels", "Disputed rows"], table)
