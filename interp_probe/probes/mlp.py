"""The multi-layer perceptron baseline."""

import numpy as np
from sklearn.neural_network import MLPClassifier, MLPRegressor

from interp_probe.data.dataset import Labels
from interp_probe.data.targets import Number
from interp_probe.probes.base import Candidate, Standardised, standard_scores
from interp_probe.support import threads

SHAPES = [(layers, units) for layers in (1, 2, 3) for units in (16, 32, 64)]
RATES = np.logspace(-4, -2, 5).tolist()
ALPHAS = np.logspace(-5, -2, 5).tolist()
BATCH_ROWS = 200
# With many rows, later epochs only memorise them. Training then stops after seeing so many.
MANY_ROWS, ROWS_SEEN, LEAST_EPOCHS = 2000, 100_000, 8


class MLPProbe(Standardised):
    """scikit-learn's ReLU network, on standardised [rows, width] input.

    Args:
        layers: How many hidden layers there are.
        units: The width of each.
        rate: Adam's learning rate.
        alpha: The strength of the L2 penalty.
        draws: How many random candidates a search tries.
        seed: Sets the draws, the first weights and the batches.
        epochs: The most passes over the rows.

    Example:
        MLPProbe(layers=2).fit(X, y).predict(X_new)
    """

    costly = True

    def __init__(
        self,
        layers: int = 1,
        units: int = 32,
        rate: float = 1e-3,
        alpha: float = 1e-4,
        draws: int = 10,
        seed: int = 42,
        epochs: int = 1000,
    ):
        self.layers = layers
        self.units = units
        self.rate = rate
        self.alpha = alpha
        self.draws = draws
        self.seed = seed
        self.epochs = epochs

    def fit_head(self, Z: np.ndarray, labels: Labels) -> None:
        is_number, rows = isinstance(labels.target, Number), len(labels)
        y, mean, spread = standard_scores(labels.y) if is_number else (labels.y, 0, 1)
        network = (MLPRegressor if is_number else MLPClassifier)(
            hidden_layer_sizes=[self.units] * self.layers,
            learning_rate_init=self.rate,
            alpha=self.alpha,
            max_iter=self.epochs if rows <= MANY_ROWS else max(ROWS_SEEN // rows, LEAST_EPOCHS),
            random_state=self.seed,
        )
        weights = None if np.ptp(labels.weights) == 0 else labels.weights.astype(np.float32)
        with threads.fitting(BATCH_ROWS):
            network.fit(Z, y.astype(np.float32) if is_number else y, weights)
        network.coefs_[-1] = network.coefs_[-1] * np.float64(spread)
        network.intercepts_[-1] = network.intercepts_[-1] * np.float64(spread) + mean
        for number in range(self.layers + 1):
            setattr(self, f"weights{number}_", network.coefs_[number])
            setattr(self, f"bias{number}_", network.intercepts_[number])

    def head(self, Z: np.ndarray) -> np.ndarray:
        for number in range(self.layers + 1):
            Z = np.maximum(Z, 0) if number else Z
            Z = Z @ getattr(self, f"weights{number}_") + getattr(self, f"bias{number}_")
        return (Z[:, 0] if Z.shape[1] == 1 else Z).astype(np.float64)

    def candidates(self, rows: int, columns: int) -> list[Candidate]:
        rng = np.random.RandomState(self.seed)
        drawn = []
        for _ in range(self.draws):
            layers, units = SHAPES[rng.randint(len(SHAPES))]
            rate, alpha = RATES[rng.randint(len(RATES))], ALPHAS[rng.randint(len(ALPHAS))]
            drawn.append({"layers": layers, "units": units, "rate": rate, "alpha": alpha})
        return drawn
