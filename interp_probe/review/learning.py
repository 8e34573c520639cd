"""Learns each row's true class from the rows that a reviewer has read."""

import numpy as np
from scipy import linalg
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

PRIOR = 2.0  # how firmly the weights keep to those that were used before any answer
PENALTY = 1.0  # of the kernel ridge regression on the answers
MOST_ROWS = 3000  # that it learns from


def true_classes(
    posterior: np.ndarray,
    labels: np.ndarray,
    meanings: np.ndarray,
    answers: dict[int, int],
    opinions: list[np.ndarray],
) -> np.ndarray:
    """[rows, classes]: calibrated chances, by a conditional logit model of the answers.

    It reweighs the `posterior` from before the review, the given label, other `opinions` of shape
    [rows, classes], and the answers on texts that have like `meanings`, which are of unit length.
    Rows were drawn by such evidence alone, so the sample's tilt biases nothing.
    """
    rows, truth = (np.array(list(own), int) for own in (answers, answers.values()))
    eye = np.eye(posterior.shape[1])
    before = np.log(posterior.clip(1e-4))
    surprise = eye[truth] - posterior[rows]
    nearby = _spread(meanings, rows[:MOST_ROWS], surprise[:MOST_ROWS])
    table = np.stack([before, eye[labels], 10 * nearby, *opinions])
    start = np.eye(len(table))[0]

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        chances = log_softmax(np.tensordot(weights, table[:, rows], 1), axis=1)
        slope = np.tensordot(table[:, rows], np.exp(chances) - eye[truth], 2)
        away = weights - start
        return PRIOR * away @ away - (chances * eye[truth]).sum(), slope + 2 * PRIOR * away

    chances = softmax(np.tensordot(minimize(loss, start, jac=True).x, table, 1), axis=1)
    chances[rows] = eye[truth]
    return np.asarray(chances)


def _spread(meanings: np.ndarray, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Kernel ridge regression from some rows to all. Those rows are each left out of their own."""
    kernel = np.exp(2 * (meanings @ meanings[rows].T - 1))
    inverse = linalg.inv(kernel[rows] + PENALTY * np.eye(len(rows)))
    weights = inverse @ values
    spread = kernel @ weights
    spread[rows] = values - weights / inverse.diagonal()[:, None]
    return np.asarray(spread)
