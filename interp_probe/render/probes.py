"""The report of `probe`."""

from interp_probe.render.blocks import Block, Cell, Figure, Heading, Series, Table, Text
from interp_probe.render.common import opening
from interp_probe.runs.records import Record


def probe(record: Record) -> list[Block]:
    quiver, shifted = record["quiver"], bool(record["split"]["shifted"])
    roles: dict[str, list[str]] = {"tfidf": ["control, no model"]}
    for key, role in (("without_sae", "pick without SAEs"), ("with_sae", "pick with SAEs; saved")):
        if quiver[key]:
            roles[quiver[key]["name"]] = [*roles.get(quiver[key]["name"], []), role]
    keys = ["val_auc", "test_auc", "test_accuracy", *(["ood_auc"] if shifted else [])]
    rows: list[list[Cell]] = []
    for method in record["methods"]:
        own = roles.get(method["name"], [])
        role = "the quiver's pick; saved" if len(own) == 2 else "".join(own)
        rows.append([method["name"], *(method[key] for key in keys), role])
    columns = [
        "Method",
        "Validation AUC",
        "Test AUC",
        "Test accuracy",
        *(["Shifted AUC"] if shifted else []),
        "",
    ]
    blocks = [
        *opening("Probes", record),
        Text(_verdict(quiver), "verdict"),
        Heading("Methods"),
        Table(columns, rows, sortable=True),
    ]
    if len(record["saes"]) > 1:
        blocks.append(Text(f"sae, sae2, … are, in order: {', '.join(record['saes'])}.", "note"))
    if layers := record["layers"]:
        numbers = [row["layer"] for row in layers]
        blocks += [
            Heading("The logistic probe, by layer"),
            Text(f"Validation is best at --hook blocks.{record['best_layer']}.hook_resid_post."),
            Table(
                ["After block", "Validation AUC", "Test AUC"],
                [list(row.values()) for row in layers],
            ),
            Figure(
                "layers",
                "Block",
                "Test AUC",
                [Series("Test", numbers, [row["test_auc"] for row in layers])],
            ),
        ]
    return blocks


def _verdict(quiver: Record) -> str:
    chosen = quiver["with_sae"]
    if not chosen:
        return "Only the control ran, so no probe was saved."
    text = f"Validation picks {chosen['name']}, whose test AUC is {chosen['test_auc']:.3f}."
    if not quiver["verdict"]:
        return text
    plain = quiver["without_sae"]["name"]
    picked = chosen["name"] != plain
    sae = chosen["name"] if picked else f"the best SAE probe ({quiver['best_sae']['name']})"
    lead = quiver["gain" if picked else "head_to_head"]
    if lead["low"] > 0:
        start = "The SAE helped." if picked else "The SAE probe did better on the test rows."
    elif lead["high"] < 0:
        start = "The SAE hurt." if picked else "The SAE probe did worse on the test rows."
    else:
        start = "No evidence that the SAE helps."
    gap = "{difference:+.3f} (95% interval {low:+.3f} to {high:+.3f})".format(**lead)
    text = f"{start} {text} The AUC of {sae} minus that of {plain} is {gap}."
    if lead["low"] > 0 and not picked:
        text += " Its lead in validation was not clear; to save it all the same, add --methods sae."
    return text
