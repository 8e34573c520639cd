"""Blocks on a terminal."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from rich import box, table, text
from rich.console import Console

from interp_probe.render.blocks import Block, Cell, Heading, Heat, Marked, Table, Text, plain

TONES = {"verdict": "bold", "warning": "yellow", "note": "dim", "good": "green", "bad": "red"}
SHADES = ["black on #fdf0d0", "black on #fbd98a", "black on #f7b23b"]
LEAST_STRENGTH = 0.15
NARROW, BEFORE_PEAK = 12, 32  # characters


def show(blocks: Sequence[Block], console: Console | None = None) -> None:
    console = console or Console(highlight=False)
    with console:  # one output in a notebook, not one for each block
        _print([block for block in blocks if not block.page_only], console)


def _print(shown: list[Block], console: Console) -> None:
    for before, block in zip([None, *shown], shown, strict=False):
        if isinstance(block, Heading):
            console.print(text.Text("\n" * (block.level > 1) + plain(block.text), "bold cyan"))
        elif isinstance(block, Table):
            if isinstance(before, Text):
                console.print()
            console.print(_table(_abridged(block), console))
            if more := len(block.rows) - len(block.rows[: block.terminal_rows]):
                console.print(f"report.html has {more:,} more.", style="dim")
        elif isinstance(block, Text):
            follows_its_like = isinstance(before, Text) and before.tone == block.tone != "plain"
            if not (follows_its_like or isinstance(before, Heading)):
                console.print()
            if block.tone == "command":  # in one line, so that it can be copied
                console.print(_cell(block, console), soft_wrap=True)
            else:
                console.print(_cell(block, console), overflow="fold")


def _abridged(block: Table) -> Table:
    """What a terminal shows of a table."""

    def brief(cell: Cell) -> Cell:
        if isinstance(cell, list):
            return [brief(part) for part in cell if not getattr(part, "page_only", False)]
        clips = block.clipped is not None
        return cell.near_peak(BEFORE_PEAK) if clips and isinstance(cell, Marked) else cell

    shown = [i for i, name in enumerate(block.columns) if name not in block.page_columns]
    return replace(
        block,
        columns=[block.columns[i] for i in shown],
        rows=[[brief(row[i]) for i in shown] for row in block.rows[: block.terminal_rows]],
        clipped=None if block.clipped is None else shown.index(block.clipped),
    )


def _table(block: Table, console: Console) -> table.Table:
    spaced = block.clipped is None and any(isinstance(c, list) for row in block.rows for c in row)
    drawn = table.Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    widths = [
        max(map(len, [*plain(name).split(), *(plain(row[i]) for row in block.rows), ""]))
        for i, name in enumerate(block.columns)
    ]
    for i, (name, width) in enumerate(zip(block.columns, widths, strict=True)):
        # A narrow column keeps its width, and its heading wraps; the wide ones share the rest.
        options: dict[str, Any] = {"overflow": "fold", "width": width if width <= NARROW else None}
        if i == block.clipped:
            others = sum(min(own, 2 * NARROW) + 2 for j, own in enumerate(widths) if j != i)
            room = max(console.width - others, NARROW)
            options = {"overflow": "ellipsis", "no_wrap": True, "width": min(width, room)}
        justify = "right" if block.numeric[i] else "left"
        drawn.add_column(text.Text(plain(name)), justify=justify, **options)  # type: ignore[arg-type]
    for number, row in enumerate(block.rows):
        if spaced and number:
            drawn.add_row()
        drawn.add_row(*(_cell(cell, console) for cell in row))
    return drawn


def _cell(cell: Cell, console: Console) -> text.Text:
    if isinstance(cell, list):
        return text.Text("\n").join(_cell(part, console) for part in cell)
    if isinstance(cell, Marked):
        line = text.Text()
        coloured = console.color_system and not console.no_color
        for piece, strength in cell.pieces():
            if coloured:
                line.append(piece, _shade(strength))
            else:  # the highlight must survive a pipe
                line.append(f"«{piece}»" if strength > 2 * LEAST_STRENGTH else piece)
        return line if coloured else text.Text(line.plain.replace("»«", ""))
    if isinstance(cell, Heat):
        return text.Text(plain(cell), _shade(cell.share))
    return text.Text(plain(cell), TONES.get(cell.tone, "") if isinstance(cell, Text) else "")


def _shade(strength: float) -> str:
    return (
        SHADES[min(int(strength * len(SHADES)), len(SHADES) - 1)]
        if strength > LEAST_STRENGTH
        else ""
    )
