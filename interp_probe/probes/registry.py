"""The probes that `--methods` can name. One `register` makes a probe run, compete and save."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, Literal

from sklearn.base import is_classifier, is_regressor

from interp_probe.errors import InputError, suggest
from interp_probe.probes.base import Probe
from interp_probe.probes.estimator import EstimatorProbe
from interp_probe.probes.linear import (
    LogisticProbe,
    MeanDifferenceProbe,
    PCAProbe,
    RidgeProbe,
    SparseProbe,
)
from interp_probe.probes.mlp import MLPProbe
from interp_probe.probes.neighbours import KNNProbe
from interp_probe.probes.sequence import AttentionProbe, ConcatProbe
from interp_probe.probes.stack import StackProbe
from interp_probe.probes.trees import XGBoostProbe
from interp_probe.probes.words import TfidfProbe
from interp_probe.results.base import TargetKind

Reads = Literal["dense", "latents", "sequences", "texts"]
CLASSES: tuple[TargetKind, ...] = ("binary", "multiclass")


@dataclass(frozen=True)
class ProbeSpec:
    name: str  # it is in users' saved probes, so it never changes
    factory: Callable[[], Any]  # makes a `Probe`, or any scikit-learn estimator
    reads: Reads = "dense"
    targets: Collection[TargetKind] = (*CLASSES, "number")
    space: dict[str, list[Any]] | None = None  # for an estimator; a `Probe` has its `candidates`

    def build(self, **settings: Any) -> Probe:
        """A probe, with whichever of these settings it has."""
        made = self.factory()
        if not isinstance(made, Probe):
            return EstimatorProbe(made, self.space)
        return made.set_params(**{k: v for k, v in settings.items() if k in made.get_params()})

    @property
    def saveable(self) -> bool:
        """Whether it learns arrays alone. Anything else would need a pickle."""
        return self.reads != "texts" and not isinstance(self.build(), EstimatorProbe)


PROBES: dict[str, ProbeSpec] = {}  # simplest first, which is how the quiver breaks ties


def register(spec: ProbeSpec) -> None:
    if PROBES.setdefault(spec.name, spec) is not spec:
        raise ValueError(f"There is a probe named {spec.name!r} already.")


def find(method: Any) -> ProbeSpec:
    """The probe of this name, or one for a user's own estimator."""
    if isinstance(method, str):
        if method not in PROBES:
            near = suggest(method, PROBES)
            raise InputError(f"There is no method {method!r}.{near} Choose from {list(PROBES)}.")
        return PROBES[method]
    if not hasattr(method, "__sklearn_tags__") or isinstance(method, type):
        raise InputError(
            f"{method!r} is not a method. Give a name, or a scikit-learn estimator such as "
            "LinearSVC()."
        )
    targets = CLASSES if is_classifier(method) else ("number",) if is_regressor(method) else ()
    return ProbeSpec(type(method).__name__, lambda: EstimatorProbe(method), targets=targets)


register(ProbeSpec("logistic", LogisticProbe, targets=CLASSES))
register(ProbeSpec("ridge", RidgeProbe, targets=["number"]))
register(ProbeSpec("stack", StackProbe))
register(ProbeSpec("mean_difference", MeanDifferenceProbe, targets=["binary"]))
register(ProbeSpec("pca", PCAProbe))
register(ProbeSpec("knn", KNNProbe))
register(ProbeSpec("xgboost", XGBoostProbe))
register(ProbeSpec("mlp", MLPProbe))
register(ProbeSpec("attention", AttentionProbe, "sequences", ["binary"]))
register(ProbeSpec("concat", ConcatProbe, "sequences"))
register(ProbeSpec("sae", SparseProbe, "latents"))
register(ProbeSpec("tfidf", TfidfProbe, "texts"))


def linear(kind: TargetKind) -> ProbeSpec:
    """The plain linear probe for a kind of target."""
    return PROBES["ridge" if kind == "number" else "logistic"]
