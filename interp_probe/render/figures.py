"""Plots, as SVG."""

import io
from collections.abc import Sequence
from pathlib import Path

from interp_probe.render.blocks import Block, Figure, visible
from interp_probe.support.storage import remember, write_text

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"]


def save_all(blocks: Sequence[Block], folder: Path) -> None:
    for block in blocks:
        if isinstance(block, Figure):
            write_text(folder / f"{block.name}.svg", svg(block))


def svg(figure: Figure) -> str:
    return remember("figure", repr(figure), lambda: _draw(figure))  # matplotlib is slow to import


def _label(text: str) -> str:
    """Users' text, in characters that the font has, and never read as a formula."""
    return visible(text[:36]).encode("ascii", "backslashreplace").decode().replace("$", r"\$")


def _draw(figure: Figure) -> str:
    import matplotlib.figure
    from matplotlib import ticker

    canvas = matplotlib.figure.Figure(figsize=(7.5, 3.6), layout="constrained")
    axes = canvas.subplots()
    for number, series in enumerate(figure.series):
        colour = COLOURS[number % len(COLOURS)]
        if figure.style == "bars":
            places = [i + 0.4 * number - 0.2 for i in range(len(series.x))]
            axes.barh(places, series.y, 0.38, color=colour, label=_label(series.name))
            axes.set_yticks(range(len(series.x)), [_label(name) for name in series.x])
            axes.set_ylim(len(series.x) - 0.4, -0.6)
            continue
        line = "none" if figure.style == "scatter" else "-"
        axes.plot(series.x, series.y, marker="o", ms=3.5, ls=line, color=colour, label=series.name)
        if series.band:
            axes.fill_between(series.x, *series.band, color=colour, alpha=0.15, linewidth=0)
    for number, (name, level) in enumerate(figure.levels.items()):
        axes.axhline(level, ls="--", lw=1, color=COLOURS[number % len(COLOURS)], label=name)
    if figure.style == "scatter":
        axes.axline((1, 1), slope=1, ls="--", lw=1, color="grey")
    if figure.style == "log":
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_formatter(ticker.ScalarFormatter())
    elif all(isinstance(x, int) for series in figure.series for x in series.x):
        axes.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
    axes.set(xlabel=figure.x_label, ylabel=figure.y_label)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.2)
    if len(figure.series) + len(figure.levels) > 1:
        canvas.legend(frameon=False, loc="outside right upper")
    text = io.StringIO()
    canvas.savefig(text, format="svg", metadata={"Date": None})
    return text.getvalue()
