"""The report of `investigate`."""

from interp_probe.errors import counted
from interp_probe.render.blocks import Block, Cell, Heading, Marked, Table, Text
from interp_probe.render.common import opening
from interp_probe.render.latents import transcript
from interp_probe.results.base import Score
from interp_probe.results.investigation import InvestigatedFinding, InvestigateResult

TITLES = {
    "leak": "A leak",
    "shortcut": "A shortcut",
    "mislabelled": "Wrong labels",
    "shift": "A failure under shift",
    "errors": "A weak spot",
}
TERMINAL_REMEDIES = 3


def investigate(result: InvestigateResult) -> list[Block]:
    blocks = opening("Investigation", [result.verdict], result.task)
    confirmed = [own for own in result.findings if own.confirmed]
    for number, own in enumerate(confirmed, 1):
        blocks += [
            Heading(f"{number}. {TITLES[own.kind]}"),
            Text(own.summary, page_only=number == 1),
        ]
        blocks += _evidence(own, page_only=number > 1, remedy_too=number <= TERMINAL_REMEDIES)
    if doubtful := result.findings[len(confirmed) :]:
        blocks.append(Heading("Claims that the held-out rows did not confirm"))
    for own in doubtful:
        blocks.append(Text(f"Not confirmed: {own.summary[0].lower()}{own.summary[1:]} {own.doubt}"))
        blocks += _evidence(own, page_only=True)
    blocks += [Heading("How it was tested"), *(Text(own, "note") for own in _method(result))]
    if result.transcript:
        blocks += [Heading("What the agent did", page_only=True), transcript(result.transcript)]
    return blocks


def _evidence(
    finding: InvestigatedFinding, page_only: bool, remedy_too: bool = False
) -> list[Block]:
    blocks: list[Block] = []
    if finding.claim:
        blocks.append(Text(f'In the agent\'s words: "{finding.claim}"', "note", page_only))
    measured: list[list[Cell]] = [
        [
            own.what,
            own.rows,
            _share(own.share),
            None if own.against is None else f"{own.against:.0%}",
        ]
        for own in finding.evidence
    ]
    if measured:
        columns = ["On held-out rows", "Rows", "Share (95% interval)", "Other rows"]
        blocks.append(Table(columns, measured, page_only))
    if edit := finding.edit_test:
        text = (
            f"Edit test: putting {edit.cue} into {edit.effect.rows} real rows changes the "
            f'probability of "{edit.label}" by {edit.effect.difference:+.2f} beyond what a random '
            f"word does (95% interval {edit.effect.low:+.2f} to {edit.effect.high:+.2f})."
        )
        blocks.append(Text(text, page_only=page_only))
    if rows := [[Marked(own.text), own.label, own.predicted] for own in finding.examples]:
        blocks.append(Table(["Example", "Label", "Predicted"], rows, page_only, clipped=0))  # type: ignore[arg-type]
    if remedy := finding.remedy:
        blocks.append(Text(f"What to do: {remedy.advice}", "good", not remedy_too))
        blocks += [Text(remedy.command, "command", not remedy_too)] if remedy.command else []
    return blocks


def _method(result: InvestigateResult) -> list[str]:
    rows, rates = result.rows, result.error_rates
    studied = f"This studied {result.subject}. "
    studied += f"It gets {_share(rates['held_out'])} of the held-out rows wrong"
    searched, tested = f"{rows.seen:,} labelled rows", f"{rows.held_out:,} other rows"
    if "shifted" in rates:
        studied += f", and {_share(rates['shifted'])} of the shifted rows"
        searched += f" and {rows.shifted_seen:,} shifted texts"
        tested += f" and {rows.shifted_held_out:,} other shifted rows"
    who = "The built-in search" + f" and {result.interpreter}" * (result.interpreter != "local")
    return [
        f"{studied}.",
        f"{who} read {searched}, and made {counted(result.claims, 'claim', 'claims')}. "
        f"Claims are tested on {tested}, with a Bonferroni correction.",
    ]


def _share(score: Score) -> str:
    return f"{score.value:.0%} ({score.low:.0%} to {score.high:.0%})"
