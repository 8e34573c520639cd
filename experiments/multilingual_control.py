"""A positive control for `diagnose`: latents on a multilingual encoder do carry over.

    python experiments/multilingual_control.py

Trains a small SAE on English text only, then diagnoses the French shift with it.
"""

from pathlib import Path

import interp_probe

MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
FOLDER = Path("outputs/multilingual-sae")

if not (FOLDER / "run.json").exists():
    options = {"hook": "blocks.11.hook_resid_post", "max_tokens": 64, "width": 2048, "k": 16}
    interp_probe.train_sae(model=MODEL, tokens=400_000, out=FOLDER, **options).show()
interp_probe.diagnose(
    task="66_living-room", sae=FOLDER, pool="max", max_tokens=64, phrase="living room"
).show()
