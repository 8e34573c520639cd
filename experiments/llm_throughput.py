"""Describes and scores 128 latents against a server on loopback that takes a second to answer.

python experiments/llm_throughput.py
"""

import sys
import tempfile
import time
from pathlib import Path

import interp_probe

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from mock_llm import MockLLM  # noqa: E402

mock = MockLLM("openai")
respond = mock.respond
mock.respond = lambda body: time.sleep(1) or respond(body)
with mock.serve() as url, tempfile.TemporaryDirectory() as out:
    interp_probe.explain(task=66, k=128, out=f"{out}/local")  # the activations are not the point
    start = time.perf_counter()
    run = interp_probe.explain(task=66, k=128, llm=mock.name, base_url=url, out=f"{out}/llm")
print(
    f"{run['llm']['calls']} calls for {len(run['latents'])} latents in "
    f"{time.perf_counter() - start:.1f} s"
)
