"""The mean validation AUC of each probe on noise, which should be a half.

python experiments/noise_validation.py
"""

import numpy as np

from interp_probe.data.dataset import Labels
from interp_probe.probes import search
from interp_probe.probes.registry import PROBES

DRAWS, ROWS, COLUMNS = 200, 120, 40

y = Labels.of(np.arange(ROWS) % 2)
for name in ("logistic", "pca", "knn", "sae", "xgboost", "mlp"):
    rng, probe = np.random.default_rng(0), PROBES[name].build()
    draws = DRAWS // 4 if probe.costly else DRAWS
    aucs = [search.fit(probe, rng.normal(size=(ROWS, COLUMNS)), y).validation for _ in range(draws)]
    print(f"| {name} | {np.mean(aucs):.3f} ± {2 * np.std(aucs) / draws**0.5:.3f} |", flush=True)
