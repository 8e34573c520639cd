"""The report of `diagnose`."""

from interp_probe.render.blocks import Block, Cell, Heading, Heat, Table, Text
from interp_probe.render.common import description, opening, voice
from interp_probe.render.latents import card, edit_test
from interp_probe.runs.records import Record

STEPS = {
    "start": "The SAE probe, on the test rows",
    "shifted": "The same, on the shifted rows",
    "reread": "Its latents, max-pooled",
    "pruned": "The pruned probe",
    "without_cues": "A probe that never sees the broken cues",
    "dense": "The dense probe",
    "retrained": "A dense probe trained on shifted rows (held out)",
    "as_few": "The same method on as many training rows (held out)",
}
SHOWN_LATENTS = 8


def diagnose(record: Record) -> list[Block]:
    blocks = [*opening("Diagnosis", record), Text(record["verdict"], "verdict")]
    if "ladder" in record:
        shares = [
            [text.capitalize(), record["shares"][cause]] for cause, text in record["causes"].items()
        ]
        if any(record["shares"].values()):
            blocks += [Heading("The fall, by cause"), Table(["Cause", "AUC lost"], shares)]
        steps = [
            [name, record["ladder"][step]]
            for step, name in STEPS.items()
            if step in record["ladder"]
        ]
        blocks += [Heading("The measurements behind it"), Table(["Probe", "AUC"], steps)]
    if broken := record.get("broken_cues"):
        text = f"Under shift, these cues stop telling the classes apart: {', '.join(broken)}."
        blocks.append(Text(f"{text} `prune` sees no shifted labels, so give it --ignore."))
    if record["cues"]:
        blocks.append(Text(f"Shortcuts in the training rows: {', '.join(record['cues'])}."))

    latents = record["latents"][:SHOWN_LATENTS]
    rows = [
        [row["id"], description(row), row["id_auc"], row["ood_auc"], row["stability"]]
        for row in latents
    ]
    blocks += [
        Heading("Latents, best first"),
        Table(["Latent", "Description", "Test AUC", "Shifted AUC", "Stability"], rows),
    ]
    note = f"Described and ranked by {voice(record['interpreter'])}."
    if pairs := record["stability"]:
        note += (
            f" Stability is 1 if a latent fires alike on both sides of {pairs['pairs']} pairs of "
            f"rows ({pairs['language']}, from {pairs['source']}), and 0 if not at all alike."
        )
    blocks.append(Text(note, "note"))
    if record["translations"]:
        blocks += _languages(record, latents)
    for latent in latents:
        blocks += card(latent, f"Latent {latent['id']}", page_only=True)
    return blocks


def _languages(record: Record, latents: list[Record]) -> list[Block]:
    wordings = record["translations"]["wordings"]
    blocks: list[Block] = []
    for key, title in (("by_language", "alone"), ("in_sentence", "in a sentence")):
        hottest = [
            max(*row["by_language"].values(), *row["in_sentence"].values()) or 1 for row in latents
        ]
        rows: list[list[Cell]] = [
            [
                language,
                *(
                    Heat(row[key][language], row[key][language] / top)
                    for row, top in zip(latents, hottest, strict=True)
                ),
                wording["phrase"],
            ]
            for language, wording in wordings.items()
        ]
        blocks.append(Heading(f'Activation on "{record["phrase"]}", {title}'))
        blocks.append(Table(["Language", *(str(row["id"]) for row in latents), "Phrase"], rows))
    source, sentence = record["translations"]["source"], wordings["English"]["sentence"]
    blocks.append(Text(f'Translations come from {source}. The sentence is "{sentence}".', "note"))
    blocks.append(Text(f"Latent {latents[0]['id']}. {edit_test(record['edit_test'])}", "note"))
    return blocks
