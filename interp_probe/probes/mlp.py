"""The multi-layer perceptron baseline."""

import warnings

import numpy as np

from interp_probe.probes.base import Candidate, Standardised

SHAPES = [(layers, units) for layers in (1, 2, 3) for units in (16, 32, 64)]
RATES = np.logspace(-4, -2, 5).tolist()
ALPHAS = np.logspace(-5, -2, 5).tolist()
INTERRUPTED = "Training interrupted"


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
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.neural_network import MLPClassifier

        network = MLPClassifier(
            (self.units,) * self.layers,
            learning_rate_init=self.rate,
            alpha=self.alpha,
            max_iter=1000,
            random_state=self.seed,
        )
        with warnings.catch_warnings():
            # The cap on epochs is part of the method: validation judges the result.
            warnings.simplefilter("ignore", ConvergenceWarning)
            # scikit-learn swallows Ctrl-C, and would hand back a half-trained network.
            warnings.filterwarnings("error", INTERRUPTED)
            try:
                network.fit(Z, y)
            except UserWarning as warning:
                raise KeyboardInterrupt if INTERRUPTED in str(warning) else warning from None
        for layer, (weights, bias) in enumerate(
            zip(network.coefs_, network.intercepts_, strict=True)
        ):
            setattr(self, f"weights{layer}_", weights)
            setattr(self, f"bias{layer}_", bias)

    def head(self, Z: np.ndarray) -> np.ndarray:
        for layer in range(self.layers + 1):
            Z = np.maximum(Z, 0) if layer else Z
            Z = Z @ getattr(self, f"weights{layer}_") + getattr(self, f"bias{layer}_")
        return Z[:, 0].astype(np.float64)

    def candidates(self, rows: int, columns: int) -> list[Candidate]:
        rng = np.random.RandomState(self.seed)
        drawn = []
        for _ in range(self.draws):
            layers, units = SHAPES[rng.randint(len(SHAPES))]
            rate, alpha = RATES[rng.randint(len(RATES))], ALPHAS[rng.randint(len(ALPHAS))]
            drawn.append({"layers": layers, "units": units, "rate": rate, "alpha": alpha})
        return drawn
