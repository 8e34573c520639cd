"""The tables of slices and of confused classes."""

from collections.abc import Mapping, Sequence

from interp_probe.render.blocks import Block, Cell, Heading, Table, Text
from interp_probe.results.base import Result, Score, Slice

FIGURES = {
    "accuracy": "Accuracy",
    "auc": "AUC",
    "error": "Mean absolute error",
    "flagged": "Share flagged",
}
TERMINAL_ROWS = 12
TERMINAL_CLASSES = 6
WORST_CONFUSIONS = 3


def slices(found: Sequence[Slice], column: str | None, of: str = "") -> list[Block]:
    blocks: list[Block] = []
    for part in dict.fromkeys(own.part for own in found):
        lines = [own for own in found if own.part == part]
        brief = part != found[-1].part  # a terminal has room for one table
        figures = [_figures(own) for own in lines]
        names = list(dict.fromkeys(name for own in figures for name in own))
        rows: list[list[Cell]] = [
            [own.value or "(empty)", own.rows, *(with_interval(scores.get(name)) for name in names)]
            for own, scores in zip(lines, figures, strict=True)
        ]
        where = "" if part == "data" else f", on the {part} rows"
        blocks.append(Heading(f'By "{column}"{where}{of}'))
        if (worst := lines[0]).worst:
            figure = f"{names[0].lower()} {with_interval(figures[0][names[0]])}"
            blocks.append(
                Text(f'The worst slice is "{worst.value}": {figure} in {worst.rows:,} rows.')
            )
        blocks.append(
            Table(
                ["Value", "Rows", *names], rows, brief, sortable=True, terminal_rows=TERMINAL_ROWS
            )
        )
    note = "Brackets hold 95% intervals." + " Slices of under ten rows come last." * any(
        s.worst for s in found
    )
    return [*blocks, Text(note, "note")] if blocks else []


def confusion(
    matrices: Mapping[str, list[list[int]]], classes: Sequence[str], of: str = ""
) -> list[Block]:
    """Two classes say little more than their accuracy, so only the page shows theirs."""
    blocks: list[Block] = []
    for part, matrix in matrices.items():
        two, wide = len(classes) == 2, len(classes) > TERMINAL_CLASSES
        blocks.append(Heading(f"Confusion matrix, on the {part} rows{of}", page_only=two))
        mistakes = [
            (n, i, j) for i, row in enumerate(matrix) for j, n in enumerate(row) if n and i != j
        ]
        said = [
            f'{n:,} of {sum(matrix[i]):,} "{classes[i]}" rows for "{classes[j]}"'
            for n, i, j in sorted(mistakes, reverse=True)[:WORST_CONFUSIONS]
        ]
        if said and not two:
            blocks.append(Text(f"Columns are predictions. The probe mistakes {'; '.join(said)}."))
        rows: list[list[Cell]] = [[name, *row] for name, row in zip(classes, matrix, strict=True)]
        blocks.append(Table(["True class", *classes], rows, page_only=two or wide))
    return blocks


def _figures(own: Slice) -> dict[str, Score]:
    found = {name: score for key, name in FIGURES.items() if (score := getattr(own, key))}
    return found | {f"Predicted: {name}": score for name, score in (own.predicted or {}).items()}


def with_interval(score: Score | None) -> str | None:
    if score is None:
        return None
    value, low, high = (
        f"{x:.2f}" if 0.1 <= abs(x) < 1000 or not x else f"{x:,.0f}" if abs(x) > 1 else f"{x:.2g}"
        for x in vars(score).values()
    )
    return f"{value} ({low} to {high})" if score.high < 1e300 else value


def breakdown(result: Result, matrices: Mapping[str, list[list[int]]], of: str) -> list[Block]:
    """Both tables, for the probe that `of` names."""
    assert result.task
    column = result.task.columns.slice if result.task.columns else None
    return confusion(matrices, result.task.labels, f" ({of})") + slices(
        result.slices, column, f" ({of})"
    )
