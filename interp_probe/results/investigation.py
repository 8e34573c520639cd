"""The results of `investigate`."""

from dataclasses import field
from typing import Literal

from interp_probe.results.base import Result, Score, TaskInfo, model
from interp_probe.results.latents import Effect, ToolCall
from interp_probe.results.pruning import Remedy

Fault = Literal["leak", "shortcut", "mislabelled", "shift", "errors"]


@model
class Measurement:
    """A share of some held-out rows, beside that of the rows that they are compared with."""

    what: str
    rows: int
    share: Score
    against: float | None = None
    chance: float | None = None  # the p-value, corrected for all the claims that were tested


@model
class ShownRow:
    text: str
    label: str
    predicted: str


@model
class Edited:
    """How far putting a cue into real rows moves the probability of a class."""

    cue: str
    label: str
    effect: Effect


@model
class InvestigatedFinding:
    kind: Fault
    confirmed: bool
    summary: str  # written by the library, from its own measurements
    where: str | None = None  # the rows that it is about
    words: list[str] = field(default_factory=list)
    label: str | None = None
    found_by: Literal["plan", "agent"] = "plan"
    claim: str | None = None  # the agent's words, without their figures
    doubt: str | None = None  # why it is not confirmed
    cost: float = 0  # the share of answers that it spoils, by which findings are ranked
    evidence: list[Measurement] = field(default_factory=list)
    edit_test: Edited | None = None
    examples: list[ShownRow] = field(default_factory=list)
    remedy: Remedy | None = None


@model
class StudiedRows:
    seen: int  # searched, and shown to an agent
    held_out: int
    shifted_seen: int  # without their labels
    shifted_held_out: int


@model
class InvestigateResult(Result):
    TABLE = "findings"

    task: TaskInfo
    subject: str
    verdict: str
    rows: StudiedRows
    error_rates: dict[str, Score]  # on the "held_out" rows and the "shifted" ones
    findings: list[InvestigatedFinding]  # the confirmed ones first
    claims: int  # that were tested
    transcript: list[ToolCall] = field(default_factory=list)
