"""Do SAE probes win once they read every token? And if the baseline may do so too?"""

import pandas as pd
import study

import interp_probe

MARGIN = 0.005
MOST_TOKENS = 256
RUNS = {
    "last": {"methods": "logistic,attention,concat,sae"},
    "max": {"methods": "sae", "pool": "max"},
    "mean": {"methods": "sae", "pool": "mean"},
    "binarised max": {"methods": "sae", "pool": "max", "binarise": 1},
}

given = study.options(__doc__)
given.features["max_tokens"] = min(given.features["max_tokens"], MOST_TOKENS)
tables = []
for pooling, options in RUNS.items():
    run = interp_probe.sweep(tasks=given.tasks, k=128, ranking="raw", **options, **given.features)
    rows = study.results(run).query("method == picked")
    tables.append(rows.replace({"method": {"sae_k128": f"SAE, {pooling}"}}))
rows = pd.concat(tables)
val, test = (rows.pivot_table(score, "task", "method") for score in ("val_auc", "test_auc"))
study.show(["Probe", "Mean test AUC"], test.mean().sort_values(ascending=False).items())


def chosen(last, pooled):
    return test[pooled].where(val[pooled] > val[last], test[last])


leads = {
    "Both at the last token": test["SAE, last"] - test["logistic"],
    "Max-pooled SAE, last-token logistic": test["SAE, max"] - test["logistic"],
    "Each chooses by validation": chosen("SAE, last", "SAE, max") - chosen("logistic", "attention"),
}
study.show(
    ["Comparison", "SAE wins", "Baseline wins"],
    [[name, (lead > MARGIN).mean(), (lead < -MARGIN).mean()] for name, lead in leads.items()],
)
