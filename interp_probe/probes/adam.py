"""Adam on one NumPy vector, since a warm run imports no torch."""

import math

import numpy as np

DECAYS = (0.9, 0.999)


class Adam:
    """Updates `theta` in place. It keeps decaying sums, which cost less than averages."""

    def __init__(self, theta: np.ndarray, rate: float):
        self.theta, self.rate, self.steps = theta, rate, 0
        self.sum, self.squares = np.zeros_like(theta), np.zeros_like(theta)

    def step(self, gradient: np.ndarray) -> None:
        """`gradient` is overwritten."""
        first, second = DECAYS
        self.steps += 1
        self.sum *= first
        self.sum += gradient
        self.squares *= second
        self.squares += np.square(gradient, out=gradient)
        np.sqrt(self.squares, out=gradient)
        gradient += 1e-8 / math.sqrt(1 - second)
        np.divide(self.sum, gradient, out=gradient)
        size = self.rate * (1 - first) / (1 - first**self.steps)
        gradient *= size * math.sqrt((1 - second**self.steps) / (1 - second))
        self.theta -= gradient
