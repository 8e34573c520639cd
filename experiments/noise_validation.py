"""The mean validation AUC of each probe on noise, which should be a half.

python experiments/noise_validation.py
"""

import numpy as np

from interp_probe.probes import search
from interp_probe.probes.saving import KINDS

DRAWS, ROWS, COLUMNS = 200, 120, 40

y = np.arange(ROWS) % 2
for name in ("logistic", "pca", "knn", "sae", "xgboost", "mlp"):
    rng, probe = np.random.default_rng(0), KINDS[name]()
    draws = DRAWS // 4 if probe.costly else DRAWS
    aucs = [search.fit(probe, rng.normal(size=(ROWS, COLUMNS)), y).val_auc for _ in range(draws)]
    print(f"| {name} | {np.mean(aucs):.3f} ± {2 * np.std(aucs) / draws**0.5:.3f} |", flush=True)
