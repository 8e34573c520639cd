"""Do SAE probes hold up better than logistic regression on the 8 shifted sets? If not, why?"""

import authors_tables
import pandas as pd
import study

import interp_probe

shifted = [task["name"] for task in interp_probe.tasks()["tasks"] if task["shift"]]
given = study.options(__doc__, shifted, study.PAPER_TOKENS)
run = interp_probe.sweep(tasks=given.tasks, regime="shift", ranking="raw", **given.features)
table = pd.DataFrame(run["by_task"]).set_axis(["Logistic", "SAE"], axis=1)
points = {"Ours": table.set_index("Logistic")["SAE"]}
if given.paper:
    file = given.paper / authors_tables.BASELINES / "ood" / "all_results.csv"
    table[["Paper, logistic", "Paper, SAE"]] = pd.read_csv(file, index_col=0)
    points["Paper"] = table.set_index("Paper, logistic")["Paper, SAE"]
study.plot(given, "shift", "Shifted AUC, logistic", "SAE probe", points, "scatter")

table.loc["Mean"] = table.mean()
options = given.features | {"protocol": "strict"}
causes = [interp_probe.diagnose(task=task, **options)["cause"] or "no fall" for task in given.tasks]
table["Main cause"] = [*causes, ""]
study.show(["Task", *table], table.itertuples())
