"""The results of `prune` and `diagnose`."""

from dataclasses import field
from typing import Literal

from interp_probe.results.base import Difference, Result, Sizes, TaskInfo, model
from interp_probe.results.latents import Card, EditTest, Effect, Verdict

ConceptKind = Literal["topic", "source", "column"]


@model
class CueInfo:
    kind: str
    text: str = ""
    name: str


@model
class Judged:
    relevance: float
    spurious: bool
    verdict: Verdict | None = None  # None before 0.3.0
    reason: str
    survives: bool | None = None  # an LLM's forecast for the shifted rows


@model
class JudgedCue(CueInfo, Judged):
    rates: tuple[float, float]  # outside the class, and in it
    contrast: str | None = None  # that class, if there are many
    effects: dict[str, Effect] = field(default_factory=dict)


@model
class ConceptInfo:
    kind: ConceptKind
    name: str
    words: list[str]  # for a column, the value that the rates are of
    examples: list[str]
    rates: tuple[float, float]  # outside the class, and in it


@model
class JudgedConcept(ConceptInfo, Judged):
    """`repair` says what was done about a spurious one, if the data allowed anything."""

    contrast: str | None = None
    repair: Literal["balanced", "edited"] | None = None
    latents: list[int] = field(default_factory=list)  # the top latents that follow it


@model
class JudgedLatent(Card, Judged):
    """`id_auc` is that of the latent alone on the test rows, and `ood_auc` on the shifted rows."""

    id_auc: float | None
    ood_auc: float | None
    stability: float | None


@model
class RankedLatent(JudgedLatent):
    rank: int
    added: bool = False
    dropped: str | None
    shifted_firing: float | None
    weight: float | None = None  # in the recommended probe
    against: bool = False  # that weight opposes what the latent says on its own


@model
class Added:
    id: int | str
    description: str | None


@model
class CurvePoint:
    k: int
    id_auc: float
    ood_auc: float | None


@model
class Control:
    """A probe's AUCs, and by how much the recommended one leads it."""

    name: str
    id_auc: float
    ood_auc: float | None
    id_lead: Difference
    ood_lead: Difference | None = None
    # The lowest accuracy in any class of any slice.
    id_worst_group: float | None = None
    ood_worst_group: float | None = None


@model
class Rewrites:
    pairs: int
    language: str
    source: str


@model
class Augmented:
    """Training rows that a model rewrote: so many were `asked` for, and `rows` passed."""

    kind: str
    written_by: str
    asked: int
    rows: int


@model
class PruneResult(Result):
    TABLE = "latents"

    task: TaskInfo
    split: Sizes
    ranker: str
    latents: list[RankedLatent]
    cues: list[JudgedCue]
    kept_cues: list[JudgedCue] = field(default_factory=list)
    concepts: list[JudgedConcept] = field(default_factory=list)
    effective_rows: int | None = None  # what the training rows are worth, once they are weighted
    cue_free_auc: float | None = None
    curve: list[CurvePoint]
    kept: list[int]
    added: list[Added]
    controls: list[Control]
    stability: Rewrites | None
    augmented: list[Augmented] = field(default_factory=list)
    confusion: dict[str, list[list[int]]] = field(default_factory=dict)


@model
class Changes:
    ending: str | None = None  # rows end otherwise, so the last token is another thing
    unanswerable: tuple[str, ...] = ()  # a part of every row is gone, or labels conflict
    new_words: bool = False  # as in another language, whose punctuation says nothing of the task


@model
class Change:
    """A word, mark or concept that the shifted rows have more or less often."""

    name: str
    kind: Literal["cue", "concept"]
    before: float  # its rate in the training rows
    after: float
    # Whether the probe's errors gather where it was gained or lost; None if the rows cannot say.
    carries_errors: bool | None
    reverses: bool = False  # it makes a text say the opposite
    examples: list[str] = field(default_factory=list)


@model
class Remedy:
    advice: str
    command: str | None = None


@model
class Wording:
    phrase: str
    sentence: str
    start: int  # where the part of the sentence that is read begins


@model
class Translations:
    source: str
    wordings: dict[str, Wording]


@model
class DiagnosedLatent(JudgedLatent):
    by_language: dict[str, float]
    in_sentence: dict[str, float]


@model
class DiagnoseResult(Result):
    TABLE = "latents"

    task: TaskInfo
    probe: str = "sae"  # or "dense"
    verdict: str
    cause: str | None = None
    causes: dict[str, str] = field(default_factory=dict)
    fall: Difference | None = None
    shares: dict[str, float] = field(default_factory=dict)
    ladder: dict[str, float] = field(default_factory=dict)  # the AUC of each ablation
    changes: Changes | None = None
    differences: list[Change] = field(default_factory=list)
    inverted: bool = False  # the probe orders the shifted rows backwards
    remedy: Remedy | None = None
    broken_cues: list[str] = field(default_factory=list)
    concepts: list[JudgedConcept] = field(default_factory=list)
    broken_concepts: list[str] = field(default_factory=list)
    cues: list[str] = field(default_factory=list)
    phrase: str | None = None
    translations: Translations | None = None
    edit_test: EditTest | None = None
    stability: Rewrites | None = None
    latents: list[DiagnosedLatent] = field(default_factory=list)
    confusion: dict[str, list[list[int]]] = field(default_factory=dict)
