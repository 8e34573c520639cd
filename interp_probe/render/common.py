"""What several reports say in the same way."""

from collections.abc import Sequence
from dataclasses import replace

from interp_probe.errors import listed
from interp_probe.render.blocks import Block, Cell, Heading, Marked, Text
from interp_probe.results.base import Columns, Difference, LLMUsage, Stored, TaskInfo
from interp_probe.results.latents import Card, Effect, Excerpt
from interp_probe.results.probes import Window

LATENT = "A latent is one feature of the sparse autoencoder (SAE)."
POOLS = {
    "last": "the last token",
    "cls": "the CLS token",
    "mean": "mean pooling",
    "max": "max pooling",
}


def opening(
    title: str, conclusion: Sequence[str], task: TaskInfo | None, columns: Columns | None = None
) -> list[Block]:
    """The title; the conclusion, with its first paragraph set off; and what was studied."""
    said = [Text(own, "plain" if i else "verdict") for i, own in enumerate(conclusion) if own]
    if not task:
        return [Heading(title, 1), *said]
    line = f'The positive class is "{task.positive}", and the negative one is "{task.negative}".'
    if task.target == "multiclass":
        names = listed(task.labels[:12]) + ", …" * (len(task.labels) > 12)
        line = f"The {len(task.labels)} classes are {names}."
    elif task.target == "number":
        line = "The label is a number."
    about = [
        line + f" Task: {task.description}" * bool(task.description),
        task.shift and f"Shift: {task.shift}",
        columns_read(columns or task.columns),
    ]
    return [
        Heading(f"{title}: {task.name}", 1),
        *said,
        *(Text(own, "note") for own in about if own),
    ]


def columns_read(columns: Columns | None) -> str | None:
    if not columns:
        return None
    kind = "the pairs" if len(columns.text) == 2 else "the chats" if columns.chat else "the texts"
    uses: dict[str, Sequence[str | None]] = {
        "the activations": [columns.activations],
        "keeping copies together" if columns.activations else kind: columns.text,
        "the labels": [columns.label],
        "the groups": [columns.group],
        "the slices": [columns.slice],
    }
    named = {use: " and ".join(f'"{name}"' for name in own if name) for use, own in uses.items()}
    return (
        f"Columns read: {'; '.join(f'{names} for {use}' for use, names in named.items() if names)}."
    )


def metric(task: TaskInfo) -> str:
    return "R²" if task.target == "number" else "AUC"


def metric_note(task: TaskInfo) -> list[Block]:
    notes = {
        "multiclass": "A probe's AUC is the mean over the classes, each against the rest.",
        "number": "R² is 1 for perfect predictions, and 0 for always giving the mean.",
    }
    return [Text(notes[task.target], "note")] if task.target in notes else []


def warnings(result: Stored) -> list[Block]:
    blocks: list[Block] = []
    if (llm := result.llm) and llm.failures:
        problems = "; ".join(f"{problem} ({count})" for problem, count in llm.problems.items())
        text = f"Incomplete: {llm.failures} of {llm.calls} LLM calls failed. {problems}."
        blocks.append(Text(f"{text} Run again to retry only those.", "warning"))
    if (cut := result.cut_texts) and cut.cut:
        raisable = cut.tokens >= int(str(result.settings.get("max_tokens") or 0))
        text = (
            f"{cut.cut:,} of {cut.of:,} texts ({cut.cut / cut.of:.0%}) were cut: the "
            f"model read only their last {cut.tokens:,} tokens, and missed whatever came before."
        )
        blocks.append(
            Text(
                text + " --max-tokens sets that, up to the model's own limit." * raisable, "warning"
            )
        )
    if result.error:
        blocks.append(Text(result.error, "warning", page_only=True))
    return blocks


def windows(window: Window | None, count: int, rows: str) -> list[Block]:
    if not (window and count):
        return []
    text = (
        f"{count:,} of the {rows} had over {window.beyond:,} tokens, far more than any training "
        "text. Those were scored passage by passage."
    )
    return [Text(text, "note")]


def footer(result: Stored) -> list[Block]:
    lines = []
    if split := result.split:
        sizes = ", ".join(f"{size:,} {name}" for name, size in vars(split).items() if size)
        pool = result.settings["pool"] if result.features else None
        pooling = f", read by {POOLS[str(pool)]}" if pool else ""
        protocol = f"the {result.settings['protocol']} protocol, seed {result.seed}"
        lines.append(f"Rows: {sizes} ({protocol}){pooling}.")
    if features := result.features:
        sae = f", SAE {features.sae}" if features.sae else ""
        hook = f" at {features.hook}" * (getattr(result, "searched", 0) < 2)
        model = features.model + f" with the adapter {features.adapter}" * bool(features.adapter)
        lines.append(f"Model: {model}{hook}{sae} ({features.dtype} on {features.device}).")
        if features.role:
            lines.append(f'Only the tokens of "{features.role}" were pooled.')
    if (llm := result.llm) and (llm.calls or llm.cached):
        saved = f" ({llm.cached_tokens:,} tokens)" if llm.cached_tokens else ""
        lines.append(f"LLM: {usage(llm)}; {llm.cached} replies{saved} came from the cache.")
        if llm.estimated:
            lines.append(
                f"No usage was reported for {llm.estimated} of the calls, so their tokens are "
                "estimates, and any cost of theirs is the worst case."
            )
    if result.run_dir:
        lines.append(f"Saved in {result.run_dir}: open report.html there.")
    return [Text(line, "note") for line in lines]


def usage(llm: LLMUsage) -> str:
    cost = "no price is known" if llm.cost is None else f"${llm.cost:.2f}"
    return (
        f"{llm.calls} calls, {llm.input_tokens:,} tokens in and {llm.output_tokens:,} out ({cost})"
    )


def voice(name: str) -> str:
    return "the local interpreter (rules and small models, no LLM)" if name == "local" else name


def interval(difference: Difference) -> str:
    return "{difference:+.3f} ({low:+.3f} to {high:+.3f})".format(**vars(difference))


def description(latent: Card) -> Text:
    """A weak description is marked wherever it shows."""
    if latent.description is None:
        return Text(f"No description: {latent.failure}.", "warning")
    if latent.unreliable:
        why = "unscored" if latent.score is None else "unreliable"
        floor = latent.scores.get("floor")
        matched = floor and latent.score and floor.value > latent.score - 0.05
        also = " Another latent's description fits its examples as well." if matched else ""
        return Text(f"[{why}] {latent.description}{also}", "warning")
    return Text(latent.description)


def at_a_glance(latent: Card) -> list[Cell]:
    """Its description and its strongest examples, of which a terminal shows one."""
    top = [e for view in latent.views.values() for e in view.examples if e.quantile == "top"]
    shown = [replace(excerpt(e, latent.peak), page_only=i > 0) for i, e in enumerate(top[:2])]
    return [description(latent), *shown]


def reliability(latents: Sequence[Card]) -> str:
    if not any(own.unreliable and own.description for own in latents):
        return ""
    return (
        " [unreliable] marks a description that failed a test on new examples, and [unscored] "
        "one with too few to test."
    )


def excerpt(example: Excerpt, peak: float) -> Marked:
    return Marked(example.text, [(a, b, min(value / peak, 1)) for a, b, value in example.marks])


def effect(test: Effect) -> str:
    return f"{test.change:+.2f} (a random edit gives {test.control:+.2f})"
