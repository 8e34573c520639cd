"""A fitted probe with all that it needs to score new rows."""

import os
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property
from itertools import batched, chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from interp_probe.analyses import attribution
from interp_probe.analyses.reading import Reading, Source, text_scores
from interp_probe.config import FeatureSettings
from interp_probe.data.columns import need_role
from interp_probe.data.dataset import Task
from interp_probe.data.files import USUAL_NAMES, Inputs, load_inputs
from interp_probe.data.objects import as_rows, is_matrix
from interp_probe.data.targets import Number, Target, decide, of_classes
from interp_probe.errors import InputError
from interp_probe.model import identity
from interp_probe.model.extractor import Extractor, share_model
from interp_probe.model.sample import WITNESS_TEXT
from interp_probe.probes.base import Probe
from interp_probe.probes.registry import ProbeSpec
from interp_probe.probes.saving import load_probe, save_probe
from interp_probe.results.base import Columns, Features, dump, parse
from interp_probe.results.probes import ProbeHeader, View, Window, Witness
from interp_probe.runs import records
from interp_probe.support.progress import hidden

if TYPE_CHECKING:
    from interp_probe.analyses.watch import Watch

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
            `--fpr` chooses it, and setting it changes `predict`.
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
        adapter: str | None = None,
    ):
        task = header.task
        self.classes: list[str] = task.labels or [c for c in (task.negative, task.positive) if c]
        self.threshold = header.threshold
        self.estimator = estimator
        self.header = replace(header, task=replace(task, labels=self.classes))
        self.target: Target = of_classes(self.classes) if self.classes else Number()
        self._ran, self._progress = ran, progress
        self._place = (model, adapter, sae, device, dtype)

    @classmethod
    def of(
        cls,
        estimator: Probe,
        spec: ProbeSpec,
        reading: Reading | None,
        settings: FeatureSettings,
        task: Task,
        window: Window | None = None,
    ) -> TrainedProbe:
        header = ProbeHeader(
            format_version=records.FORMAT_VERSION,
            kind=spec.name,
            reads=spec.reads,
            pool=reading.sources[-1].pool if reading else "last",
            task=task.info,
            features=None,
            width=None if task.data.activations is None else task.data.activations.shape[1],
        )
        if reading:
            extractor = reading.extractor
            values = extractor.runner.facts["witness"][extractor.hook]
            header = replace(
                header,
                features=replace(extractor.info, dtype=settings.dtype),
                witness=Witness(text=WITNESS_TEXT, values=values),
                sae_as_loaded=extractor.source.facts.as_loaded if extractor.source else None,
                views=reading.views,
                window=window,
            )
        probe = cls(estimator, header, device=settings.device)
        if reading:
            probe.reading = reading  # its model may be in memory already
        return probe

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
        header = replace(self.header, threshold=self.threshold)
        save_probe(self.estimator, header.kind, folder / FILE, dump(header))

    @property
    def direction(self) -> np.ndarray:
        """The weights of a linear probe, in the space of `Model.activations` at its `hook`
        and `pool`.

        The shape is [width], or [classes, width] for many classes. `activations @ direction.T`
        is `decision_function`, but for a constant.
        """
        if len(self.views) > 1:
            raise InputError(
                "This probe reads several layers or poolings, so it has no one direction. Fit one "
                'with methods="logistic", or with methods="mean_difference" for steering.'
            )
        if (direction := self.estimator.direction()) is None:
            raise InputError(
                f"This {self.header.kind} probe is not linear in the activations, so it has no "
                'direction. Fit one with methods="logistic".'
            )
        return direction

    @property
    def views(self) -> list[View]:
        """Each `hook` and `pool` that the probe reads. Only a stack has several."""
        saved = self.header.features
        return self.header.views or ([View(hook=saved.hook, pool=self.pool)] if saved else [])

    @property
    def hook(self) -> str | None:
        """Where the probe reads the model: of a stack's views, the last."""
        return self.views[-1].hook if self.views else None

    @property
    def pool(self) -> str:
        """How the probe makes one row of a text's tokens there."""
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

    def token_scores(self, text: Any) -> list[attribution.TokenScore]:
        """Each token of one text, with how much it speaks for the positive class.

        A token's `score` is what the probe gives it alone, less what it gives the text's median
        token, in log-odds. For many classes it is that of the predicted class.

        Args:
            text: A text, a pair or a chat. The places of a pair's or a chat's tokens are those
                in the string that the model reads, template included.

        Returns:
            A dict for each token that the probe pools: `token`, `start`, `end` and `score`.

        Example:
            max(probe.token_scores("A joy to watch."), key=lambda token: token["score"])
        """
        with nullcontext() if self._progress else hidden():
            (example,) = self.read(as_rows([text])).examples
            return attribution.token_scores(self, example)

    def watch(self, model: Any, tokenizer: Any, *, any_weights: bool = False) -> Watch:
        """Score each token that your own model reads, while it generates.

        Args:
            model: A transformers model, the one that the probe was fitted on.
            tokenizer: Its tokenizer.
            any_weights: Also accept a model with other weights, such as a fine-tuned one.

        Returns:
            A context manager. It gives a sequence with an array for each text of the batch: the
            probe's probability for the text as it stood after each token.

        Example:
            with probe.watch(model, tokenizer) as scores:
                model.generate(**inputs)
            scores[0][-1] > probe.threshold
        """
        from interp_probe.analyses.watch import Watch

        return Watch(
            self.header, self.reading, self.estimator, self.target, model, tokenizer, any_weights
        )

    def codes(self, scores: np.ndarray) -> np.ndarray:
        return decide(self.target, scores, self.threshold)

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
            width = self.header.width or self.reading.features([WITNESS_TEXT]).shape[1]
            if inputs.activations.shape[1] != width:
                raise InputError(
                    f"These rows have {inputs.activations.shape[1]} activations each, but the "
                    "probe "
                    f"was fitted on {width}. Take them from the same model and layer."
                )
            return self.estimator.decision_function(inputs.activations)
        return self.score_texts(inputs.examples)

    def score_texts(self, texts: list[str]) -> np.ndarray:
        groups = self.reading.passages(texts, self.header.window)
        return text_scores(self.score_passages(groups), groups, self.target)

    def score_passages(self, groups: list[list[str]]) -> np.ndarray:
        chunks = batched(chain.from_iterable(groups), ROWS_AT_ONCE, strict=False)
        features = map(self.reading.features, chunks)
        return np.concatenate([self.estimator.decision_function(X) for X in features])

    @cached_property
    def reading(self) -> Reading:
        header, (model, adapter, sae, device, dtype) = self.header, self._place
        saved, witness = header.features, header.witness
        if not (saved and witness):
            raise InputError("This probe was fitted on your own activations, and knows no model.")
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
            adapter=adapter or saved.adapter,
        )
        hooks = list(dict.fromkeys(view.hook for view in self.views))
        at = dict(zip(hooks, extractor.at(hooks), strict=True))
        share_model(list(at.values()))
        identity.check_sae(extractor, saved, header.sae_as_loaded)
        identity.check_model(extractor, saved, witness, self._ran or saved)
        return Reading(header.reads, tuple(Source(at[own.hook], own.pool) for own in self.views))

    def __repr__(self) -> str:
        return f"<TrainedProbe {self.header.kind} for {self.classes or 'a number'}>"
