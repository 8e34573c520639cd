"""Does keeping only the most relevant of 8 latents raise the AUC under shift?"""

import pandas as pd
import study

import interp_probe
from interp_probe.render.common import interval

given = study.options(__doc__, ["66", "90", "7"], study.PAPER_TOKENS, llm={})
table, curves = [], {}
for task in given.tasks:
    run = interp_probe.prune(task=task, llm=given.llm, **given.features)
    curve = curves[task] = pd.DataFrame(run["curve"]).set_index("k").ood_auc
    ours, _, _, dense, *_ = run["controls"]
    gain = interval(run.controls[1].ood_lead)
    table.append([task, *curve.iloc[[-1, 0]], ours["ood_auc"], gain, dense["ood_auc"]])
study.show(["Task", "k = 8", "k = 1", "Recommended", "Its gain (95%)", "Dense"], table)
study.plot(given, "pruning", "Latents kept", "Shifted AUC", curves)
