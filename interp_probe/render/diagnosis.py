"""The report of `diagnose`."""

from interp_probe.render.blocks import Block, Cell, Heading, Heat, Marked, Table, Text
from interp_probe.render.common import LATENT, description, metric_note, opening, reliability, voice
from interp_probe.render.concepts import concepts
from interp_probe.render.latents import card, edit_test
from interp_probe.render.slices import breakdown
from interp_probe.results.pruning import DiagnosedLatent, DiagnoseResult, Translations

STEPS = {
    "start": "The SAE probe, on the test rows",
    "shifted": "The SAE probe, on the shifted rows (as are the next rows)",
    "turned": "Its answers, reversed in the rows that have the new word",
    "reread": "Its latents, with max pooling",
    "pruned": "The probe with its spurious latents pruned",
    "without_cues": "A probe without the shortcuts that the shift breaks",
    "dense": "A dense probe: logistic regression, with no SAE",
    "retrained": "A dense probe trained on other shifted rows",
    "as_few": "For comparison, a dense probe trained and tested on as few training rows",
}
DENSE_STEPS = {
    "start": "The dense probe, on the test rows",
    "shifted": "The dense probe, on the shifted rows (as are the next rows)",
    "reread": "A dense probe with max pooling",
    "pruned": "A dense probe that does without the shortcuts",
}
SHOWN_LATENTS, SHOWN_CHANGES, SHOWN_LANGUAGES = 8, 4, 5


def diagnose(result: DiagnoseResult) -> list[Block]:
    title, verdict, *about = opening("Diagnosis", [result.verdict], result.task)
    blocks = [title, verdict]
    if remedy := result.remedy:
        blocks.append(Text(f"What to do: {remedy.advice}", "good"))
        blocks += [Text(remedy.command, "command")] if remedy.command else []
    blocks += about
    blocks += _differences(result)
    if result.ladder:
        shares: list[list[Cell]] = [
            [text.capitalize(), result.shares[cause]]
            for cause, text in result.causes.items()
            if result.shares[cause]
        ]
        if any(result.shares.values()):
            blocks += [
                Heading("How much of the fall each cause explains"),
                Table(["Cause", "AUC lost"], shares),
            ]
        names = STEPS | (DENSE_STEPS if result.probe == "dense" else {})
        steps: list[list[Cell]] = [
            [name, result.ladder[step]] for step, name in names.items() if step in result.ladder
        ]
        blocks += [
            Heading("The measurements behind the verdict", page_only=True),
            Table(["Probe", "AUC"], steps, page_only=True),
        ]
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
    columns = ["Latent", "Description", "Test AUC", "Shifted AUC", "Stability"]
    absent = [name for i, name in enumerate(columns) if all(row[i] is None for row in rows)]
    blocks += [
        Heading("Latents, most relevant first"),
        Table(columns, rows, page_columns=absent, clipped=1),
    ]
    note = f"{LATENT} They were described and ranked by {voice(result.interpreter)}."
    note += reliability(latents)
    if pairs := result.stability:
        note += (
            f" Stability is 1 if a latent fires alike on {pairs.pairs} rows and their rewrites "
            f"({pairs.language}, from {pairs.source}), and 0 if it does not at all."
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
            [own.name, *(Marked(text, page_only=True) for text in own.examples)],
            f"{own.before:.0%}",
            f"{own.after:.0%}",
            "it reverses the text" if own.reverses else carries[own.carries_errors],
        ]
        for own in result.differences
    ]
    columns = ["Word or topic", "In training rows", "In shifted rows", "Do the errors follow it?"]
    table = Table(columns, rows, terminal_rows=SHOWN_CHANGES, clipped=0)
    return [Heading("What the shifted texts gained or lost"), table]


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
        later = key == "in_sentence"
        heading = f'Each latent\'s activation on "{result.phrase}" {title}, by language'
        columns = ["Language", *(str(row.id) for row in latents), "Phrase"]
        blocks.append(Heading(heading, page_only=later))
        blocks.append(Table(columns, rows, later, terminal_rows=SHOWN_LANGUAGES))
    source, sentence = translations.source, wordings["English"].sentence
    blocks.append(Text(f"Translations come from {source}.", "note"))
    blocks.append(Text(f'The sentence is "{sentence}".', "note", page_only=True))
    if result.edit_test:
        blocks.append(Text(f"Latent {latents[0].id}. {edit_test(result.edit_test)}", "note", True))
    return blocks
