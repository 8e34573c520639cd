"""The memory that 5,000 rows need in an SAE of a million latents, beyond its weights.

    python experiments/wide_sae.py [--d-in 64]

Dense latents would take 21 GB. Their size does not depend on --d-in; the time does.
"""

import argparse
import threading
import time

import numpy as np
import psutil
from sae_lens import TopKSAE, TopKSAEConfig

from interp_probe.data.dataset import Labels
from interp_probe.model.sae import Sae
from interp_probe.probes import search
from interp_probe.probes.linear import SparseProbe

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--d-in", type=int, default=64)
d_in = parser.parse_args().d_in

sae = Sae(TopKSAE(TopKSAEConfig(d_in=d_in, d_sae=2**20, k=193)))
rows = np.random.default_rng(0).normal(size=(5000, d_in)).astype(np.float32)
process = psutil.Process()
readings, start = [process.memory_info().rss], time.perf_counter()


def watch():
    while True:
        readings.append(process.memory_info().rss)
        time.sleep(0.005)


threading.Thread(target=watch, daemon=True).start()
search.fit(SparseProbe(128), sae.encode(rows), Labels.of((rows[:, 0] > 0) * 1))
print(
    f"Encoded and probed in {time.perf_counter() - start:.0f} s, with "
    f"{(max(readings) - readings[0]) / 1e6:.0f} MB beyond the weights."
)
