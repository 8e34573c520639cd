"""Stacks the views' held-out scores into the chance that each label is wrong.

The rows under each label are a mixture of the true classes, which the scores tell apart. The prior
is on that mixture, so a label starts as likely to be right in a rare class as in a common one.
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
    # [texts, classes]: the true class by the text alone, were the classes equally common.
    belief: np.ndarray
    mixture: np.ndarray  # [label, true class]

    def weighing(self, log_odds: np.ndarray) -> NoiseModel:
        """With [texts, classes] evidence from elsewhere."""
        return NoiseModel(softmax(np.log(self.belief + 1e-30) + log_odds, axis=1), self.mixture)

    def posterior(self, votes: np.ndarray) -> np.ndarray:
        """The true class, given also the [texts, classes] counts of the labels."""
        return np.asarray(
            softmax(np.log(self.belief + 1e-30) + votes @ np.log(self.mixture), axis=1)
        )


def fit(scores: np.ndarray, y: np.ndarray) -> NoiseModel:
    """`scores` is [views, texts, classes]. Each view gets one weight, which cannot be negative."""
    views, _, classes = scores.shape
    scores = scores.astype(np.float64) / (scores.std() + 1e-12)
    own = np.eye(classes)
    usual = own * (1 - USUAL_ERROR_RATE) + (1 - own) * USUAL_ERROR_RATE / (classes - 1)
    labels = own[y]
    sizes = labels.sum(axis=0)

    def unpack(theta: np.ndarray) -> NoiseModel:
        weights, bias, mixture = np.split(theta, [views, views + classes])
        belief = softmax(np.tensordot(weights, scores, 1) + bias, axis=1)
        return NoiseModel(belief, softmax(mixture.reshape(classes, classes), axis=1))

    def loss(theta: np.ndarray) -> tuple[float, np.ndarray]:
        """Minus the log of P(label | text), with the priors."""
        model, weights = unpack(theta), theta[:views]
        joint, totals = model.belief * model.mixture[y], sizes @ model.mixture
        likelihood, scale = joint.sum(axis=1), model.belief @ totals
        posterior, relative = joint / likelihood[:, None], model.belief / scale[:, None]
        slack = relative * totals - posterior
        expected = sizes[:, None] * model.mixture * relative.sum(axis=0)
        counts = labels.T @ posterior - expected + USUAL_ROWS * usual
        value = (
            np.log(scale / likelihood).sum() - USUAL_ROWS * (usual * np.log(model.mixture)).sum()
        )
        gradient = [
            np.tensordot(scores, slack, 2) + 2 * WEIGHT_PENALTY * weights,
            slack.sum(axis=0),
            (model.mixture * counts.sum(axis=1, keepdims=True) - counts).ravel(),
        ]
        return float(value + WEIGHT_PENALTY * weights @ weights), np.concatenate(gradient)

    start = np.concatenate([np.full(views, 1 / views), np.zeros(classes), np.log(usual).ravel()])
    bounds = [(0, None)] * views + [(-20, 20)] * (len(start) - views)
    return unpack(minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds).x)
