"""The result of `audit`."""

from dataclasses import field
from typing import Annotated, Literal

from pydantic import Field

from interp_probe.results.base import Mark, Result, Score, TaskInfo, model
from interp_probe.results.latents import Effect, ToolCall
from interp_probe.results.pruning import ConceptInfo, CueInfo

Severity = Literal["high", "medium", "low"]
SEVERITIES: tuple[Severity, ...] = ("high", "medium", "low")


@model
class Row:
    """An excerpt of one row of the data."""

    row: int
    label: str
    text: str
    marks: list[Mark]


@model
class SuspectRow(Row):
    score: float
    suggested: str
    reason: str
    voted: str | None = None


@model
class Shortcut:
    cue: CueInfo
    label: Annotated[str, Field(alias="class")]
    rates: tuple[float, float]  # outside the class, and in it
    auc: float
    nature: str
    reason: str | None = None
    latent: int | None = None
    score: float | None = None
    edit_test: Effect
    dense_leans: bool


@model
class ConceptShortcut:
    concept: ConceptInfo
    label: Annotated[str, Field(alias="class")]
    auc: float
    nature: str
    reason: str


@model
class Confusion:
    """About how many rows with one label belong to another class."""

    label: str
    true: str
    rows: int


@model
class Review:
    """What the answers of a review come to."""

    by: Literal["reviewer", "judges"]  # the judges' answers are model-labelled
    answered: int
    wrong: int
    unsure: int
    confusions: list[Confusion]


@model
class LabelErrors:
    flagged: int
    estimated_rate: float
    predictable: bool = True
    auc: float | None  # of the labels, by the text
    r2: float | None = None
    against_shortcut: int
    histogram: list[int] = field(default_factory=list)
    ambiguous: int = 0
    zero_shot: bool = False  # whether the class names or the description counted as evidence
    # After a review, `estimated_rate` is of all wrong labels, and this is its 95% interval.
    low: float | None = None
    high: float | None = None
    review: Review | None = None


Details = Shortcut | ConceptShortcut | LabelErrors | dict[str, int | float | str | list[str]]


@model
class Finding:
    kind: str
    severity: Severity
    summary: str
    advice: str
    examples: list[Row] = field(default_factory=list)
    details: Annotated[Details, Field(union_mode="left_to_right")] = field(default_factory=dict)
    task: str | None = None  # in an audit of several


@model
class CheckStatus:
    name: str
    status: Literal["ran", "skipped", "failed"]
    findings: int = 0
    why: str | None = None


@model
class SelfCheck:
    flips: int
    flips_flagged: int
    flips_in_top_tenth: int
    cue_rates: tuple[float, float]
    cue_found: bool


@model
class Agreement:
    """A probe's accuracy against the original labels, the voted ones, and on disputed rows."""

    name: str
    original: float
    voted: float
    disputed: float | None


@model
class Judges:
    judges: list[str]
    random_rows: int
    disputed: int
    probes: list[Agreement]


@model
class Side:
    """How well one column of a pair predicts the label alone: its AUC, or R²."""

    column: str
    score: Score


@model
class AuditedTask(TaskInfo):
    classes: dict[str, int]
    distinct: int


@model
class TaskLine:
    task: str
    rows: int
    failed_checks: int
    labels: LabelErrors | None


@model
class AuditResult(Result):
    TABLE = "findings"

    task: AuditedTask | None = None
    tasks: list[TaskLine] = field(default_factory=list)
    findings: list[Finding]
    checks: list[CheckStatus]
    review: list[SuspectRow] = field(default_factory=list)
    labels: LabelErrors | None = None
    self_check: SelfCheck | None = None
    judges: Judges | None = None
    sides: list[Side] = field(default_factory=list)
    agent: list[ToolCall] = field(default_factory=list)
    cleaned_rows: int | None = None
    to_review: int = 0  # the rows in review.csv
    task_cues: list[str] = field(default_factory=list)  # that go with the label, as they should
