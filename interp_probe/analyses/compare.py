"""`probe`: is an SAE probe any better than the plain ones on this task?"""

from dataclasses import replace
from pathlib import Path

from interp_probe.analyses import methods, slices
from interp_probe.analyses.inputs import open_task
from interp_probe.analyses.methods import Outcome
from interp_probe.analyses.trained import TrainedProbe
from interp_probe.config import ProbeSettings, SaeSettings
from interp_probe.data.dataset import Split
from interp_probe.data.splits import split
from interp_probe.errors import InputError
from interp_probe.model.extractor import Extractor, open_extractors
from interp_probe.policies import QuiverPolicy
from interp_probe.probes import quiver, registry, search
from interp_probe.results.base import Difference
from interp_probe.results.probes import LayerScores, ProbeResult, Quiver
from interp_probe.support.progress import track


def run(settings: ProbeSettings, folder: Path) -> ProbeResult:
    result, probe = compare(settings)
    if probe:
        probe.save(folder)
    return result


def compare(settings: ProbeSettings) -> tuple[ProbeResult, TrainedProbe | None]:
    task, policy = open_task(settings), QuiverPolicy()
    rows = split(task, settings.protocol, settings.seed)
    extractors = [] if task.columns.activations else open_extractors(settings)
    about_a_model = {*SaeSettings.model_fields, "layers", "role"} & settings.model_fields_set
    if not extractors and about_a_model:
        flag = "--" + min(about_a_model).replace("_", "-")
        raise InputError(f"No model is run on your own activations. Leave out {flag}.")
    planned = methods.plan(settings, extractors, settings.seed, task.target)
    layers = _layers(settings, extractors[0], rows) if settings.layers else []
    outcomes = methods.run(planned, rows, settings, settings.seed)
    picks = methods.pick(outcomes, rows.train, settings.protocol, policy)

    best, probe = picks.get("with_sae"), None
    if best:
        method = best.method
        probe = TrainedProbe.of(best.fitted.probe, method.spec, method.extractor, settings, task)
    detailed = best or max(outcomes, key=lambda outcome: outcome.fitted.validation or 0)
    first, notes = next(iter(extractors), None), task.notes + rows.notes
    if first and not first.source:
        notes.append("No SAE was given for this model, so only the baselines ran.")
    result = ProbeResult(
        task=task.info,
        split=rows.sizes,
        features=first.info if first else None,
        cut_texts=first.cut_texts(rows.examples) if first else None,
        saes=[extractor.source.name for extractor in extractors if extractor.source],
        methods=[outcome.scores for outcome in outcomes],
        quiver=_quiver(picks),
        layers=layers,
        best_layer=max(layers, key=lambda row: row.figures[0] or 0).layer if layers else None,
        detailed=detailed.method.name,
        confusion=slices.confusion(detailed.tested),
        slices=slices.held_out(task, rows, detailed.tested),
        policy=policy.thresholds(),
        notes=notes,
    )
    return result, probe


def _quiver(picks: dict[str, Outcome]) -> Quiver:
    plain, chosen, sae = (picks.get(name) for name in ("without_sae", "with_sae", "best_sae"))
    drawn = Quiver(
        without_sae=plain.scores if plain else None,
        with_sae=chosen.scores if chosen else None,
        best_sae=sae.scores if sae else None,
    )
    if not (plain and chosen and sae):
        return drawn
    gain, lead = (own.tested["test"].against(plain.tested["test"]) for own in (chosen, sae))
    return replace(
        drawn,
        verdict=quiver.verdict(gain),
        gain=Difference.of(gain),
        head_to_head=Difference.of(lead),
    )


def _layers(settings: ProbeSettings, extractor: Extractor, rows: Split) -> list[LayerScores]:
    """The linear probe after each block that was asked for."""
    asked = [number for number in settings.layers if number != "all"]
    numbers = range(extractor.checkpoint.depth) if "all" in settings.layers else asked
    hooks = [f"blocks.{number}.hook_resid_post" for number in numbers]
    arrays = extractor.layers(rows.train.examples + rows.test.examples, hooks, settings.pool)
    spec, table, n = registry.linear(rows.train.target.kind), [], len(rows.train)
    method = methods.Method(spec.name, spec, spec.build(), extractor)
    with track("Probing each layer", len(hooks)) as advance:
        for number, X in zip(numbers, arrays, strict=True):
            fitted = search.fit(method.probe, X[:n], rows.train, settings.protocol, settings.seed)
            outcome = Outcome(method, fitted, {"test": fitted.test(X[n:], rows.test)})
            table.append(LayerScores(**vars(outcome.measured), layer=number))
            advance(1)
    return table
