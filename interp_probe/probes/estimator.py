"""Any scikit-learn estimator, as a probe."""

from typing import Any

import numpy as np
from scipy.special import logit
from sklearn.base import clone, is_classifier
from sklearn.model_selection import ParameterGrid
from sklearn.utils.validation import has_fit_parameter

from interp_probe.data.dataset import Labels
from interp_probe.errors import InputError, first_line
from interp_probe.probes.base import Candidate, Probe


class EstimatorProbe(Probe):
    """`space` holds the values to search among, by the name of each of the estimator's settings."""

    calibrated = False

    def __init__(self, estimator: Any, space: dict[str, list[Any]] | None = None):
        self.estimator = estimator
        self.space = space

    def features(self, X: Any) -> Any:
        return X

    def fit_head(self, Z: Any, labels: Labels) -> None:
        self.fitted_ = clone(self.estimator)
        weighted = np.ptp(labels.weights) > 0 and has_fit_parameter(self.fitted_, "sample_weight")
        try:
            self.fitted_.fit(Z, labels.y, **{"sample_weight": labels.weights} if weighted else {})
        except (ValueError, TypeError) as error:
            raise InputError(
                f"{type(self.estimator).__name__} could not be fitted: {first_line(error)}\n"
                "Mend its settings, or leave it out of the methods."
            ) from error

    def head(self, Z: Any) -> np.ndarray:
        model = self.fitted_
        if not is_classifier(model):
            return np.ravel(model.predict(Z))
        if hasattr(model, "decision_function"):
            return np.asarray(model.decision_function(Z), float)
        if hasattr(model, "predict_proba"):
            chances = model.predict_proba(Z)
        else:
            chances = model.predict(Z)[:, None] == model.classes_
        chances = np.clip(chances.astype(float), 1e-12, 1 - 1e-12)
        return np.asarray(logit(chances[:, 1]) if chances.shape[1] == 2 else np.log(chances))

    def candidates(self, rows: int, columns: int) -> list[Candidate]:
        grid = ParameterGrid(self.space or {})
        return [{f"estimator__{name}": value for name, value in own.items()} for own in grid]
