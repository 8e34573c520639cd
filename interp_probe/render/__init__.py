"""Records as terminal tables, HTML and Markdown. Reads records only, and never needs a model."""

from collections.abc import Callable
from pathlib import Path

from interp_probe.render import audit, diagnosis, latents, other, probes, pruning, sweep
from interp_probe.render.blocks import Block, Text
from interp_probe.render.common import footer, warnings
from interp_probe.runs.records import Record
from interp_probe.support.storage import write_text

LAYOUTS: dict[str, Callable[[Record], list[Block]]] = {
    "tasks": other.tasks,
    "probe": probes.probe,
    "sweep": sweep.sweep,
    "explain": latents.explain,
    "survey": latents.survey,
    "prune": pruning.prune,
    "diagnose": diagnosis.diagnose,
    "audit": audit.audit,
    "predict": other.predict,
    "train-sae": other.train,
    "cache": other.cache,
}


def layout(record: Record) -> list[Block]:
    """What a record has to say, in blocks that each medium draws in its own way."""
    if record.get("settings", {}).get("dry_run"):
        return other.estimate(record)
    title, *body = LAYOUTS[record["command"]](record)
    notes = [Text(note, "note") for note in record.get("notes", [])]
    return [title, *warnings(record), *body, *notes, *footer(record)]


def write_files(record: Record) -> None:
    from interp_probe.render import figures, html, markdown

    folder, blocks = Path(record["run_dir"]), layout(record)
    write_text(folder / "report.html", html.page(blocks))
    write_text(folder / "report.md", markdown.page(blocks))
    figures.save_all(blocks, folder)
