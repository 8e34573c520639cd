"""The table of concepts that go with the label."""

from collections.abc import Sequence

from interp_probe.errors import listed
from interp_probe.render.blocks import Block, Cell, Heading, Marked, Table, Text
from interp_probe.results.pruning import JudgedConcept

VERDICTS = {"spurious": "Spurious", "fitting": "Fits the task", "unknown": "No verdict"}
SHOWN_LATENTS = 6


def concepts(found: Sequence[JudgedConcept]) -> list[Block]:
    if not found:
        return []
    many = any(own.contrast for own in found)
    sides = ["In that class", "In the others"] if many else ["In positives", "In negatives"]
    rows: list[list[Cell]] = [
        [_about(own), *(f"{rate:.0%}" for rate in reversed(own.rates))]
        for own in sorted(found, key=lambda own: not own.spurious)
    ]
    spurious = sum(own.spurious for own in found)  # a conclusion names any that is in doubt
    return [
        Heading("Topics and sources that go with the label", page_only=not spurious),
        Table(
            ["Topic or source, with examples", *sides], rows, not spurious, terminal_rows=spurious
        ),
    ]


def _about(concept: JudgedConcept) -> list[Cell]:
    name = concept.name[0].upper() + concept.name[1:]
    if concept.kind == "column":
        name += f", where it is {listed(concept.words)}"
    elif concept.words and listed(concept.words) not in name:
        name += f", read as {listed(concept.words)}"
    about: list[Cell] = [name + f', for "{concept.contrast}"' * bool(concept.contrast)]
    verdict = f"{VERDICTS[concept.verdict or 'unknown']}: {concept.reason}"
    if concept.verdict == "fitting":
        return [*about, Text(verdict, "note")]
    about += [Marked(text, page_only=True) for text in concept.examples]
    if ids := concept.latents[:SHOWN_LATENTS]:
        about.append(Text(f"Latents that follow it: {', '.join(map(str, ids))}.", "note", True))
    return [*about, Text(verdict, "bad" if concept.spurious else "note")]
