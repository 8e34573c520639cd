"""What several reports say in the same way."""

import math

from interp_probe.render.blocks import Block, Heading, Marked, Text
from interp_probe.runs.records import Record


def opening(title: str, record: Record) -> list[Block]:
    """The title, and the task in a line."""
    task = record.get("task")
    if not task:
        return [Heading(title, 1)]
    line = (
        f'Positive class: "{task["positive"]}", against "{task["negative"]}". '
        f"{task['description'] or ''}"
    )
    blocks: list[Block] = [Heading(f"{title}: {task['name']}", 1), Text(line.strip())]
    if task["shift"]:
        blocks.append(Text(f"Shift: {task['shift']}"))
    return blocks


def warnings(record: Record) -> list[Block]:
    blocks: list[Block] = []
    if (llm := record.get("llm")) and llm["failures"]:
        problems = "; ".join(f"{problem} ({count})" for problem, count in llm["problems"].items())
        text = f"Incomplete: {llm['failures']} of {llm['calls']} LLM calls failed. {problems}."
        blocks.append(Text(f"{text} Run again to retry only those.", "warning"))
    if (cut := record.get("cut_texts")) and cut["cut"]:
        raisable = cut["tokens"] >= record["settings"].get("max_tokens", math.inf)
        text = (
            f"{cut['cut']:,} of {cut['of']:,} texts ({cut['cut'] / cut['of']:.0%}) were cut: the "
            f"model read only their last {cut['tokens']:,} tokens, and missed whatever came before."
        )
        blocks.append(
            Text(
                text + " --max-tokens sets that, up to the model's own limit." * raisable, "warning"
            )
        )
    if record.get("error"):
        blocks.append(Text(record["error"], "warning", page_only=True))
    return blocks


def footer(record: Record) -> list[Block]:
    lines = []
    if split := record.get("split"):
        sizes = ", ".join(f"{size:,} {name}" for name, size in split.items() if size)
        settings = record["settings"]
        lines.append(
            f"Rows: {sizes} ({settings['protocol']} protocol, {settings['pool']} pooling, seed "
            f"{record['seed']})."
        )
    if features := record.get("features"):
        sae = f", SAE {features['sae']}" if features["sae"] else ""
        lines.append(
            f"Model: {features['model']} at {features['hook']}{sae} ({features['dtype']} on "
            f"{features['device']})."
        )
    if (llm := record.get("llm")) and (llm["calls"] or llm["cached"]):
        saved = f" ({llm['cached_tokens']:,} tokens)" if llm.get("cached_tokens") else ""
        lines.append(f"LLM: {usage(llm)}; {llm['cached']} replies{saved} came from the cache.")
        if llm.get("estimated"):
            lines.append(
                f"No usage was reported for {llm['estimated']} of the calls, so their tokens are "
                "estimates, and any cost of theirs is the worst case."
            )
    if record.get("run_dir"):
        lines.append(f"Saved in {record['run_dir']}: open report.html there.")
    return [Text(line, "note") for line in lines]


def usage(llm: Record) -> str:
    cost = "no price is known" if llm["cost"] is None else f"${llm['cost']:.2f}"
    return (
        f"{llm['calls']} calls, {llm['input_tokens']:,} tokens in and {llm['output_tokens']:,} out "
        f"({cost})"
    )


def voice(name: str) -> str:
    return "the local interpreter (no LLM)" if name == "local" else name


def interval(difference: Record) -> str:
    return "{difference:+.3f} ({low:+.3f} to {high:+.3f})".format(**difference)


def description(latent: Record) -> Text:
    """A weak description is marked wherever it shows."""
    if latent["description"] is None:
        return Text(f"No description: {latent['failure']}.", "warning")
    if latent["unreliable"]:
        why = "unscored" if latent["score"] is None else "unreliable"
        floor = latent["scores"].get("floor")
        matched = floor and latent["score"] and floor["value"] > latent["score"] - 0.05
        also = " Another latent's description scores as high." if matched else ""
        return Text(f"[{why}] {latent['description']}{also}", "warning")
    return Text(latent["description"])


def excerpt(example: Record, peak: float) -> Marked:
    return Marked(
        example["text"], [(a, b, min(value / peak, 1)) for a, b, value in example["marks"]]
    )


def effect(test: Record) -> str:
    return f"{test['change']:+.2f} (a random edit: {test['control']:+.2f})"
