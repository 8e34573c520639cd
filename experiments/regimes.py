"""Do SAE probes help when data is scarce, imbalanced or mislabelled?"""

import authors_tables
import study

import interp_probe
from interp_probe.render.sweep import LEVELS

QUIVERS = {"quiver_without_sae": "without SAEs", "quiver_with_sae": "with SAEs"}
DUEL = {"logistic": "logistic", "sae_k128": "SAE"}

given = study.options(__doc__, regimes={"nargs": "+", "choices": LEVELS, "default": LEVELS})
table = []
for regime in given.regimes:
    compared = DUEL if regime == "noise" else QUIVERS
    methods = None if regime == "noise" else "logistic,pca,knn,xgboost,mlp,sae"
    options = {"regime": regime, "methods": methods, "ranking": "raw"}
    run = interp_probe.sweep(tasks=given.tasks, **options, **given.features)
    tables = {"Ours": study.results(run)}
    if given.paper:
        tables["Paper"] = authors_tables.as_sweep(given.paper, regime, given.tasks)
    curves = {}
    for who, rows in tables.items():
        aucs = rows.pivot_table("test_auc", ["task", "level"], "method")[list(compared)]
        gains = aucs.diff(axis=1).iloc[:, 1].groupby("task").mean()
        gain = f"{gains.mean():+.3f} ± {1.96 * gains.sem():.3f}"
        table.append([regime, who, len(aucs), *aucs.mean(), gain])
        by_level = aucs.groupby("level").mean()
        curves |= {f"{who}, {label}": by_level[name] for name, label in compared.items()}
    style = "log" if regime == "scarcity" else "lines"
    study.plot(given, regime, LEVELS[regime], "Mean test AUC", curves, style)
study.show(["Regime", "", "Cells", "Without SAEs", "With", "Gain"], table)
