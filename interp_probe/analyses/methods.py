"""Runs the named probes on one split, and draws from the quiver. `probe` and `sweep` share it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from interp_probe.analyses.slices import Part
from interp_probe.config import MethodSettings
from interp_probe.data.dataset import Labels, Split
from interp_probe.data.targets import Number, Target
from interp_probe.errors import InputError
from interp_probe.model.extractor import Extractor
from interp_probe.policies import QuiverPolicy
from interp_probe.probes import quiver, registry, search
from interp_probe.probes.base import Probe
from interp_probe.probes.registry import ProbeSpec
from interp_probe.results.probes import Measured, MethodScores
from interp_probe.support import threads
from interp_probe.support.progress import track

MOST_BOOSTED_CLASSES = 10  # by default: XGBoost grows a tree for each class in every round
KINDS = {"binary": "two classes", "multiclass": "many classes", "number": "a number"}


@dataclass(frozen=True)
class Method:
    name: str
    spec: ProbeSpec
    probe: Probe
    extractor: Extractor | None  # None for a user's own activations


@dataclass(frozen=True)
class Outcome:
    method: Method
    fitted: search.Fitted
    tested: dict[Part, search.Tested]

    @property
    def contender(self) -> quiver.Contender:
        method, sae = self.method, None
        if method.extractor and method.spec.reads == "latents":
            sae = (method.extractor.width, getattr(method.probe, "k", 0))
        return quiver.Contender(method.name, self.fitted.validation, sae, self.fitted.contributions)

    @property
    def measured(self) -> Measured:
        test, shifted = self.tested["test"], self.tested.get("shifted")
        val, ood = self.fitted.validation, shifted.metric if shifted else None
        if isinstance(test.labels.target, Number):
            return Measured(val_r2=val, test_r2=test.metric, ood_r2=ood)
        return Measured(val_auc=val, test_auc=test.metric, ood_auc=ood)

    @property
    def scores(self) -> MethodScores:
        test = self.tested["test"]
        is_number = isinstance(test.labels.target, Number)
        return MethodScores(
            **vars(self.measured),
            name=self.method.name,
            test_accuracy=None if is_number else test.accuracy,
            test_f1=None if is_number else test.f1,
            test_error=float(test.errors.mean()) if is_number else None,
            choice={k: v if np.isscalar(v) else repr(v) for k, v in self.fitted.choice.items()},  # type: ignore[misc]
            saveable=self.method.spec.saveable,
        )


def specs(settings: MethodSettings, target: Target) -> list[ProbeSpec]:
    """The linear probe is logistic for classes and ridge for a number, by either name."""
    linear = registry.linear(target.kind).name
    found = [registry.find(linear if m == "logistic" else m) for m in settings.methods]
    if "methods" not in settings.model_fields_set and len(target.classes) > MOST_BOOSTED_CLASSES:
        found = [spec for spec in found if spec.name != "xgboost"]
    for spec in found:
        if target.kind not in spec.targets:
            raise InputError(
                f"The method {spec.name} cannot predict {KINDS[target.kind]}. Leave it out, or use "
                f"{linear}."
            )
    return list({id(spec): spec for spec in found}.values())


def plan(
    settings: MethodSettings, extractors: Sequence[Extractor], seed: int, target: Target
) -> list[Method]:
    """With no `extractors`, the rows bring their own activations."""
    options = {
        "seed": seed,
        "normalise": settings.ranking == "normalised",
        "binarise": settings.binarise,
        # The paper speaks of ten draws for the MLP, but its results come from one.
        "draws": 1 if settings.protocol == "paper" else 10,
    }
    first, methods = next(iter(extractors), None), list[Method]()
    for spec in specs(settings, target):
        if spec.reads == "latents" and first and first.source:
            for number, extractor in enumerate(extractors, 1):
                for k in settings.k:
                    name = f"{spec.name}{number if number > 1 else ''}_k{k}"
                    methods.append(Method(name, spec, spec.build(k=k, **options), extractor))
        elif spec.reads == "dense" or (first and spec.reads != "latents"):
            twins = sum(method.spec.name == spec.name for method in methods)
            name = f"{spec.name}_{twins + 1}" if twins else spec.name
            methods.append(Method(name, spec, spec.build(**options), first))
        elif "methods" in settings.model_fields_set:
            lack = f"an SAE for {settings.model}. Give --sae" if first else "texts. Leave it out"
            raise InputError(f"--methods {spec.name} needs {lack}.")
    return methods


def extract(methods: Sequence[Method], texts: list[str], pool: str) -> dict[Any, Any]:
    """Each kind of feature once. Dense rows go last: the others leave them cached."""
    wanted = dict.fromkeys((m.extractor, m.spec.reads) for m in methods if m.extractor)
    order = sorted(wanted, key=lambda pair: pair[1] == "dense")
    return {(own, reads): own.features(reads, texts, pool) for own, reads in order}


def run(
    methods: Sequence[Method], split: Split, settings: MethodSettings, seed: int
) -> list[Outcome]:
    features = extract(methods, split.examples, settings.pool)
    parts = [split.train, *split.held_out.values()]
    if given := [part.activations[part.rows] for part in parts if part.activations is not None]:
        features[None, "dense"] = np.concatenate(given)
    ends = np.cumsum([len(part) for part in parts])

    def fit_and_test(method: Method) -> Outcome:
        X = features[method.extractor, method.spec.reads]
        fitted = search.fit(method.probe, X[: ends[0]], split.train, settings.protocol, seed)
        tested = {
            name: fitted.test(X[ends[i] : ends[i + 1]], part)
            for i, (name, part) in enumerate(split.held_out.items())
        }
        advance(1)
        return Outcome(method, fitted, tested)

    with track("Fitting probes", len(methods)) as advance:
        return list(threads.each(fit_and_test, methods, len(split.train)))


def pick(
    outcomes: Sequence[Outcome],
    labels: Labels,
    protocol: str,
    policy: QuiverPolicy,
    ties: quiver.Ties = "baseline",
) -> dict[str, Outcome]:
    """The quiver's choices, and the best SAE probe, among the methods that can be saved."""
    by_name = {own.method.name: own for own in outcomes if own.method.spec.saveable}
    every = [outcome.contender for outcome in by_name.values()]
    quivers = {"without_sae": [own for own in every if not own.sae], "with_sae": every}
    picks = {
        name: quiver.first_best(some, ties)
        if protocol == "paper"
        else quiver.simplest_unbeaten(some, labels, policy)
        for name, some in quivers.items()
        if some
    }
    if saes := [own for own in every if own.sae]:
        picks["best_sae"] = quiver.first_best(saes)
    return {name: by_name[own.name] for name, own in picks.items()}
