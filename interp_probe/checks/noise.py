"""Stacks the views' held-out scores into the chance that each label is wrong.

The model has two steps: a text has a true class, which the scores predict; then that class is
written down as a label, sometimes wrongly, at a rate that may differ between classes.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

# Where the scores are weak, the data cannot tell a wrong label from a hard row. The rates then
# stay near this guess, which counts for as much as so many rows.
USUAL_ERROR_RATE = 0.03
USUAL_ROWS = 30
WEIGHT_PENALTY = 0.1


@dataclass(frozen=True)
class NoiseModel:
    belief: np.ndarray  # [texts, classes]: the true class, going by the text alone
    confusion: np.ndarray  # [true class, label]

    def posterior(self, votes: np.ndarray) -> np.ndarray:
        """The true class, given also the [texts, classes] counts of the labels."""
        return np.asarray(
            softmax(np.log(self.belief + 1e-30) + votes @ np.log(self.confusion).T, axis=1)
        )


def fit(scores: np.ndarray, y: np.ndarray) -> NoiseModel:
    """`scores` is [views, texts, classes]. Each view gets one weight, which cannot be negative."""
    views, rows, classes = scores.shape
    scores = scores.astype(np.float64) / (scores.std() + 1e-12)
    own = np.eye(classes)
    usual = own * (1 - USUAL_ERROR_RATE) + (1 - own) * USUAL_ERROR_RATE / (classes - 1)
    labels = own[y]

    def unpack(theta: np.ndarray) -> NoiseModel:
        weights, bias, confusion = np.split(theta, [views, views + classes])
        belief = softmax(np.tensordot(weights, scores, 1) + bias, axis=1)
        return NoiseModel(belief, softmax(confusion.reshape(classes, classes), axis=1))

    def loss(theta: np.ndarray) -> tuple[float, np.ndarray]:
        model, weights = unpack(theta), theta[:views]
        joint = model.belief * model.confusion.T[y]
        likelihood = joint.sum(axis=1)
        posterior = joint / likelihood[:, None]
        slack, counts = model.belief - posterior, posterior.T @ labels + USUAL_ROWS * usual
        value = -np.log(likelihood).sum() - USUAL_ROWS * (usual * np.log(model.confusion)).sum()
        gradient = [
            np.tensordot(scores, slack, 2) + 2 * WEIGHT_PENALTY * weights,
            slack.sum(axis=0),
            (model.confusion * counts.sum(axis=1, keepdims=True) - counts).ravel(),
        ]
        return float(value + WEIGHT_PENALTY * weights @ weights), np.concatenate(gradient)

    start = np.concatenate(
        [np.full(views, 1 / views), np.log(labels.mean(axis=0) + 1 / rows), np.log(usual).ravel()]
    )
    bounds = [(0, None)] * views + [(-20, 20)] * (len(start) - views)
    return unpack(minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds).x)
