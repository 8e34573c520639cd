"""`predict`: saves a run's probe with all that it needs, and scores new text with it."""

from pathlib import Path

import numpy as np

from interp_probe.config import FeatureSettings, PredictSettings
from interp_probe.data.dataset import Task
from interp_probe.data.files import load_texts
from interp_probe.errors import InputError
from interp_probe.model.extractor import Extractor
from interp_probe.model.sample import WITNESS_TEXT, WITNESS_VALUES
from interp_probe.probes.base import Probe
from interp_probe.probes.saving import load_probe, save_probe
from interp_probe.runs import records
from interp_probe.runs.records import Record
from interp_probe.runs.spreadsheet import write_csv

FILE = "probe.safetensors"
ROWS_AT_ONCE = 20_000
# Relative errors of an activation that rounding accounts for.
FLOAT32_ON_CPU, FLOAT32_ANYWHERE, HALF_PRECISION = 1e-4, 1e-3, 4e-3


def save(
    folder: Path,
    probe: Probe,
    extractor: Extractor,
    reads: str,
    settings: FeatureSettings,
    task: Task,
) -> None:
    about = {
        "format_version": records.FORMAT_VERSION,
        "features": extractor.to_record() | {"dtype": settings.dtype},
        "reads": reads,
        "pool": settings.pool,
        "task": task.to_record(),
        # A little of one activation shows a change of the tokenizer or the config.
        "witness": {
            "text": WITNESS_TEXT,
            "values": extractor.runner.facts["witness"][extractor.hook],
        },
        "sae_as_loaded": extractor.source and extractor.source.facts.as_loaded,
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
    extractor = _reopen(about, settings)
    _check_sae(extractor, about)
    _check_model(extractor, about, source.get("features") or about["features"])

    scores: list[float] = []
    for start in range(0, len(texts), ROWS_AT_ONCE):
        X = extractor.features(about["reads"], texts[start : start + ROWS_AT_ONCE], about["pool"])
        scores += probe.predict_proba(X)[:, 1].tolist()
    task = about["task"]
    labels = [task["positive"] if score > 0.5 else task["negative"] for score in scores]
    rows = zip(range(len(texts)), scores, labels, texts, strict=True)
    write_csv(folder / "scores.csv", ["row", "score", "predicted", "text"], rows)
    return {
        "task": task,
        "probe": about["kind"],
        "features": extractor.to_record(),
        "cut_texts": extractor.cut_record(texts),
        "scores": scores,
        "first_texts": [text[:200] for text in texts[:20]],
    }


def _reopen(about: Record, settings: PredictSettings) -> Extractor:
    saved = about["features"]
    return Extractor(
        settings.model or saved["model"],
        saved["hook"],
        (settings.sae or saved["sae"]) if about["reads"] == "latents" else None,
        settings.device,
        saved["dtype"] if settings.dtype == "auto" else settings.dtype,
        saved["max_tokens"],
        saved["prepend_bos"],
        legacy="weights" not in saved,
    )


def _check_sae(extractor: Extractor, about: Record) -> None:
    if not extractor.source:
        return
    saved, facts = about["features"], extractor.source.facts
    known = {saved["sae_fingerprint"], about.get("sae_as_loaded")}
    # Release 0.2.0 hashed a release after arithmetic on the GPU, which leaves only its name.
    unhashed = extractor.runner.legacy and saved["device"] != "cpu" and not extractor.source.folder
    by_name = unhashed and extractor.source.name == saved["sae"]
    if not (known & {facts.fingerprint, facts.as_loaded} or by_name):
        raise InputError(
            f"{extractor.source.name} is not the SAE that this probe was fitted on. Give that one "
            "with --sae."
        )


def _check_model(extractor: Extractor, about: Record, ran: Record) -> None:
    """`ran` holds what "auto" came to when the probe was fitted."""
    saved, facts = about["features"], extractor.runner.facts
    then, now = np.array(about["witness"]["values"]), np.array(facts["witness"][extractor.hook])
    if not extractor.runner.legacy:
        same_weights = facts["weights"][extractor.hook] == saved["weights"]
        cause = "its tokenizer or config differs" if same_weights else "its weights differ"
        same = same_weights and _is_near(then, now, FLOAT32_ANYWHERE)
    else:
        cause = "its activations differ"
        same_commit = saved["revision"] and saved["revision"] == extractor.checkpoint.revision
        same = same_commit or _is_near(then, now, _rounding(extractor, ran, now))
    if not same:
        revision = f" (revision {saved['revision']})" if saved["revision"] else ""
        raise InputError(
            f"{extractor.checkpoint.name} is not the model that this probe was fitted on{revision}: "
            f"{cause}. Give that one with --model, or fit the probe again."
        )


def _rounding(extractor: Extractor, ran: Record, exact: np.ndarray) -> float:
    """How far from `exact` a witness of release 0.2.0 may be: it has the precision of its run."""
    if ran["dtype"] == "float32":
        return FLOAT32_ON_CPU if ran["device"] == "cpu" else FLOAT32_ANYWHERE
    dtype, runner = "bfloat16" if ran["dtype"] == "auto" else ran["dtype"], extractor.runner
    options = (runner.device, dtype, runner.max_tokens, runner.prepend_bos, runner.legacy)
    rounded = Extractor(extractor.checkpoint.name, extractor.hook, None, *options).dense(
        [WITNESS_TEXT]
    )
    error = np.linalg.norm(rounded[0, :WITNESS_VALUES] - exact) / np.linalg.norm(exact)
    return HALF_PRECISION + 2 * float(error)  # other hardware rounds as much, but differently


def _is_near(then: np.ndarray, now: np.ndarray, tolerance: float) -> bool:
    size = np.linalg.norm(now)
    return len(then) == len(now) and bool(np.linalg.norm(then - now) <= tolerance * size)
