"""Probes that read every token. X holds one [tokens, width] array for each text."""

from typing import Any, Self

import numpy as np
from scipy.special import expit

from interp_probe.data.dataset import Labels
from interp_probe.probes.adam import Adam
from interp_probe.probes.base import Probe
from interp_probe.probes.linear import LinearProbe, principal_axes

HOLDOUT = 0.2
PATIENCE = 100  # steps without a better holdout loss


class AttentionProbe(Probe):
    """A softmax over the tokens of x·q weights the values x·v."""

    def __init__(self, rate: float = 1e-4, steps: int = 1000, seed: int = 42):
        self.rate = rate
        self.steps = steps
        self.seed = seed

    def features(self, X: Any) -> Any:
        return X

    def fit_head(self, Z: Any, labels: Labels) -> None:
        rng, y = np.random.default_rng(self.seed), labels.y
        tokens, starts = _flatten(Z)
        held = np.zeros(len(y), bool)
        held[rng.permutation(len(y))[: int(HOLDOUT * len(y))]] = True
        judged = held if held.any() else ~held
        shares = labels.weights * ~held / (labels.weights @ ~held)
        # The query, the value, then the bias.
        theta = np.append(rng.normal(0, 1e-3, 2 * tokens.shape[1]), 0).astype(np.float32)
        adam = Adam(theta, self.rate)
        best_loss, best_step = np.inf, 0
        for step in range(1, self.steps + 1):
            margins, slopes = _attend(tokens, starts, theta)
            loss = np.logaddexp(0, (1 - 2 * y) * margins) @ (labels.weights * judged)
            if loss < best_loss:
                best_loss, best_step, self.theta_ = loss, step, theta.copy()
            if step - best_step > PATIENCE:
                break
            residual = ((expit(margins) - y) * shares).astype(np.float32)
            slopes *= np.repeat(residual, np.diff(starts, append=len(tokens)))
            adam.step(np.append(slopes @ tokens, residual.sum()))

    def head(self, Z: Any) -> np.ndarray:
        return _attend(*_flatten(Z), self.theta_)[0].astype(np.float64)


def _flatten(X: Any) -> tuple[np.ndarray, np.ndarray]:
    """All tokens in one matrix, and where each text starts. An empty text gets a zero token."""
    texts = [text if len(text) else np.zeros((1, text.shape[1])) for text in X]
    return np.concatenate(texts, dtype=np.float32), np.cumsum([0, *map(len, texts[:-1])])


def _attend(tokens: np.ndarray, starts: np.ndarray, theta: np.ndarray) -> tuple[Any, Any]:
    """Each text's log-odds, and their slopes in each token's query score and value."""
    lengths = np.diff(starts, append=len(tokens))
    scores, values = theta[:-1].reshape(2, -1) @ tokens.T
    weights = np.exp(scores - np.repeat(np.maximum.reduceat(scores, starts), lengths))
    weights /= np.repeat(np.add.reduceat(weights, starts), lengths)
    pooled = np.add.reduceat(weights * values, starts)
    return pooled + theta[-1], np.stack([weights * (values - np.repeat(pooled, lengths)), weights])


class ConcatProbe(LinearProbe):
    """L1 logistic regression on a few principal components of each position, from the end."""

    def __init__(self, components: int = 20, C: float = 1.0):
        self.components = components
        self.C = C

    def fit_features(self, X: Any, labels: Labels) -> Self:
        tokens, _ = _flatten(X)
        self.mean_ = tokens.mean(axis=0)
        tokens -= self.mean_
        self.axes_ = principal_axes(tokens, self.components)
        self.positions_ = np.array([max(map(len, X))])
        return self

    def features(self, X: Any) -> np.ndarray:
        table = np.zeros((len(X), self.positions_[0], self.axes_.shape[1]), np.float32)
        for row, text in zip(table, X, strict=True):
            last = text[::-1][: len(row)]
            row[: len(last)] = (last - self.mean_) @ self.axes_
        return table.reshape(len(X), -1)
