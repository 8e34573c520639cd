"""`predict`: saves a run's probe with all that it needs, and scores new text with it."""

from pathlib import Path

import numpy as np

from interp_probe import records
from interp_probe.activations.sample import SAMPLE_TEXTS
from interp_probe.config import FeatureSettings, PredictSettings
from interp_probe.data.files import load_texts
from interp_probe.data.task import Task
from interp_probe.errors import InputError
from interp_probe.probes.base import Probe
from interp_probe.probes.saving import load_probe, save_probe
from interp_probe.records import Record
from interp_probe.spreadsheet import write_csv
from interp_probe.workbench import Workbench

FILE = "probe.safetensors"
ROWS_AT_ONCE = 20_000
WITNESS_VALUES = 64
LEAST_LIKENESS = 0.98


def save(
    folder: Path, probe: Probe, bench: Workbench, reads: str, settings: FeatureSettings, task: Task
) -> None:
    about = {
        "format_version": records.FORMAT_VERSION,
        "features": bench.to_record() | {"dtype": settings.dtype},
        "reads": reads,
        "pool": settings.pool,
        "task": task.to_record(),
        # A little of one activation shows later whether a model is still the same one.
        "witness": {"text": SAMPLE_TEXTS[0], "values": _witness(bench, SAMPLE_TEXTS[0]).tolist()},
    }
    save_probe(probe, folder / FILE, about)


def run(settings: PredictSettings, folder: Path) -> Record:
    source = records.load(settings.run_dir)
    path = Path(source["run_dir"], FILE)
    if not path.exists():
        raise InputError(
            f"{settings.run_dir} holds no probe. Give the folder of a `probe` or `prune` run."
        )
    if settings.data is None:
        raise InputError("Give the texts to score with --data FILE.")
    column = settings.text_column or source["settings"].get("text_column")
    texts = load_texts(settings.data, column, settings.encoding, or_usual=not settings.text_column)
    probe, about = load_probe(path)
    bench = _reopen(about, settings)

    scores: list[float] = []
    for start in range(0, len(texts), ROWS_AT_ONCE):
        X = bench.features(about["reads"], texts[start : start + ROWS_AT_ONCE], about["pool"])
        scores += probe.predict_proba(X)[:, 1].tolist()
    task = about["task"]
    labels = [task["positive"] if score > 0.5 else task["negative"] for score in scores]
    rows = zip(range(len(texts)), scores, labels, texts, strict=True)
    write_csv(folder / "scores.csv", ["row", "score", "predicted", "text"], rows)
    return {
        "task": task,
        "probe": about["kind"],
        "features": bench.to_record(),
        "scores": scores,
        "first_texts": [text[:200] for text in texts[:20]],
    }


def _reopen(about: Record, settings: PredictSettings) -> Workbench:
    saved = about["features"]
    bench = Workbench(
        settings.model or saved["model"],
        saved["hook"],
        (settings.sae or saved["sae"]) if about["reads"] == "latents" else None,
        settings.device,
        saved["dtype"] if settings.dtype == "auto" else settings.dtype,
        saved["max_tokens"],
        saved["prepend_bos"],
    )
    if bench.source and bench.source.facts.fingerprint != saved["sae_fingerprint"]:
        raise InputError(
            f"{bench.source.name} is not the SAE that this probe was fitted on. Give that one "
            "with --sae."
        )
    then, now = np.array(about["witness"]["values"]), _witness(bench, about["witness"]["text"])
    least = LEAST_LIKENESS * np.linalg.norm(then) * np.linalg.norm(now)
    if len(then) != len(now) or then @ now < least:
        raise InputError(
            f"{bench.checkpoint.name} is not the model that this probe was fitted on "
            f"(revision {saved['revision']}). Give that one with --model."
        )
    return bench


def _witness(bench: Workbench, text: str) -> np.ndarray:
    return np.asarray(bench.dense([text])[0, :WITNESS_VALUES])
