"""Runs the named probes on one split, and draws from the quiver. `probe` and `sweep` share it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from interp_probe.config import MethodSettings
from interp_probe.data.dataset import Split
from interp_probe.errors import InputError
from interp_probe.model.extractor import Extractor
from interp_probe.probes import quiver, search
from interp_probe.probes.base import Probe
from interp_probe.probes.linear import LogisticProbe, PCAProbe, SparseProbe
from interp_probe.probes.mlp import MLPProbe
from interp_probe.probes.neighbours import KNNProbe
from interp_probe.probes.sequence import AttentionProbe, ConcatProbe
from interp_probe.probes.trees import XGBoostProbe
from interp_probe.probes.words import TfidfProbe
from interp_probe.runs.records import Record
from interp_probe.support import threads
from interp_probe.support.progress import track


@dataclass(frozen=True)
class Method:
    name: str
    probe: Probe
    extractor: Extractor
    reads: str  # a kind of `Extractor.features`


@dataclass(frozen=True)
class Result:
    method: Method
    fitted: search.Fitted
    test: search.Tested
    shifted: search.Tested | None

    @property
    def contender(self) -> quiver.Contender:
        probe = self.method.probe
        sae = (self.method.extractor.width, probe.k) if isinstance(probe, SparseProbe) else None
        return quiver.Contender(self.method.name, self.fitted.val_auc, sae, self.fitted.placements)

    def to_record(self) -> Record:
        return {
            "name": self.method.name,
            "val_auc": self.fitted.val_auc,
            "test_auc": self.test.auc,
            "test_accuracy": self.test.accuracy,
            "test_f1": self.test.f1,
            "ood_auc": self.shifted.auc if self.shifted else None,
            "choice": self.fitted.choice,
        }


def plan(settings: MethodSettings, extractors: Sequence[Extractor], seed: int) -> list[Method]:
    # The paper speaks of ten draws for the MLP, but its results come from one.
    draws = 1 if settings.protocol == "paper" else 10
    baselines: dict[str, tuple[Probe, str]] = {
        "logistic": (LogisticProbe(), "dense"),
        "pca": (PCAProbe(), "dense"),
        "knn": (KNNProbe(), "dense"),
        "xgboost": (XGBoostProbe(seed=seed), "dense"),
        "mlp": (MLPProbe(draws=draws, seed=seed), "dense"),
        "attention": (AttentionProbe(seed=seed), "sequences"),
        "concat": (ConcatProbe(), "sequences"),
        "tfidf": (TfidfProbe(), "texts"),
    }
    methods = []
    for name in settings.methods:
        if name != "sae":
            methods.append(Method(name, baselines[name][0], extractors[0], baselines[name][1]))
        elif extractors[0].source:
            methods += _sae_methods(settings, extractors)
        elif "methods" in settings.model_fields_set:
            raise InputError(f"--methods sae needs an SAE for {settings.model}. Give --sae.")
    return methods


def _sae_methods(settings: MethodSettings, extractors: Sequence[Extractor]) -> Iterator[Method]:
    options = {"normalise": settings.ranking == "normalised", "binarise": settings.binarise}
    for number, extractor in enumerate(extractors, 1):
        for k in settings.k:
            name = f"sae{number if number > 1 else ''}_k{k}"
            yield Method(name, SparseProbe(k, **options), extractor, "latents")  # type: ignore[arg-type]


def extract(
    methods: Sequence[Method], texts: list[str], pool: str
) -> dict[tuple[Extractor, str], Any]:
    """Each kind of feature once. Dense rows go last: the others leave them cached."""
    wanted = dict.fromkeys((method.extractor, method.reads) for method in methods)
    order = sorted(wanted, key=lambda pair: pair[1] == "dense")
    return {(extractor, kind): extractor.features(kind, texts, pool) for extractor, kind in order}


def run(
    methods: Sequence[Method], split: Split, settings: MethodSettings, seed: int
) -> list[Result]:
    features = extract(methods, split.texts, settings.pool)
    train_end, test_end = np.cumsum([len(split.train), len(split.test)])

    def fit_and_test(method: Method) -> Result:
        X = features[method.extractor, method.reads]
        fitted = search.fit(
            method.probe, X[:train_end], split.train.y, settings.protocol, seed, split.train.groups
        )
        test = fitted.test(X[train_end:test_end], split.test.y)
        shifted = fitted.test(X[test_end:], split.shifted.y) if split.shifted else None
        advance(1)
        return Result(method, fitted, test, shifted)

    with track("Fitting probes", len(methods)) as advance:
        return list(threads.each(fit_and_test, methods, len(split.train)))


def pick(
    results: Sequence[Result], y: np.ndarray, protocol: str, ties: Any = "baseline"
) -> dict[str, Result]:
    """The quiver's choices, and the best SAE probe, each where there is a method to choose."""
    by_name = {result.method.name: result for result in results if result.method.name != "tfidf"}
    contenders = [result.contender for result in by_name.values()]
    quivers = {
        "without_sae": [contender for contender in contenders if not contender.sae],
        "with_sae": contenders,
    }
    picks = {
        name: quiver.first_best(some, ties)
        if protocol == "paper"
        else quiver.simplest_unbeaten(some, y)
        for name, some in quivers.items()
        if some
    }
    if saes := [contender for contender in contenders if contender.sae]:
        picks["best_sae"] = quiver.first_best(saes)
    return {name: by_name[contender.name] for name, contender in picks.items()}
