"""Does the top latent for an English phrase fire on its translations?"""

import study

import interp_probe

given = study.options(
    __doc__, ["66"], study.PAPER_TOKENS, phrase={"default": "living room"}, llm={}
)
for task in given.tasks:
    run = interp_probe.diagnose(task=task, phrase=given.phrase, llm=given.llm, **given.features)
    top, wordings = run["latents"][0], run["translations"]["wordings"]
    print(f"Latent {top['id']}: {top['description']}")
    study.show(["Test AUC", "Shifted AUC"], [[top["id_auc"], top["ood_auc"]]])
    study.show(
        ["Language", "Phrase", "Alone", "After English words"],
        [
            [name, wording["phrase"], top["by_language"][name], top["in_sentence"][name]]
            for name, wording in wordings.items()
        ],
    )
