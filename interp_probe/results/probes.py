"""The results of `probe`, `sweep` and `predict`."""

from dataclasses import field
from typing import TYPE_CHECKING, Literal

from interp_probe.results.base import (
    Columns,
    Difference,
    Features,
    Mark,
    Result,
    Score,
    Sizes,
    TaskInfo,
    model,
)

if TYPE_CHECKING:
    import pandas as pd


@model
class Measured:
    """A probe's AUCs or, for a number, its R² values. `ood` is on the shifted rows."""

    val_auc: float | None = None
    test_auc: float | None = None
    ood_auc: float | None = None
    val_r2: float | None = None
    test_r2: float | None = None
    ood_r2: float | None = None

    @property
    def figures(self) -> tuple[float | None, float | None, float | None]:
        """In validation, on the test rows and on the shifted rows, whichever the metric."""
        if self.test_r2 is None:
            return self.val_auc, self.test_auc, self.ood_auc
        return self.val_r2, self.test_r2, self.ood_r2


@model
class View:
    """A layer's activations, and how a text's tokens become one row of them."""

    hook: str
    pool: str


@model
class Window:
    """A text of over `beyond` tokens is scored in passages of so many characters."""

    beyond: int
    shortest: int
    longest: int
    chats: bool  # whether the probe was trained on those


@model
class MethodScores(Measured):
    name: str
    views: list[View] = field(default_factory=list)
    test_accuracy: float | None = None
    test_f1: float | None = None
    test_error: float | None = None  # the mean absolute error of a number
    choice: dict[str, bool | int | float | str | None]
    saveable: bool = True


@model
class LayerScores(Measured):
    layer: int
    pool: str | None = None


@model
class Quiver:
    """The method that validation picks, without SAE probes and with them."""

    without_sae: MethodScores | None
    with_sae: MethodScores | None
    best_sae: MethodScores | None
    verdict: str | None = None
    gain: Difference | None = None
    head_to_head: Difference | None = None
    # The baseline that the SAE is judged against, if `without_sae` reads another view than it.
    matched: MethodScores | None = None


@model
class Curve:
    x: list[float]
    y: list[float]


@model
class Detection:
    """How a probe for two classes does on the test rows, or on the shifted ones."""

    part: Literal["test", "shifted"]
    negatives: int
    recall_at_1_percent: Score | None  # of false positives; None if there are too few negatives
    # At the probe's threshold:
    false_positive_rate: Score
    recall: Score
    precision: Score | None
    roc: Curve
    precision_recall: Curve
    calibration: Curve


@model
class OperatingPoint:
    threshold: float  # a probability
    fpr: float
    negatives: int  # that it was set on
    source: Literal["held-out", "control"]


@model
class ProbeResult(Result):
    TABLE = "methods"

    task: TaskInfo
    split: Sizes
    saes: list[str]
    methods: list[MethodScores]
    quiver: Quiver
    layers: list[LayerScores]
    best_layer: int | None
    # By "test" and "shifted": the counts of [true, predicted] classes, as `task.labels` has them.
    confusion: dict[str, list[list[int]]] = field(default_factory=dict)
    detailed: str | None = None  # the method that `confusion`, `slices` and `detection` are of
    pool: str | None = None  # with `features.hook`, the best single view
    searched: int = 0  # how many views that was chosen among
    window: Window | None = None
    windowed: int = 0  # how many test and shifted rows were scored in windows
    operating_point: OperatingPoint | None = None
    detection: list[Detection] = field(default_factory=list)


@model
class CellRow:
    """One method in one cell of a sweep, or the cell's failure."""

    task: str
    regime: str
    level: float | None
    status: str
    method: str = ""
    picked: str = ""
    train_rows: int | None = None
    val_auc: float | None = None
    test_auc: float | None = None
    test_accuracy: float | None = None
    test_f1: float | None = None
    texts: int = 0
    texts_cut: int = 0
    token_limit: int = 0
    error: str | None = None


@model
class Band:
    """A mean over tasks, with its 95% interval."""

    level: float | None
    method: str = ""
    mean: float
    low: float | None
    high: float | None
    tasks: int


@model
class CellCounts:
    total: int
    resumed: int
    failed: int


@model
class SweepResult(Result):
    TABLE = "summary"

    regime: str
    saes: list[str] = field(default_factory=list)
    methods: list[str] = field(default_factory=list)
    tasks: list[str]
    cells: CellCounts
    failed: list[CellRow]
    summary: list[Band]
    compared: list[str]
    gain: list[Band]
    by_task: dict[str, dict[str, float]]
    sae_picks: int | None


@model
class Highlighted:
    """An excerpt of a row, with the tokens that speak for its prediction."""

    row: int
    text: str
    marks: list[Mark]


@model
class PredictResult(Result):
    task: TaskInfo
    probe: str
    columns: Columns | None = None
    # The positive class's probability, each class's in the order of `task.labels`, or the number.
    scores: list[float] | list[list[float]]
    predictions: list[str] | list[float] = field(default_factory=list[str])
    first_texts: list[str]
    threshold: float = 0.5
    highlights: list[Highlighted] = field(default_factory=list)
    window: Window | None = None
    windowed: int = 0

    def to_frame(self, table: str | None = None) -> "pd.DataFrame":
        """A row for each input row, with its prediction and its score, or one for each class."""
        import pandas as pd

        if table:
            return super().to_frame(table)
        many = self.task.target == "multiclass"
        names = [f"score_{label}" for label in self.task.labels] if many else ["score"]
        return pd.DataFrame(self.scores, columns=names).assign(predicted=self.predictions or None)


@model
class Witness:
    """A little of one activation, which shows a change of the tokenizer or the config."""

    text: str
    values: list[float]


@model
class ProbeHeader:
    """All that a saved probe needs beside its arrays."""

    format_version: int
    kind: str
    reads: str
    pool: str
    task: TaskInfo
    features: Features | None  # None for a user's own activations
    width: int | None = None  # of those
    witness: Witness | None = None
    sae_as_loaded: str | None = None
    views: list[View] = field(default_factory=list)  # if none, `features.hook` and `pool`
    window: Window | None = None
    threshold: float = 0.5
