"""A fitted probe with all that it needs to score new rows."""

import os
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from interp_probe.config import FeatureSettings
from interp_probe.data.columns import need_role
from interp_probe.data.dataset import Task
from interp_probe.data.files import USUAL_NAMES, Inputs, load_inputs
from interp_probe.data.objects import as_rows, is_matrix
from interp_probe.data.targets import Number, Target, of_classes
from interp_probe.errors import InputError
from interp_probe.model import identity
from interp_probe.model.extractor import Extractor
from interp_probe.model.sample import WITNESS_TEXT
from interp_probe.probes.base import Probe
from interp_probe.probes.registry import ProbeSpec
from interp_probe.probes.saving import load_probe, save_probe
from interp_probe.results.base import Columns, Features, dump, parse
from interp_probe.results.probes import ProbeHeader, Witness
from interp_probe.runs import records
from interp_probe.support.progress import hidden

FILE = "probe.safetensors"
ROWS_AT_ONCE = 20_000


class TrainedProbe:
    """A fitted probe, in memory. `interp_probe.load` makes one.

    It reads what it was trained on: texts, pairs of texts, chats, or activations. Its model is
    loaded when it is first given text.

    Attributes:
        classes: The labels, in the order of the columns of `predict_proba`. Of two, the
            positive one is the second. A probe for a number has none.
        threshold: Of two classes, the probability above which the positive one is predicted.
            Setting it changes `predict`.
        estimator: The scikit-learn estimator itself, which takes features.

    Example:
        probe = interp_probe.load("runs/reviews")
        probe.predict(["A joy from start to finish."])
    """

    def __init__(
        self,
        estimator: Probe,
        header: ProbeHeader,
        ran: Features | None = None,
        model: str | None = None,
        sae: str | None = None,
        device: str = "auto",
        dtype: str = "auto",
        progress: bool = False,
    ):
        task = header.task
        self.classes: list[str] = task.labels or [c for c in (task.negative, task.positive) if c]
        self.threshold = 0.5
        self.estimator = estimator
        self.header = replace(header, task=replace(task, labels=self.classes))
        self.target: Target = of_classes(self.classes) if self.classes else Number()
        self._ran, self._place, self._progress = ran, (model, sae, device, dtype), progress

    @classmethod
    def of(
        cls,
        estimator: Probe,
        spec: ProbeSpec,
        extractor: Extractor | None,
        settings: FeatureSettings,
        task: Task,
    ) -> TrainedProbe:
        header = ProbeHeader(
            format_version=records.FORMAT_VERSION,
            kind=spec.name,
            reads=spec.reads,
            pool=settings.pool,
            task=task.info,
            features=None,
            width=None if task.data.activations is None else task.data.activations.shape[1],
        )
        if extractor:
            values = extractor.runner.facts["witness"][extractor.hook]
            header = replace(
                header,
                features=replace(extractor.info, dtype=settings.dtype),
                witness=Witness(text=WITNESS_TEXT, values=values),
                sae_as_loaded=extractor.source.facts.as_loaded if extractor.source else None,
            )
        return cls(estimator, header, device=settings.device)

    @classmethod
    def open(cls, run_dir: str | os.PathLike[str], **options: Any) -> TrainedProbe:
        record = records.load(Path(run_dir))
        path = Path(record["run_dir"], FILE)
        if not path.exists():
            raise InputError(
                f"{run_dir} holds no probe. Give the folder of a `probe` or `prune` run."
            )
        estimator, about = load_probe(path)
        header = parse(ProbeHeader, about)
        if not header.task.columns and (column := record["settings"].get("text_column")):
            header = replace(header, task=replace(header.task, columns=Columns(text=[column])))
        ran = record.get("features")
        return cls(estimator, header, ran and parse(Features, ran), **options)

    def save(self, folder: Path) -> None:
        save_probe(self.estimator, self.header.kind, folder / FILE, dump(self.header))

    @property
    def direction(self) -> np.ndarray:
        """The weights of a linear probe, in the space of `Model.activations` at its `pool`.

        The shape is [width], or [classes, width] for many classes. `activations @ direction.T`
        is `decision_function`, but for a constant.
        """
        if (direction := self.estimator.direction()) is None:
            raise InputError(
                f"This {self.header.kind} probe is not linear in the activations, so it has no "
                'direction. Fit one with methods="logistic".'
            )
        return direction

    @property
    def pool(self) -> str:
        """How the probe makes one row of a text's tokens."""
        return self.header.pool

    def decision_function(self, inputs: Iterable[Any]) -> np.ndarray:
        """The probe's raw scores.

        Args:
            inputs: Texts, (first, second) pairs, chats or a DataFrame; or, for a probe on
                dense activations, an array of shape [rows, width].

        Returns:
            Log-odds [rows] for two classes, logits [rows, classes] for many, or the numbers.
        """
        with nullcontext() if self._progress else hidden():
            return self.scores(self.read(as_rows(inputs)))

    def predict_proba(self, inputs: Iterable[Any]) -> np.ndarray:
        """Probabilities of shape [rows, classes], as if the classes were equally common.

        Args:
            inputs: As for `decision_function`.

        Example:
            probe.predict_proba(texts)[:, 1]  # of the positive class
        """
        if isinstance(self.target, Number):
            raise InputError("This probe predicts a number, and has no probabilities. Use predict.")
        return self.target.probabilities(self.decision_function(inputs))

    def predict(self, inputs: Iterable[Any]) -> np.ndarray:
        """Each row's label, as the training data spelt it, or its number. The shape is [rows].

        Args:
            inputs: As for `decision_function`.
        """
        scores = self.decision_function(inputs)
        return (
            scores
            if isinstance(self.target, Number)
            else np.array(self.classes)[self.codes(scores)]
        )

    def codes(self, scores: np.ndarray) -> np.ndarray:
        if len(self.classes) == 2:
            return (
                np.asarray(of_classes(self.classes).probabilities(scores)[:, 1] > self.threshold)
                * 1
            )
        return self.target.predictions(scores)

    def read(self, source: Any, chosen: Sequence[str] = (), encoding: str | None = None) -> Inputs:
        """Rows from the columns that the probe was trained on, unless others are `chosen`."""
        trained = (self.header.task.columns or Columns()).text
        if self.header.features is None:
            return load_inputs(source, encoding=encoding, activations=True)
        if chosen and (len(chosen) == 2) != (len(trained) == 2):
            shape = f"the pair {trained}" if len(trained) == 2 else "one column"
            raise InputError(f"This probe reads {shape}. Give --text-column as many times.")
        if self.header.reads == "dense" and is_matrix(source):
            return load_inputs(source, activations=True)
        fallbacks = () if chosen or len(trained) == 2 else USUAL_NAMES
        inputs = load_inputs(source, chosen or trained, encoding, fallbacks, trained)
        if self.header.features.role:
            need_role(inputs.examples, self.header.features.role, inputs.table.name)
        return inputs

    def scores(self, inputs: Inputs) -> np.ndarray:
        if inputs.activations is not None:
            width = self.header.width or self.extractor.dense([WITNESS_TEXT]).shape[1]
            if inputs.activations.shape[1] != width:
                raise InputError(
                    f"These rows have {inputs.activations.shape[1]} activations each, but the "
                    "probe "
                    f"was fitted on {width}. Take them from the same model and layer."
                )
            return self.estimator.decision_function(inputs.activations)
        texts, reads = inputs.examples, self.header.reads
        chunks = (
            texts[start : start + ROWS_AT_ONCE] for start in range(0, len(texts), ROWS_AT_ONCE)
        )
        features = (self.extractor.features(reads, some, self.pool) for some in chunks)
        return np.concatenate([self.estimator.decision_function(X) for X in features])

    @cached_property
    def extractor(self) -> Extractor:
        header, (model, sae, device, dtype) = self.header, self._place
        saved, witness = header.features, header.witness
        assert saved and witness
        extractor = Extractor(
            model or saved.model,
            saved.hook,
            (sae or saved.sae) if header.reads == "latents" else None,
            device,
            saved.dtype if dtype == "auto" else dtype,
            saved.max_tokens,
            saved.prepend_bos,
            legacy=saved.weights is None,
            role=saved.role,
        )
        identity.check_sae(extractor, saved, header.sae_as_loaded)
        identity.check_model(extractor, saved, witness, self._ran or saved)
        return extractor

    def __repr__(self) -> str:
        return f"<TrainedProbe {self.header.kind} for {self.classes or 'a number'}>"
