"""How does an SAE probe's AUC grow with k, and which layer suits a logistic probe best?"""

import pandas as pd
import study

import interp_probe

KS = [2**power for power in range(10)]

given = study.options(__doc__)
options = given.features | {"methods": "logistic,sae", "ranking": "raw"}
by_method = study.results(interp_probe.sweep(tasks=given.tasks, k=KS, **options))
means = by_method.groupby("method").test_auc.mean()
by_k = pd.Series({k: means[f"sae_k{k}"] for k in KS})
study.show(["k", "Test AUC"], [*by_k.items(), ("logistic", means["logistic"])])
levels = {"Logistic": means["logistic"]}
study.plot(given, "k", "Latents", "Mean test AUC", {"SAE probe": by_k}, "log", levels)

options["methods"] = "logistic"
runs = [interp_probe.probe(task=task, layers="all", **options) for task in given.tasks]
by_layer = pd.DataFrame(row for run in runs for row in run["layers"]).groupby("layer").mean()
study.show(["After block", "Validation AUC", "Test AUC"], by_layer.itertuples())
study.plot(given, "layers", "After block", "Mean test AUC", {"Logistic": by_layer.test_auc})
