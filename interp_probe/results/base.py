"""How results become JSON and back, and the parts that several of them have.

A field with a default may be missing from the records of earlier releases.
"""

from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, dataclass_transform

from pydantic import JsonValue, TypeAdapter

if TYPE_CHECKING:
    import pandas as pd

    from interp_probe.support.stats import Estimate

Mark = tuple[int, int, float]  # the start, end and strength of a highlight
TargetKind = Literal["binary", "multiclass", "number"]

_adapter: Any = cache(TypeAdapter)


@dataclass_transform(kw_only_default=True, frozen_default=True, field_specifiers=(field,))
def model[T](kind: type[T]) -> type[T]:
    """A frozen dataclass, which pydantic reads and writes."""
    return dataclass(frozen=True, kw_only=True)(kind)


def dump(value: Any) -> Any:
    options = {"by_alias": True, "warnings": False, "fallback": lambda scalar: scalar.item()}
    return _adapter(type(value)).dump_python(value, mode="json", **options)


def parse[T](kind: type[T], stored: Any) -> T:
    parsed: T = _adapter(kind).validate_python(stored)
    return parsed


@model
class Score:
    """A figure with its 95% interval."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, estimate: "Estimate") -> Self:
        return cls(value=estimate.value, low=estimate.low, high=estimate.high)


@model
class Difference:
    """One figure minus another, with its 95% interval."""

    difference: float
    low: float
    high: float

    @classmethod
    def of(cls, estimate: "Estimate") -> Self:
        return cls(difference=estimate.value, low=estimate.low, high=estimate.high)


@model
class Columns:
    """The columns of the data that were read."""

    text: list[str] = field(default_factory=list)  # two for a pair
    chat: bool = False
    activations: str | None = None
    label: str | None = None
    group: str | None = None
    slice: str | None = None


@model
class TaskInfo:
    name: str
    description: str | None
    positive: str | None  # None for many classes, or numbers
    negative: str | None
    rows: int
    shift: str | None
    target: TargetKind = "binary"
    labels: list[str] = field(default_factory=list)  # the classes, in the order of any scores
    columns: Columns | None = None


@model
class Sizes:
    train: int
    test: int
    shifted: int


@model
class Features:
    """Where the activations came from."""

    model: str
    revision: str | None
    hook: str
    sae: str | None
    sae_fingerprint: str | None
    max_tokens: int | None  # None if texts were read whole
    prepend_bos: bool
    device: str
    dtype: str
    files: str | None = None  # changes when any file of the model does
    weights: str | None = None  # a digest of those that the hook depends on; none before 0.3.0
    role: str | None = None
    adapter: str | None = None


@model
class CutTexts:
    cut: int
    of: int
    tokens: int

    @classmethod
    def total(cls, cuts: list[Self]) -> Self | None:
        if not cuts:
            return None
        return cls(cut=sum(c.cut for c in cuts), of=sum(c.of for c in cuts), tokens=cuts[0].tokens)


@model
class LLMUsage:
    calls: int
    cached: int
    input_tokens: int
    output_tokens: int
    failures: int
    problems: dict[str, int]
    cost: float | None
    estimated: int = 0
    cached_tokens: int = 0


@model
class Slice:
    """The rows that share one value of the slice column. What does not apply is None."""

    part: Literal["test", "shifted", "data"]
    value: str
    rows: int
    worst: bool = False
    accuracy: Score | None = None
    auc: Score | None = None
    error: Score | None = None  # the mean absolute error of a number
    flagged: Score | None = None  # the share of labels that an audit doubts
    predicted: dict[str, Score] | None = None  # each class's share, or the mean of a number


@model
class Result:
    """What any run may have."""

    TABLE: ClassVar[str] = ""

    task: TaskInfo | None = None
    split: Sizes | None = None
    features: Features | None = None
    cut_texts: CutTexts | None = None
    interpreter: str = "local"
    llm: LLMUsage | None = None
    slices: list[Slice] = field(default_factory=list)
    policy: dict[str, float] = field(default_factory=dict)  # the thresholds behind the verdicts
    notes: list[str] = field(default_factory=list)
    error: str | None = None

    def to_frame(self, table: str | None = None) -> "pd.DataFrame":
        """One of the result's lists as a pandas DataFrame, with a row for each item.

        Args:
            table: The name of the list, such as "slices". The default is the main one: a
                comparison's methods, a pruning's latents, an audit's findings.

        Example:
            run.to_frame().sort_values("test_auc")
        """
        import pandas as pd

        rows = getattr(self, table or self.TABLE, None)
        if not isinstance(rows, list):
            names = [name for name, value in vars(self).items() if isinstance(value, list)]
            raise ValueError(f"There is no table {table!r}. Choose from {names}.")
        flat = [own if isinstance(own := dump(row), dict) else {table: own} for row in rows]
        return pd.json_normalize(flat, max_level=1)


@model
class Header:
    """How a run was made."""

    format_version: int
    command: str
    run_dir: str | None
    created: str
    seed: int | None
    settings: dict[str, JsonValue]
    inputs: dict[str, str | None]
    versions: dict[str, str]
    status: Literal["complete", "partial", "failed", "estimate"] = "complete"


class Stored(Header, Result):
    """A whole record."""
