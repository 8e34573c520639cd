"""The report of `diagnose`."""

from interp_probe.render.blocks import Block, Cell, Heading, Heat, Marked, Table, Text
from interp_probe.render.common import description, metric_note, opening, voice
from interp_probe.render.concepts import concepts
from interp_probe.render.latents import card, edit_test
from interp_probe.render.slices import breakdown
from interp_probe.results.pruning import DiagnosedLatent, DiagnoseResult, Translations

STEPS = {
    "start": "The SAE probe, on the test rows",
    "shifted": "The same, on the shifted rows",
    "turned": "The same, reversed where the new word stands",
    "reread": "Its latents, max-pooled",
    "pruned": "With whatever is spurious pruned",
    "without_cues": "A probe that does without what the shift breaks",
    "dense": "The dense probe",
    "retrained": "A dense probe trained on shifted rows (held out)",
    "as_few": "The same method on as many training rows (held out)",
}
DENSE_STEPS = {
    "start": "The dense probe, on the test rows",
    "reread": "A dense probe on max-pooled activations",
    "pruned": "A dense probe that does without the shortcuts",
}
SHOWN_LATENTS = 8


def diagnose(result: DiagnoseResult) -> list[Block]:
    blocks = [*opening("Diagnosis", result.task), Text(result.verdict, "verdict")]
    if remedy := result.remedy:
        blocks.append(Text(f"What to do: {remedy.advice}", "good"))
        blocks += [Text(remedy.command, "command")] if remedy.command else []
    blocks += _differences(result)
    if result.ladder:
        shares: list[list[Cell]] = [
            [text.capitalize(), result.shares[cause]]
            for cause, text in result.causes.items()
            if result.shares[cause]
        ]
        if any(result.shares.values()):
            blocks += [Heading("The fall, by cause"), Table(["Cause", "AUC lost"], shares)]
        names = STEPS | (DENSE_STEPS if result.probe == "dense" else {})
        steps: list[list[Cell]] = [
            [name, result.ladder[step]] for step, name in names.items() if step in result.ladder
        ]
        blocks += [Heading("The measurements behind it"), Table(["Probe", "AUC"], steps)]
        blocks += metric_note(result.task)
    if broken := "; ".join(result.broken_concepts + result.broken_cues):
        blocks.append(Text(f"Under shift, these stop telling the classes apart: {broken}."))
    if result.cues:
        blocks.append(Text(f"Shortcuts in the training rows: {', '.join(result.cues)}."))
    blocks += concepts([own for own in result.concepts if own.verdict != "fitting"])
    blocks += breakdown(
        result, result.confusion, "the dense probe" if result.probe == "dense" else "the SAE probe"
    )
    if not (latents := result.latents[:SHOWN_LATENTS]):
        return blocks

    rows: list[list[Cell]] = [
        [row.id, description(row), row.id_auc, row.ood_auc, row.stability] for row in latents
    ]
    blocks += [
        Heading("Latents, best first"),
        Table(["Latent", "Description", "Test AUC", "Shifted AUC", "Stability"], rows),
    ]
    note = f"Described and ranked by {voice(result.interpreter)}."
    if pairs := result.stability:
        note += (
            f" Stability is 1 if a latent fires alike on both sides of {pairs.pairs} pairs of "
            f"rows ({pairs.language}, from {pairs.source}), and 0 if not at all alike."
        )
    blocks.append(Text(note, "note"))
    if result.translations:
        blocks += _languages(result, result.translations, latents)
    for latent in latents:
        blocks += card(latent, f"Latent {latent.id}", page_only=True)
    return blocks


def _differences(result: DiagnoseResult) -> list[Block]:
    if not result.differences:
        none = "No word or concept is clearly commoner or rarer in the shifted rows."
        return [Text(none, "note")] if "change_gap" in result.policy and result.ladder else []
    carries = {True: "yes", False: "no", None: "unknown"}
    rows: list[list[Cell]] = [
        [
            [own.name, *(Marked(text, []) for text in own.examples)],
            f"{own.before:.0%}",
            f"{own.after:.0%}",
            "it reverses the text" if own.reverses else carries[own.carries_errors],
        ]
        for own in result.differences
    ]
    columns = ["Gained or lost, with an example", "Training rows", "Shifted rows", "Carries errors"]
    return [Heading("What changed in the text"), Table(columns, rows)]


def _languages(
    result: DiagnoseResult, translations: Translations, latents: list[DiagnosedLatent]
) -> list[Block]:
    wordings = translations.wordings
    blocks: list[Block] = []
    for key, title in (("by_language", "alone"), ("in_sentence", "in a sentence")):
        hottest = [
            max(*row.by_language.values(), *row.in_sentence.values()) or 1 for row in latents
        ]
        rows: list[list[Cell]] = [
            [
                language,
                *(
                    Heat(getattr(row, key)[language], getattr(row, key)[language] / top)
                    for row, top in zip(latents, hottest, strict=True)
                ),
                wording.phrase,
            ]
            for language, wording in wordings.items()
        ]
        blocks.append(Heading(f'Activation on "{result.phrase}", {title}'))
        blocks.append(Table(["Language", *(str(row.id) for row in latents), "Phrase"], rows))
    source, sentence = translations.source, wordings["English"].sentence
    blocks.append(Text(f'Translations come from {source}. The sentence is "{sentence}".', "note"))
    if result.edit_test:
        blocks.append(Text(f"Latent {latents[0].id}. {edit_test(result.edit_test)}", "note"))
    return blocks
