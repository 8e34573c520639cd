"""Do better SAEs make better probes? Sets the preset's SAE beside others at the same hook.

Name them with --sae. Without that, two small TopK SAEs are trained for the purpose.
"""

from pathlib import Path

import study

import interp_probe

SMALL = {"tokens": 300_000, "width": 3072, "max_tokens": 128}
ACTIVE = (16, 64)

given = study.options(__doc__, sae={"nargs": "+", "help": "folders, or RELEASE:ID"})
saes = given.sae or [Path(f"outputs/{given.preset}-small-k{k}") for k in ACTIVE]
if not given.sae:
    place = interp_probe.probe(task=given.tasks[0], methods="sae", **given.features)["features"]
    for k, folder in zip(ACTIVE, saes, strict=True):
        if not (folder / "run.json").exists():
            options = {"model": place["model"], "hook": place["hook"], "k": k}
            interp_probe.train_sae(out=folder, **options, **SMALL).show()

options = {"methods": "logistic,sae", "k": 16, "ranking": "raw"}
run = interp_probe.sweep(tasks=given.tasks, sae=saes, **options, **given.features)
aucs = study.results(run).pivot_table("test_auc", "task", "method")
table = []
for method, name in zip(run["methods"][1:], run["saes"], strict=True):
    lead = aucs[method] - aucs["logistic"]
    table.append([name, aucs[method].mean(), f"{lead.mean():+.3f} ± {1.96 * lead.sem():.3f}"])
study.show(["SAE", "Test AUC at k = 16", "Less logistic's"], table)
