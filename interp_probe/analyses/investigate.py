"""`investigate`: what is wrong with a classifier or its data, tested on rows kept for that."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from interp_probe.analyses.investigation import findings, plan
from interp_probe.analyses.investigation.confirm import confirm
from interp_probe.analyses.investigation.inquiry import open_inquiry
from interp_probe.analyses.investigation.toolbox import Toolbox
from interp_probe.analyses.investigation.trial import Trial
from interp_probe.analyses.slices import share
from interp_probe.config import InvestigateSettings, StudySettings
from interp_probe.errors import counted
from interp_probe.latents.interpreters import Interpreters
from interp_probe.llm import agent
from interp_probe.results.base import Score
from interp_probe.results.investigation import InvestigatedFinding, InvestigateResult, StudiedRows
from interp_probe.results.latents import ToolCall
from interp_probe.support.progress import track


def run(settings: InvestigateSettings, folder: Path) -> InvestigateResult:
    interpreters = Interpreters(settings, settings.device)
    investigation = Investigation(settings)
    if not (client := interpreters.main_client):
        return investigation.conclude()
    experiment = investigation.toolbox.experiment()
    agent.run(client, [experiment])
    result = investigation.conclude(client.name, experiment.transcript)
    first = experiment.transcript[0]
    failure = f"{client.name} did not investigate: {first.failure}. Try another model with --llm."
    return replace(result, llm=interpreters.ledger.usage, error=None if first.tool else failure)


class Investigation:
    """The plan's leads, and a toolbox for whoever adds to them before it is concluded."""

    def __init__(self, settings: StudySettings):
        self._inquiry, self._reserve = open_inquiry(settings)
        self.toolbox = Toolbox(self._inquiry, plan.leads(self._inquiry))

    def conclude(
        self, leader: str = "local", transcript: Sequence[ToolCall] = ()
    ) -> InvestigateResult:
        inquiry, reserve = self._inquiry, self._reserve
        claims = [*self.toolbox.claims, *self.toolbox.leads]
        trial = Trial(inquiry, reserve, len(claims))
        with track("Testing the claims on held-out rows"):
            outcomes = [confirm(claim, trial) for claim in claims]
            found = [
                replace(own.finding(trial), remedy=findings.remedy(own, trial))
                for own in findings.rank(outcomes, trial.wrong, inquiry.policy)
            ]
        parts = {"held_out": reserve.unseen, "shifted": reserve.shifted}
        rates = {name: share(own.wrong) for name, own in parts.items() if own}
        read = [own.rows.examples for own in (inquiry.seen, *parts.values()) if own]
        return InvestigateResult(
            task=reserve.task.info,
            subject=inquiry.subject.name,
            verdict=_verdict(found, rates["held_out"], inquiry.subject.noun),
            rows=StudiedRows(
                seen=len(inquiry.seen.rows),
                held_out=len(reserve.unseen.rows),
                shifted_seen=len(inquiry.shifted.rows) if inquiry.shifted else 0,
                shifted_held_out=len(reserve.shifted.rows) if reserve.shifted else 0,
            ),
            error_rates=rates,
            findings=found,
            claims=len(claims),
            transcript=list(transcript),
            features=inquiry.extractor.info,
            cut_texts=inquiry.extractor.cut_texts(sum(read, []))
            if inquiry.subject.fitted
            else None,
            interpreter=leader,
            policy=inquiry.policy.thresholds(),
            notes=reserve.task.notes + reserve.split.notes + inquiry.subject.notes,
        )


def _verdict(found: Sequence[InvestigatedFinding], errors: Score, noun: str) -> str:
    if not (confirmed := [own for own in found if own.confirmed]):
        return (
            f"No fault was confirmed. The {noun} gets {errors.value:.0%} of the held-out rows "
            "wrong, and no pattern that was tried accounts for its errors."
        )
    rest = counted(len(confirmed) - 1, "more fault was", "more faults were")
    return confirmed[0].summary + f" {rest} confirmed." * (len(confirmed) > 1)
