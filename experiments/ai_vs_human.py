"""Is a probe for AI-written text reading its last character?"""

import numpy as np
import study

import interp_probe
from interp_probe.data import benchmark

given = study.options(__doc__, ["110"], llm={})
for name in given.tasks:
    task = benchmark.load(name)
    rows, table = task.data, []
    for mark, ending in (("A full stop", "."), ("A space", " ")):
        ends = np.array([text.endswith(ending) for text in rows.examples])
        table.append([mark, ends[rows.y == 1].mean(), ends[rows.y == 0].mean()])
    study.show(["Last character", "In positive rows", "In the others"], table)

    options = {"llm": given.llm, **given.features}
    (best,) = interp_probe.survey(tasks=name, **options)["latents"]
    print(f"Latent {best['id']}, test AUC {best['test_auc']:.3f}: {best['description']}")
    tokens = interp_probe.explain(task=name, k=1, dense=True, **options)["dense"]["tokens"]
    print("The dense probe's top tokens:", *(repr(row["token"]) for row in tokens["highest"]))
