"""Blocks as Markdown."""

import re
from collections.abc import Sequence

from interp_probe.render.blocks import Block, Cell, Heading, Marked, Table, Text, plain


def page(blocks: Sequence[Block]) -> str:
    parts = []
    for block in blocks:
        if isinstance(block, Heading):
            parts.append(f"{'#' * block.level} {_cell(block.text)}")
        elif isinstance(block, Text):
            parts.append(f"    {plain(block)}" if block.tone == "command" else _cell(block))
        elif isinstance(block, Table):
            rows = [block.columns, *block.rows]
            lines = [f"| {' | '.join(map(_cell, row))} |" for row in rows]
            parts.append("\n".join([lines[0], "|---" * len(block.columns) + "|", *lines[1:]]))
        else:
            parts.append(f"![{_cell(block.y_label)}]({block.name}.svg)")
    return "\n\n".join(parts) + "\n"


def _cell(cell: Cell) -> str:
    if isinstance(cell, list):
        return "<br>".join(map(_cell, cell))
    if isinstance(cell, Marked):
        pieces = (f"«{text}»" if strength > 0.3 else text for text, strength in cell.pieces())
        return _cell("".join(pieces).replace("»«", ""))
    escaped = re.sub(r"([\\`*_\[\]|#~$])", r"\\\1", plain(cell))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
