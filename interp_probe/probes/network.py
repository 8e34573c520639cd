"""Trains a small ReLU network with Adam.

The draws, the batches and the stopping rule are those of the paper's `MLPClassifier`, which spends
three quarters of its time outside the matrix products at these sizes.
"""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy.special import expit

from interp_probe.probes.adam import Adam

Layer = tuple[np.ndarray, np.ndarray]  # [inputs, outputs] weights, and a bias

BATCH_ROWS = 200
# Training ends when so many epochs in a row have failed to lower the loss by this much.
PATIENCE, TOLERANCE = 11, 1e-4


def forward(layers: Sequence[Layer], Z: np.ndarray) -> list[np.ndarray]:
    """Each layer's input, then the log-odds as a column."""
    values = [Z]
    for number, (weights, bias) in enumerate(layers, 1):
        out = values[-1] @ weights
        out += bias
        values.append(out if number == len(layers) else np.maximum(out, 0, out=out))
    return values


def train(
    Z: np.ndarray,
    y: np.ndarray,
    hidden: Sequence[int],
    rate: float,
    alpha: float,
    epochs: int,
    seed: int,
) -> list[Layer]:
    """`alpha` is the L2 penalty on the weights, for each batch."""
    rng, shapes = np.random.RandomState(seed), list(pairwise([Z.shape[1], *hidden, 1]))
    # The layers are views of one vector, weights first, so that a step is a few operations.
    penalised = sum(inputs * outputs for inputs, outputs in shapes)
    theta, gradient = np.zeros((2, penalised + sum(hidden) + 1), np.float32)
    layers, slopes, weights = _views(theta, shapes), _views(gradient, shapes), theta[:penalised]
    for shape, layer in zip(shapes, layers, strict=True):
        for values in layer:
            values[:] = rng.uniform(-1, 1, values.shape) * math.sqrt(6 / sum(shape))

    target, order = y.astype(np.float32)[:, None], np.arange(len(y))
    adam, stalled, best = Adam(theta, rate), 0, math.inf
    for _ in range(epochs):
        rng.shuffle(order)
        loss = 0.0
        for start in range(0, len(y), BATCH_ROWS):
            rows = order[start : start + BATCH_ROWS]
            loss += _backward(layers, slopes, Z[rows], target[rows])
            loss += alpha / 2 * float(weights @ weights)
            gradient[:penalised] += alpha / len(rows) * weights
            adam.step(gradient)
        stalled = stalled + 1 if loss > best - TOLERANCE * len(y) else 0
        best = min(best, loss)
        if stalled == PATIENCE:
            break
    return layers


def _views(vector: np.ndarray, shapes: list[tuple[int, int]]) -> list[Layer]:
    sizes = [math.prod(shape) for shape in shapes] + [outputs for _, outputs in shapes]
    parts = np.split(vector, np.cumsum(sizes)[:-1])
    return [(parts[i].reshape(shape), parts[len(shapes) + i]) for i, shape in enumerate(shapes)]


def _backward(layers: list[Layer], slopes: list[Layer], Z: np.ndarray, y: np.ndarray) -> float:
    """Write the mean loss's gradient into `slopes`, and return the summed loss."""
    *inputs, margins = forward(layers, Z)
    error = (expit(margins) - y) / len(y)
    for number in reversed(range(len(layers))):
        np.matmul(inputs[number].T, error, out=slopes[number][0])
        error.sum(axis=0, out=slopes[number][1])
        if number:
            error = np.dot(error, layers[number][0].T)
            error *= inputs[number] > 0
    return float(np.logaddexp(0, (1 - 2 * y) * margins).sum())
