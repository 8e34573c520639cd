"""The classifier under study: our own probe, a saved one, a Hugging Face model, or a column."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import expit, softmax

from interp_probe.analyses import trained
from interp_probe.config import StudySettings
from interp_probe.data.dataset import Dataset, Task
from interp_probe.data.labels import fold
from interp_probe.data.predictions import read_predictions
from interp_probe.errors import InputError
from interp_probe.model.classifier import Classifier
from interp_probe.model.extractor import Extractor
from interp_probe.probes import search
from interp_probe.probes.base import Probe
from interp_probe.probes.kept import fit_once
from interp_probe.probes.linear import LogisticProbe, SparseProbe
from interp_probe.support.progress import track

Read = Callable[[Sequence[str]], np.ndarray]  # texts to probabilities [texts, classes]
MATCHED_ROWS = 200


@dataclass(frozen=True)
class Subject:
    name: str
    answer: Callable[[Dataset], np.ndarray]  # probabilities [rows, classes]
    read: Read | None = None  # None if it cannot be run on new texts
    fitted: search.Fitted | None = None  # if it is a probe that this run trained
    notes: list[str] = field(default_factory=list)

    @property
    def noun(self) -> str:
        return "probe" if self.fitted else "classifier"


def open_subject(
    settings: StudySettings, task: Task, train: Dataset, extractor: Extractor
) -> Subject:
    if column := settings.prediction_column:
        table, kind = read_predictions(task, column)
        return Subject(
            f'the classifier behind the column "{column}", read as {kind}',
            lambda rows: np.array([table[value] for value in rows.columns[column][rows.rows]]),
        )
    if settings.classifier:
        labels, raw = _load(settings.classifier, settings)
        read, notes = _aligned(labels, raw, train)
        name = f"the classifier {settings.classifier}"
        return Subject(name, lambda rows: read(rows.examples), read, notes=notes)
    return _fit(settings, train, extractor)


def new_probe(settings: StudySettings, extractor: Extractor) -> tuple[Probe, str]:
    """With the kind of features that it reads."""
    if settings.dense or not extractor.source:
        return LogisticProbe(), "dense"
    return SparseProbe(settings.k, normalise=False), "latents"


def _fit(settings: StudySettings, train: Dataset, extractor: Extractor) -> Subject:
    probe, reads = new_probe(settings, extractor)
    X = extractor.features(reads, train.examples, settings.pool)
    with track("Fitting the probe"):
        fitted = fit_once(probe, X, train, seed=settings.seed)
    assert fitted.scores is not None
    own = dict(zip(train.examples, train.target.probabilities(fitted.scores), strict=True))  # type: ignore[union-attr]

    def read(texts: Sequence[str]) -> np.ndarray:
        return fitted.probe.predict_proba(extractor.features(reads, texts, settings.pool))

    def answer(rows: Dataset) -> np.ndarray:
        """A training row gets the answer of the fold that held it out."""
        return np.array(
            [own.get(*pair) for pair in zip(rows.examples, read(rows.examples), strict=True)]
        )

    what = "a dense logistic probe" if reads == "dense" else f"a probe on {settings.k} SAE latents"
    return Subject(f"{what}, with {settings.pool} pooling", answer, read, fitted)


def _load(name: str, settings: StudySettings) -> tuple[list[str], Read]:
    if Path(name, trained.FILE).expanduser().exists():
        probe = trained.TrainedProbe.open(name, device=settings.devices, progress=True)
        return probe.classes, probe.predict_proba
    # Someone's classifier must give the answers that it gives them, so its precision stays.
    dtype = "float32" if settings.dtype == "auto" else settings.dtype
    model = Classifier(
        name, settings.device, dtype, settings.max_tokens or settings.BENCHMARK_TOKENS
    )
    if model.exclusive:
        return model.labels, lambda texts: softmax(model.logits(texts), axis=1)
    return model.labels, lambda texts: expit(model.logits(texts))


def _aligned(labels: list[str], read: Read, rows: Dataset) -> tuple[Read, list[str]]:
    """In the order of the data's classes: by name, or else by which order agrees most."""
    classes, theirs = rows.target.classes, list(map(fold, labels))
    notes = []
    if all(fold(own) in theirs for own in classes):
        order = [theirs.index(fold(own)) for own in classes]
    elif len(classes) == 2 and (fold(classes[1]) in theirs or len(labels) == 1):
        place = theirs.index(fold(classes[1])) if labels[1:] else 0
        note = f'The classifier\'s "{labels[place]}" was read as "{classes[1]}".'
        return lambda texts: np.array([1, 0]) + read(texts)[:, [place]] * [-1, 1], [note]
    elif len(labels) == len(classes):
        some = rows.each_class(max(MATCHED_ROWS // len(classes), 1))
        said = read(some.examples)
        means = [said[some.y == code].mean(axis=0) for code in range(len(classes))]
        order = linear_sum_assignment(means, maximize=True)[1].tolist()
        pairs = ", ".join(
            f'"{labels[i]}" as "{own}"' for i, own in zip(order, classes, strict=True)
        )
        notes.append(f"The classifier's labels were matched to the data's by agreement: {pairs}.")
    else:
        raise InputError(
            f"The classifier's labels are {labels[:10]}, and the data's are {list(classes)[:10]}. "
            "Rename the data's labels to match, or name a shared one with --positive."
        )
    return lambda texts: (own := read(texts)[:, order]) / own.sum(axis=1, keepdims=True), notes
