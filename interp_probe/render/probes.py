"""The report of `probe`."""

from interp_probe.render.blocks import Block, Cell, Figure, Heading, Series, Table, Text
from interp_probe.render.common import metric, metric_note, opening
from interp_probe.render.slices import breakdown
from interp_probe.results.probes import ProbeResult, Quiver


def probe(result: ProbeResult) -> list[Block]:
    quiver, name, shifted = result.quiver, metric(result.task), bool(result.split.shifted)
    plain, saved = (own.name if own else None for own in (quiver.without_sae, quiver.with_sae))
    roles = {
        plain: "pick without SAEs",
        saved: "the quiver's pick" if plain == saved else "pick with SAEs",
    }
    roles[saved] += "; saved" * bool(getattr(result, "run_dir", None))
    rows: list[list[Cell]] = []
    for method in result.methods:
        val, test, ood = method.figures
        role = roles.get(method.name, "" if method.saveable else "outside the quiver")
        second = method.test_accuracy if method.test_error is None else method.test_error
        rows.append(
            [
                method.name,
                val,
                test,
                second,
                *[ood] * shifted,
                "control, no model" if method.name == "tfidf" else role,
            ]
        )
    second_name = "Mean absolute error" if result.task.target == "number" else "Test accuracy"
    columns = [
        "Method",
        f"Validation {name}",
        f"Test {name}",
        second_name,
        *[f"Shifted {name}"] * shifted,
        "",
    ]
    blocks = [
        *opening("Probes", result.task),
        Text(_verdict(quiver, name), "verdict"),
        Heading("Methods"),
        Table(columns, rows, sortable=True),
        *metric_note(result.task),
    ]
    if len(result.saes) > 1:
        blocks.append(Text(f"sae, sae2, … are, in order: {', '.join(result.saes)}.", "note"))
    blocks += breakdown(result, result.confusion, result.detailed or "")
    if layers := result.layers:
        tested = Series(
            "Test", [row.layer for row in layers], [row.figures[1] or 0 for row in layers]
        )
        blocks += [
            Heading("The linear probe, by layer"),
            Text(f"Validation is best at --hook blocks.{result.best_layer}.hook_resid_post."),
            Table(
                ["After block", *columns[1:3]], [[row.layer, *row.figures[:2]] for row in layers]
            ),
            Figure("layers", "Block", f"Test {name}", [tested]),
        ]
    return blocks


def _verdict(quiver: Quiver, name: str = "AUC") -> str:
    chosen = quiver.with_sae
    if not chosen:
        return "None of these methods can be saved, so the quiver picks none."
    text = f"Validation picks {chosen.name}, whose test {name} is {chosen.figures[1]:.3f}."
    if not (quiver.without_sae and quiver.best_sae and quiver.gain and quiver.head_to_head):
        return text
    plain = quiver.without_sae.name
    picked = chosen.name != plain
    sae = chosen.name if picked else f"the best SAE probe ({quiver.best_sae.name})"
    lead = quiver.gain if picked else quiver.head_to_head
    if lead.low > 0:
        start = "The SAE helped." if picked else "The SAE probe did better on the test rows."
    elif lead.high < 0:
        start = "The SAE hurt." if picked else "The SAE probe did worse on the test rows."
    else:
        start = "No evidence that the SAE helps."
    gap = "{difference:+.3f} (95% interval {low:+.3f} to {high:+.3f})".format(**vars(lead))
    text = f"{start} {text} The {name} of {sae} minus that of {plain} is {gap}."
    if lead.low > 0 and not picked:
        text += " Its lead in validation was not clear; to save it all the same, add --methods sae."
    return text
