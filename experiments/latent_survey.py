"""How well does each task's best single latent do, and what does it respond to?"""

import study

import interp_probe

EXAMPLES = ["5", "22", "125"]  # the paper's

given = study.options(__doc__, llm={})
tasks = given.tasks + EXAMPLES if given.tasks == study.SUBSET else given.tasks
interp_probe.survey(tasks=tasks, llm=given.llm, **given.features).show()
