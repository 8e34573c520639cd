"""Builds requests from the templates in prompts/. Dataset text enters only as JSON strings."""

import json
from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from interp_probe.llm.messages import Answer, Request, quoted, schema_of

PACKAGE = Path(__file__).parents[1]
# A wheel has the folder inside the package; a checkout has it alongside.
FOLDER = PACKAGE / "prompts" if (PACKAGE / "prompts").is_dir() else PACKAGE.parent / "prompts"


def build[A: Answer](
    job: str, answer: type[A] | None, values: dict[str, Any], **options: Any
) -> Request[A]:
    """A template's `system` block gives the instructions, and its `user` block the data."""
    template = _environment().get_template(f"{job}.jinja")
    system, prompt = (
        "".join(template.blocks[block](template.new_context(values))).strip()
        for block in ("system", "user")
    )
    if answer:  # said again in words, for servers that do not enforce a schema
        system += f"\n\nReply with JSON only, in this schema:\n{json.dumps(schema_of(answer))}"
    vital = tuple(values[name] for name in ("task", "shift", "description") if values.get(name))
    return Request(job, system, prompt, answer, vital=vital, **options)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(FOLDER),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["quoted"] = quoted
    return environment
