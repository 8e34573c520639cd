"""Records as terminal tables, HTML and Markdown. Reads records only, and never needs a model."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from interp_probe.render import (
    audit,
    diagnosis,
    investigation,
    latents,
    other,
    probes,
    pruning,
    sweep,
)
from interp_probe.render.blocks import Block, Text
from interp_probe.render.common import footer, warnings
from interp_probe.results.base import Stored
from interp_probe.runs.folders import PAGE_ROWS
from interp_probe.support.storage import write_text

LAYOUTS: dict[str, Callable[[Any], list[Block]]] = {
    "tasks": other.tasks,
    "probe": probes.probe,
    "sweep": sweep.sweep,
    "explain": latents.explain,
    "survey": latents.survey,
    "prune": pruning.prune,
    "diagnose": diagnosis.diagnose,
    "investigate": investigation.investigate,
    "audit": audit.audit,
    "predict": other.predict,
    "train-sae": other.train,
    "cache": other.cache,
}


def layout(result: Stored) -> list[Block]:
    """What a record has to say, in blocks that each medium draws in its own way."""
    if result.status == "estimate":
        return other.estimate(result)
    title, *body = LAYOUTS[result.command](result)
    notes = [Text(note, "note") for note in result.notes]
    return [title, *warnings(result), *body, *notes, *footer(result)]


def write_files(result: Stored) -> None:
    from interp_probe.render import figures, html, markdown

    folder, blocks = Path(result.run_dir or ""), layout(result)
    rows = folder / PAGE_ROWS
    sheet = (
        rows.read_text(encoding="utf-8") if result.command == "audit" and rows.exists() else None
    )
    write_text(folder / "report.html", html.page(blocks, sheet))
    write_text(folder / "report.md", markdown.page(blocks))
    figures.save_all(blocks, folder)
