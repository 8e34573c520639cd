"""Blocks as one page that needs no other file and no network."""

import base64
import hashlib
from collections.abc import Sequence
from pathlib import Path

import jinja2

from interp_probe.render import figures
from interp_probe.render.blocks import Block, Figure, plain

FOLDER = Path(__file__).parent


def page(blocks: Sequence[Block], sheet: str | None = None) -> str:
    """`sheet` is the JSON of rows that the reader can review."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(FOLDER),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "plain": plain,
        "kind": lambda value: type(value).__name__,
        "image": _image,
    }
    names = ["sort.js", *["review.js"] * bool(sheet)]
    script = "".join((FOLDER / name).read_text(encoding="utf-8") for name in names)
    # The page's policy lets this one script run, and nothing else load.
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    template = environment.get_template("page.html")
    return template.render(blocks=blocks, sheet=sheet, script=script, script_hash=script_hash)


def _image(figure: Figure) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(figures.svg(figure).encode()).decode()
