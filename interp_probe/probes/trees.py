"""The XGBoost baseline."""

import random
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np

from interp_probe.data.dataset import Labels
from interp_probe.data.targets import Number
from interp_probe.errors import InputError, first_line
from interp_probe.probes.base import Candidate, Standardised, standard_scores
from interp_probe.support import threads

# The paper's space. Drawing from it in this order gives the same ten candidates as its code.
SPACE: dict[str, list[Any]] = {
    "trees": [50, 100, 150, 200, 250],
    "max_depth": [2, 3, 4, 5],
    "learning_rate": np.logspace(-3, -1, 10).tolist(),
    "subsample": np.linspace(0.7, 1, 5).tolist(),
    "colsample_bytree": np.linspace(0.7, 1, 5).tolist(),
    "reg_alpha": np.logspace(-3, 1, 10).tolist(),
    "reg_lambda": np.logspace(-3, 1, 10).tolist(),
    "min_child_weight": list(range(1, 10)),
}
OBJECTIVES = {
    "binary": "binary:logistic",
    "multiclass": "multi:softprob",
    "number": "reg:squarederror",
}
DRAWS = 10
BINS = 16
# Hundreds of tiny steps grow nearly the same tree again and again. They are merged into fewer
# steps of this size that go as far, which leaves the AUC as it was.
LEAST_RATE = 0.01
LEAST_TREES = 25


class XGBoostProbe(Standardised):
    """Gradient-boosted trees, on standardised [rows, width] input.

    Args:
        trees: How many rounds of boosting there are. The other arguments are XGBoost's own.

    Example:
        XGBoostProbe(trees=50, max_depth=3).fit(X, y).predict(X_new)
    """

    costly = True
    units_ = np.array(
        [0.0, 1.0]
    )  # the mean and spread of a number, whose standard scores it learns

    def __init__(
        self,
        trees: int = 100,
        max_depth: int = 6,
        learning_rate: float = 0.3,
        subsample: float = 1.0,
        colsample_bytree: float = 1.0,
        reg_alpha: float = 0.0,
        reg_lambda: float = 1.0,
        min_child_weight: float = 1.0,
        seed: int = 42,
    ):
        self.trees = trees
        self.max_depth = max_depth
        self.learning_rate = learning_rate
        self.subsample = subsample
        self.colsample_bytree = colsample_bytree
        self.reg_alpha = reg_alpha
        self.reg_lambda = reg_lambda
        self.min_child_weight = min_child_weight
        self.seed = seed

    def fit_head(self, Z: np.ndarray, labels: Labels) -> None:
        matrix, self.units_ = _binned(Z, labels)
        booster = _grow(matrix, labels, self.get_params())
        self.booster_ = np.frombuffer(booster.save_raw("ubj"), np.uint8)

    def head(self, Z: np.ndarray) -> np.ndarray:
        booster = _xgboost().Booster(model_file=bytearray(self.booster_.tobytes()))
        return _margins(booster, Z, self.units_)

    def candidates(self, rows: int, columns: int) -> list[Candidate]:
        rng = random.Random(self.seed)
        return [{name: rng.choice(values) for name, values in SPACE.items()} for _ in range(DRAWS)]

    def trials(
        self, Z: Any, labels: Labels, held: Any, candidates: list[Candidate]
    ) -> Iterator[Any]:
        own = threading.local()  # each thread bins the rows once, for all its candidates

        def trial(candidate: Candidate) -> np.ndarray:
            matrix, units = own.binned = getattr(own, "binned", None) or _binned(Z, labels)
            return _margins(_grow(matrix, labels, self.get_params() | candidate), held, units)

        return threads.each(trial, candidates, len(labels))


def _xgboost() -> Any:
    try:
        import xgboost  # slow to import, and most commands do without it
    except (ValueError, OSError) as error:  # its own error for a library that cannot load
        raise InputError(
            f"XGBoost could not be loaded: {first_line(error)}\nIt needs OpenMP: on macOS, run "
            "`brew install libomp`. Or leave xgboost out of --methods."
        ) from error
    return xgboost


def _threads(labels: Labels) -> int:
    return 1 if len(labels) < threads.LARGE_ROWS else 0  # 0 is every core


def _binned(Z: np.ndarray, labels: Labels) -> tuple[Any, np.ndarray]:
    y, *units = (
        standard_scores(labels.y) if isinstance(labels.target, Number) else (labels.y, 0.0, 1.0)
    )
    weights = None if np.ptp(labels.weights) == 0 else labels.weights
    options = {"weight": weights, "max_bin": BINS, "nthread": _threads(labels)}
    return _xgboost().QuantileDMatrix(Z, y, **options), np.array(units)


def _grow(matrix: Any, labels: Labels, settings: dict[str, Any]) -> Any:
    kind = labels.target.kind
    settings = settings | {
        "objective": OBJECTIVES[kind],
        "max_bin": BINS,
        "nthread": _threads(labels),
    }
    if kind == "multiclass":
        settings["num_class"] = len(labels.target.classes)
    trees = settings.pop("trees")
    distance = trees * settings["learning_rate"]
    trees = min(trees, max(round(distance / LEAST_RATE), LEAST_TREES))
    booster = _xgboost().Booster(settings | {"learning_rate": distance / trees}, [matrix])
    # Of two classes, a row weighs at most a quarter, and both children must reach the least weight.
    can_split = kind != "binary" or labels.weights.sum() / 4 >= 2 * settings["min_child_weight"]
    for number in range(trees if can_split else 1):
        booster.update(matrix, number)
    return booster


def _margins(booster: Any, Z: np.ndarray, units: np.ndarray) -> np.ndarray:
    return np.asarray(booster.inplace_predict(Z, predict_type="margin") * units[1] + units[0])
