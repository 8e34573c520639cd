"""The XGBoost baseline."""

import random
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import logit

from interp_probe.errors import InputError, first_line
from interp_probe.probes.base import Candidate, Standardised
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
DRAWS = 10
BINS = 16
# Hundreds of tiny steps grow nearly the same tree again and again. They are merged into fewer
# steps of this size that go as far, which leaves the AUC as it was.
LEAST_RATE = 0.01
LEAST_TREES = 25


class XGBoostProbe(Standardised):
    costly = True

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

    def fit_head(self, Z: np.ndarray, y: np.ndarray) -> None:
        booster = _grow(_binned(Z, y), y, self.get_params())
        self.booster_ = np.frombuffer(booster.save_raw("ubj"), np.uint8)

    def head(self, Z: np.ndarray) -> np.ndarray:
        return _margins(_xgboost().Booster(model_file=bytearray(self.booster_.tobytes())), Z)

    def candidates(self, rows: int, columns: int) -> list[Candidate]:
        rng = random.Random(self.seed)
        return [{name: rng.choice(values) for name, values in SPACE.items()} for _ in range(DRAWS)]

    def trials(
        self, Z: Any, y: np.ndarray, held: Any, candidates: list[Candidate]
    ) -> Iterator[Any]:
        own = threading.local()  # each thread bins the rows once, for all its candidates

        def trial(candidate: Candidate) -> np.ndarray:
            settings = self.get_params() | candidate
            if not _can_split(y, settings):
                return np.full(len(held), logit(y.mean()))
            own.matrix = getattr(own, "matrix", None) or _binned(Z, y)
            return _margins(_grow(own.matrix, y, settings), held)

        return threads.each(trial, candidates, len(y))


def _xgboost() -> Any:
    try:
        import xgboost  # slow to import, and most commands do without it
    except (ValueError, OSError) as error:  # its own error for a library that cannot load
        raise InputError(
            f"XGBoost could not be loaded: {first_line(error)}\nIt needs OpenMP: on macOS, run "
            "`brew install libomp`. Or leave xgboost out of --methods."
        ) from error
    return xgboost


def _threads(y: np.ndarray) -> int:
    return 1 if len(y) < threads.LARGE_ROWS else 0  # 0 is every core


def _binned(Z: np.ndarray, y: np.ndarray) -> Any:
    return _xgboost().QuantileDMatrix(Z, y, max_bin=BINS, nthread=_threads(y))


def _can_split(y: np.ndarray, settings: dict[str, Any]) -> bool:
    # A row weighs at most a quarter, and both children must reach the least weight.
    return bool(len(y) / 4 >= 2 * settings["min_child_weight"])


def _grow(matrix: Any, y: np.ndarray, settings: dict[str, Any]) -> Any:
    settings = settings | {"objective": "binary:logistic", "max_bin": BINS, "nthread": _threads(y)}
    trees = settings.pop("trees")
    distance = trees * settings["learning_rate"]
    trees = min(trees, max(round(distance / LEAST_RATE), LEAST_TREES))
    booster = _xgboost().Booster(settings | {"learning_rate": distance / trees}, [matrix])
    for number in range(trees if _can_split(y, settings) else 1):
        booster.update(matrix, number)
    return booster


def _margins(booster: Any, Z: np.ndarray) -> np.ndarray:
    return np.asarray(booster.inplace_predict(Z, predict_type="margin"), dtype=np.float64)
