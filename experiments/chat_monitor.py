"""A monitor from synthetic prompts to real chats: its figures, its threshold, and what it costs.

python experiments/chat_monitor.py FOLDER
"""

import sys
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pandas as pd
import transformers

import interp_probe
from interp_probe.probes import operating
from interp_probe.support import stats

MODEL, RATE = "HuggingFaceTB/SmolLM2-135M-Instruct", 0.01
NEW_TOKENS, ROUNDS = 48, 7

folder = Path(sys.argv[1])
chats = pd.read_json(folder / "stakes_chats.jsonl.gz", lines=True)
control = chats[chats.label == "low-stakes"].sample(frac=0.5, random_state=0)
options = {
    "data": folder / "stakes_train.csv.gz",
    "model": MODEL,
    "positive": "high-stakes",
    "group_column": "pair_id",
    "role": "user",
    "fpr": RATE,
}
for more in ({"shifted": chats}, {"shifted": chats.drop(control.index), "control": control}):
    run = interp_probe.probe(**options, **more, out=tempfile.mkdtemp())
    run.show()

probe, tokenizer = interp_probe.load(run), transformers.AutoTokenizer.from_pretrained(MODEL)
negatives = probe.decision_function(chats.messages[chats.label == "low-stakes"])
halves = [np.array_split(np.random.default_rng(i).permutation(negatives), 2) for i in range(1000)]
rates = [np.mean(new > operating.threshold(own, RATE)) for own, new in halves]
held = np.mean([stats.wilson(rate, len(negatives) // 2)[0] <= RATE for rate in rates])
print(f"Over many control halves, the rate is {np.mean(rates):.2%}, and holds in {held:.0%}.")

model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32")
prompts = [messages[:1] for messages in chats.messages if len(messages[0]["content"]) < 200][:4]
tokenizer.padding_side = "left"
inputs = tokenizer.apply_chat_template(
    prompts, add_generation_prompt=True, padding=True, return_tensors="pt"
)
times, found = [], []
for watched in [True, False] * (ROUNDS + 1):
    start = time.perf_counter()
    with probe.watch(model, tokenizer) if watched else nullcontext([]) as scores:
        model.generate(**inputs, min_new_tokens=NEW_TOKENS, max_new_tokens=NEW_TOKENS)
    found += [own[-1] for own in scores]
    times.append(time.perf_counter() - start)
beside, alone = np.median(np.reshape(times[2:], (-1, 2)), axis=0)
gap = np.abs(found[: len(prompts)] - probe.predict_proba(prompts)[:, 1]).max()
print(f"Generating takes {alone:.2f} s alone, and {beside:.2f} s watched. The gap is {gap:.0e}.")
