"""Cards for latents, and the results of `explain` and `survey`."""

from dataclasses import field
from typing import Literal

from pydantic import JsonValue

from interp_probe.results.base import Difference, Mark, Result, Score, model

Verdict = Literal["spurious", "fitting", "unknown"]


@model
class Excerpt:
    quantile: str
    text: str
    marks: list[Mark]
    peak: float


@model
class View:
    """What a latent does on the task's texts, or on the background's."""

    density: float
    histogram: list[int]
    examples: list[Excerpt]


@model
class Firing:
    fires: float  # the share of rows
    mean: float


@model
class ToolCall:
    tool: str | None = None
    arguments: JsonValue = None
    result: JsonValue = None
    failure: str | None = None


@model
class Validation:
    before: float | None
    after: float | None


@model
class Revision:
    """What the agent made of a description."""

    first: str | None
    revision: str | None
    validation: Validation
    kept: bool
    transcript: list[ToolCall]


@model
class Hosted:
    url: str
    descriptions: list[str]
    failure: str | None


@model
class Effect(Difference):
    """The mean change that an edit makes, and that of a random edit. The interval is of the gap."""

    rows: int
    change: float
    control: float
    moved: bool


@model
class EditTest:
    cue: str
    effects: dict[str, Effect]  # on the "latent", the "unpruned" probe and the "recommended" one


@model
class Card:
    id: int | str
    description: str | None
    failure: str | None
    dead: bool
    score: float | None
    unreliable: bool
    scores: dict[str, Score]
    peak: float
    views: dict[str, View]
    promoted: list[str] = field(default_factory=list)
    neuronpedia: Hosted | None = None
    agent: Revision | None = None
    # Among many classes, or for a number: the rows that the AUCs tell from the rest.
    contrast: str | None = None
    train_auc: float | None = None
    by_class: dict[str, Firing] = field(default_factory=dict)
    by_slice: dict[str, Score] = field(default_factory=dict)  # the share of rows that it fires in
    edit_test: EditTest | None = None


@model
class Token:
    token: str
    projection: float
    count: int


@model
class RankedTokens:
    highest: list[Token]
    lowest: list[Token]


@model
class DirectionCard(Card):
    tokens: RankedTokens


@model
class ExplainResult(Result):
    TABLE = "latents"

    latents: list[Card]
    dense: DirectionCard | None  # among many classes, that of the first
    dense_others: list[DirectionCard] = field(default_factory=list)


@model
class BestLatent(Card):
    task: str
    val_auc: float
    test_auc: float
    verdict: str
    reason: str


@model
class SurveyResult(Result):
    TABLE = "latents"

    latents: list[BestLatent]
    mean_test_auc: float
