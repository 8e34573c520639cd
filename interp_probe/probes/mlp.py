"""The multi-layer perceptron baseline."""

import numpy as np

from interp_probe.probes import network
from interp_probe.probes.base import Candidate, Standardised
from interp_probe.support import threads

SHAPES = [(layers, units) for layers in (1, 2, 3) for units in (16, 32, 64)]
RATES = np.logspace(-4, -2, 5).tolist()
ALPHAS = np.logspace(-5, -2, 5).tolist()
EPOCHS = 1000
# With many rows, later epochs only memorise them. Training then stops after seeing so many.
MANY_ROWS, ROWS_SEEN, LEAST_EPOCHS = 2000, 100_000, 8


class MLPProbe(Standardised):
    """A ReLU network trained with Adam. `draws` is how many candidates a search tries."""

    costly = True

    def __init__(
        self,
        layers: int = 1,
        units: int = 32,
        rate: float = 1e-3,
        alpha: float = 1e-4,
        draws: int = 10,
        seed: int = 42,
    ):
        self.layers = layers
        self.units = units
        self.rate = rate
        self.alpha = alpha
        self.draws = draws
        self.seed = seed

    def fit_head(self, Z: np.ndarray, y: np.ndarray) -> None:
        epochs = EPOCHS if len(y) <= MANY_ROWS else max(ROWS_SEEN // len(y), LEAST_EPOCHS)
        hidden = [self.units] * self.layers
        with threads.fitting(network.BATCH_ROWS):
            layers = network.train(Z, y, hidden, self.rate, self.alpha, epochs, self.seed)
        for number, (weights, bias) in enumerate(layers):
            setattr(self, f"weights{number}_", weights)
            setattr(self, f"bias{number}_", bias)

    def head(self, Z: np.ndarray) -> np.ndarray:
        numbers = range(self.layers + 1)
        layers = [(getattr(self, f"weights{n}_"), getattr(self, f"bias{n}_")) for n in numbers]
        return network.forward(layers, Z)[-1][:, 0].astype(np.float64)

    def candidates(self, rows: int, columns: int) -> list[Candidate]:
        rng = np.random.RandomState(self.seed)
        drawn = []
        for _ in range(self.draws):
            layers, units = SHAPES[rng.randint(len(SHAPES))]
            rate, alpha = RATES[rng.randint(len(RATES))], ALPHAS[rng.randint(len(ALPHAS))]
            drawn.append({"layers": layers, "units": units, "rate": rate, "alpha": alpha})
        return drawn
