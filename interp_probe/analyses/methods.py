"""Runs the named probes on one split, and draws from the quiver. `probe` and `sweep` share it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from interp_probe.analyses.layers import Choice, Search
from interp_probe.analyses.reading import Reading, Source, text_scores
from interp_probe.analyses.slices import Part
from interp_probe.config import MethodSettings
from interp_probe.data.dataset import Labels, Split
from interp_probe.data.targets import Number, Target
from interp_probe.errors import InputError
from interp_probe.model.extractor import Extractor
from interp_probe.policies import QuiverPolicy
from interp_probe.probes import quiver, registry, search
from interp_probe.probes.base import Probe
from interp_probe.probes.kept import fit_once
from interp_probe.probes.registry import ProbeSpec
from interp_probe.results.probes import Measured, MethodScores, Window
from interp_probe.support import threads
from interp_probe.support.progress import track

MOST_BOOSTED_CLASSES = 10  # by default: XGBoost grows a tree for each class in every round
KINDS = {"binary": "two classes", "multiclass": "many classes", "number": "a number"}


@dataclass(frozen=True)
class Method:
    name: str
    spec: ProbeSpec
    probe: Probe
    reading: Reading | None  # None for a user's own activations
    rivals: Mapping[int, Reading] = field(default_factory=dict)  # see `search.fit`
    fitted: search.Fitted | None = None  # the stack comes fitted from the search for layers

    @classmethod
    def of(cls, name: str, spec: ProbeSpec, probe: Probe, choice: Choice | None) -> Method:
        if choice is None:
            return cls(name, spec, probe, None)
        rivals = choice.rivals if spec.reads in ("dense", "latents") else {}
        by_fold = {fold: Reading(spec.reads, (own,)) for fold, own in rivals.items()}
        return cls(name, spec, probe, Reading(spec.reads, (choice.source,)), by_fold)


@dataclass(frozen=True)
class Outcome:
    method: Method
    fitted: search.Fitted
    tested: dict[Part, search.Tested]

    @property
    def contender(self) -> quiver.Contender:
        method, sae = self.method, None
        if method.reading and method.spec.reads == "latents":
            sae = (method.reading.extractor.width, getattr(method.probe, "k", 0))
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
        is_number, reading = isinstance(test.labels.target, Number), self.method.reading
        return MethodScores(
            **vars(self.measured),
            name=self.method.name,
            views=reading.views if reading and reading.kind != "texts" else [],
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
    settings: MethodSettings,
    extractors: Sequence[Extractor],
    seed: int,
    target: Target,
    found: Search | None = None,
) -> list[Method]:
    """With no `extractors`, the rows bring their own activations.

    Methods read the views that were `found` best, or else the extractors' own.
    """

    def choice(at: Extractor | None = None) -> Choice | None:
        if not first:
            return None
        return found.best(at) if found else Choice(Source(at or first, settings.pool or "last"), {})

    options = {
        "seed": seed,
        "normalise": settings.ranking == "normalised",
        "binarise": settings.binarise,
        # The paper speaks of ten draws for the MLP, but its results come from one.
        "draws": 1 if settings.protocol == "paper" else 10,
        "epochs": 1000 if settings.protocol == "paper" else 200,
    }
    first, methods = next(iter(extractors), None), list[Method]()
    named = "methods" in settings.model_fields_set
    for spec in specs(settings, target):
        if spec.name == "stack":
            if found and len(found.eligible) > 1:
                fitted, sources = found.stacked(found.eligible)
                reading = Reading(spec.reads, sources)
                methods.append(Method(spec.name, spec, fitted.probe, reading, fitted=fitted))
            elif named:
                raise InputError(
                    "--methods stack needs layers or poolings to combine, so it is for `probe` on "
                    "texts, under the strict protocol, without both --hook and --pool."
                )
        elif spec.reads == "latents" and first and first.source:
            for number, extractor in enumerate(extractors, 1):
                for k in settings.k:
                    name = f"{spec.name}{number if number > 1 else ''}_k{k}"
                    probe = spec.build(k=k, **options)
                    methods.append(Method.of(name, spec, probe, choice(extractor)))
        elif spec.reads == "dense" or (first and spec.reads != "latents"):
            twins = sum(method.spec.name == spec.name for method in methods)
            name = f"{spec.name}_{twins + 1}" if twins else spec.name
            methods.append(Method.of(name, spec, spec.build(**options), choice()))
        elif named:
            lack = f"an SAE for {settings.model}. Give --sae" if first else "texts. Leave it out"
            raise InputError(f"--methods {spec.name} needs {lack}.")
    return methods


def extract(methods: Sequence[Method], texts: list[str]) -> dict[Reading | None, Any]:
    """Each kind of feature once. Dense rows go last: the others leave them cached."""
    wanted = dict.fromkeys(own.reading for own in methods if own.reading and not own.fitted)
    order = sorted(wanted, key=lambda reading: reading.kind == "dense")
    return {reading: reading.features(texts) for reading in order}


def run(
    methods: Sequence[Method],
    split: Split,
    settings: MethodSettings,
    seed: int,
    window: Window | None = None,
) -> list[Outcome]:
    train, parts = split.train, [split.train, *split.held_out.values()]
    readings = [method.reading for method in methods if method.reading]
    groups = [[text] for text in split.examples[len(train) :]]
    if readings:
        groups = readings[0].passages(split.examples[len(train) :], window)
    held_out = [passage for group in groups for passage in group]
    features = extract(methods, train.examples + held_out)
    if given := [part.activations[part.rows] for part in parts if part.activations is not None]:
        features[None] = np.concatenate(given)
    for rival in {own for method in methods for own in method.rivals.values()} - features.keys():
        features[rival] = rival.features(train.examples)

    def fit_and_score(method: Method) -> tuple[search.Fitted, np.ndarray]:
        if method.fitted and method.reading:
            fitted, rest = method.fitted, ready[method.reading]
        else:
            X = features[method.reading]
            rivals = {fold: features[own] for fold, own in method.rivals.items()}
            own, rest = X[: len(train)], X[len(train) :]
            fit = fit_once if method.reading else search.fit  # a caller's arrays leave no trace
            fitted = fit(method.probe, own, train, settings.protocol, seed, rivals)
        advance(1)
        return fitted, text_scores(fitted.probe.decision_function(rest), groups, train.target)

    ready = {m.reading: m.reading.features(held_out) for m in methods if m.fitted and m.reading}
    with track("Fitting probes", len(methods)) as advance:
        fits, scores = zip(*threads.each(fit_and_score, methods, len(train)), strict=True)
    ends = np.cumsum([len(part) for part in parts[1:]])
    return [
        Outcome(
            method,
            fitted,
            {
                name: search.Tested(part, own[end - len(part) : end])
                for end, (name, part) in zip(ends, split.held_out.items(), strict=True)
            },
        )
        for method, fitted, own in zip(methods, fits, scores, strict=True)
    ]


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
