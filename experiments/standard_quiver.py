"""Does adding SAE probes to the quiver raise its test AUC, under standard conditions?"""

import authors_tables
import pandas as pd
import study

import interp_probe

given = study.options(__doc__, tasks=["all"])
run = interp_probe.sweep(tasks=given.tasks, ranking="raw", **given.features)
tables = {"Ours": study.results(run)}
if given.paper:
    tables["Paper"] = authors_tables.as_sweep(given.paper, "standard", given.tasks)

aucs = {who: rows.pivot_table("test_auc", "task", "method") for who, rows in tables.items()}
means = pd.DataFrame({who: own.mean() for who, own in aucs.items()}).drop("best_sae")
study.show(["Method", *means], means.sort_values("Ours", ascending=False).itertuples())
for who, rows in tables.items():
    picks = rows[rows.method == "quiver_with_sae"].picked.str.startswith("sae").sum()
    gain = aucs[who].quiver_with_sae - aucs[who].quiver_without_sae
    print(f"{who}: {picks} SAE picks; a gain of {gain.mean():+.4f} ± {1.96 * gain.sem():.4f}.")
points = {who: own.set_index("quiver_without_sae").quiver_with_sae for who, own in aucs.items()}
study.plot(given, "quiver", "Test AUC without SAE probes", "With them", points, "scatter")
