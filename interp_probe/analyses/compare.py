"""`probe`: finds the best probe for a task, and whether an SAE helps."""

from dataclasses import replace
from pathlib import Path

from interp_probe.analyses import detection, layers, methods, slices
from interp_probe.analyses.inputs import open_task
from interp_probe.analyses.methods import Method, Outcome
from interp_probe.analyses.reading import Reading, Source
from interp_probe.analyses.trained import TrainedProbe
from interp_probe.config import ProbeSettings, SaeSettings
from interp_probe.data.dataset import Split, Task
from interp_probe.data.passages import window_for
from interp_probe.data.splits import split
from interp_probe.errors import InputError
from interp_probe.model.extractor import Extractor, read_once, share_model, view_of
from interp_probe.model.opening import open_extractors
from interp_probe.policies import QuiverPolicy
from interp_probe.probes import quiver, registry
from interp_probe.results.base import Difference
from interp_probe.results.probes import LayerScores, ProbeResult, Quiver, Window


def run(settings: ProbeSettings, folder: Path) -> ProbeResult:
    result, probe = compare(settings)
    if probe:
        probe.save(folder)
    return result


def compare(settings: ProbeSettings) -> tuple[ProbeResult, TrainedProbe | None]:
    task, policy = open_task(settings), QuiverPolicy()
    rows = split(task, settings.protocol, settings.seed)
    extractors = _extractors(settings, task)
    first = next(iter(extractors), None)
    control = detection.control_rows(settings, task, rows.train)
    shown, found, window = _search(settings, extractors, rows) if first else ([], None, None)
    planned = methods.plan(settings, extractors, settings.seed, task.target, found)
    matched, by_layer = _matched(planned, rows, found), _layers(settings, shown, rows, found)
    every = methods.run([*planned, *matched, *by_layer], rows, settings, settings.seed, window)
    outcomes, layer_outcomes = every[: len(planned)], every[len(planned) + len(matched) :]
    picks = methods.pick(outcomes, rows.train, settings.protocol, policy)

    best, probe, point = picks.get("with_sae"), None, None
    if best:
        method = best.method
        probe = TrainedProbe.of(
            best.fitted.probe, method.spec, method.reading, settings, task, window
        )
    if settings.fpr or control:
        if not (best and probe):
            raise InputError("--fpr is for the saved probe. Add a method such as logistic.")
        point = detection.operating_point(settings, best, probe, rows.train, control)
        probe.threshold = point.threshold
    detailed = best or max(outcomes, key=lambda outcome: outcome.fitted.validation or 0)
    threshold = point.threshold if point else 0.5
    tested = {part: replace(own, threshold=threshold) for part, own in detailed.tested.items()}
    notes, view = task.notes + rows.notes, found.best().source if found else None
    if first and not first.source:
        notes.append("No SAE was given for this model, so only the baselines ran.")
    table = [
        LayerScores(**vars(own.measured), layer=layers.block_of(at), pool=own.scores.views[0].pool)
        for at, own in zip(shown, layer_outcomes, strict=True)
    ]
    features = first.info if first else None
    if features and view and any(own.spec.reads != "latents" for own in planned):
        own = view.extractor.info
        features = replace(features, hook=own.hook, weights=own.weights)
    reading, held_out = detailed.method.reading, rows.examples[len(rows.train) :]
    two_classes = task.target.kind == "binary"
    result = ProbeResult(
        task=task.info,
        split=rows.sizes,
        features=features,
        cut_texts=first.cut_texts(rows.examples) if first else None,
        saes=[extractor.source.name for extractor in extractors if extractor.source],
        methods=[outcome.scores for outcome in outcomes],
        quiver=_quiver(picks, [*outcomes, *every[len(planned) :][: len(matched)]], rows, settings),
        layers=table,
        best_layer=_best_layer(table, None if settings.hook else view),
        pool=view.pool if view else (settings.pool or "last") if first else None,
        searched=len(found.eligible) if found else 0,
        window=window,
        windowed=int(reading.too_long(held_out, window).sum()) if reading else 0,
        operating_point=point,
        detection=[detection.measured(*own) for own in tested.items() if two_classes],
        detailed=detailed.method.name,
        confusion=slices.confusion(tested),
        slices=slices.held_out(task, rows, tested),
        policy=policy.thresholds(),
        notes=notes,
    )
    return result, probe


def _extractors(settings: ProbeSettings, task: Task) -> list[Extractor]:
    """Empty, where the rows bring their own activations."""
    if not task.columns.activations:
        return open_extractors(settings)
    if about_a_model := {*SaeSettings.model_fields, "layers", "role"} & settings.model_fields_set:
        flag = "--" + min(about_a_model).replace("_", "-")
        raise InputError(f"No model is run on your own activations. Leave out {flag}.")
    return []


def _search(
    settings: ProbeSettings, extractors: list[Extractor], rows: Split
) -> tuple[list[Extractor], layers.Search | None, Window | None]:
    """The layers to report on, the search among layers and poolings, and how to read long texts."""
    first, found = extractors[0], None
    kinds = {spec.reads for spec in methods.specs(settings, rows.train.target)}
    shown = layers.asked(settings, first)
    if settings.protocol == "paper":
        share_model([*extractors, *shown])
        read_once([(own, view_of(settings.pool or "last")) for own in shown], rows.examples)
        return shown, None, None
    free = "dense" in kinds and not settings.hook
    among = (shown or layers.usual(first)) if free else [first]
    share_model([*among, *extractors, *shown])
    texts, runner, window = rows.train.examples, first.runner, None
    if runner.max_tokens is None:
        window = window_for(texts, runner.lengths(texts), runner.role)
    if shown or kinds & {"dense", "latents"}:
        saes = [own for own in extractors if own.source and "latents" in kinds]
        groups = Reading("dense", (Source(first, "last"),)).passages(
            rows.examples[len(texts) :], window
        )
        later = [passage for group in groups for passage in group]
        found = layers.search(settings, among, shown, saes, rows.train, later)
    return shown or among * bool(found and among[1:]), found, window


def _layers(
    settings: ProbeSettings, shown: list[Extractor], rows: Split, found: layers.Search | None
) -> list[Method]:
    """A linear probe for each layer, at its best pooling."""
    spec = registry.linear(rows.train.target.kind)
    if not found:
        sources = [Source(own, settings.pool or "last") for own in shown]
        return [Method.of(spec.name, spec, spec.build(), layers.Choice(own, {})) for own in sources]
    fits = [found.stacked([found.best(own).source]) for own in shown]
    return [Method(spec.name, spec, f.probe, Reading("dense", at), fitted=f) for f, at in fits]


def _best_layer(table: list[LayerScores], chosen: Source | None) -> int | None:
    if (
        table
        and chosen
        and (block := layers.block_of(chosen.extractor)) in [r.layer for r in table]
    ):
        return block
    return max(table, key=lambda row: row.figures[0] or 0).layer if table else None


def _matched(planned: list[Method], rows: Split, found: layers.Search | None) -> list[Method]:
    """The plain linear probe on each view that SAE probes read, and that no baseline does."""
    baselines = [own for own in planned if own.spec.reads != "latents" and own.spec.saveable]
    if not (found and baselines):
        return []
    read = [own.reading.views for own in baselines if own.reading and not own.fitted]
    saes = {own.reading: 0 for own in planned if own.reading and own.spec.reads == "latents"}
    spec = registry.linear(rows.train.target.kind)
    return [
        Method.of(spec.name, spec, spec.build(), found.best(own.extractor))
        for own in saes
        if own.views not in read
    ]


def _quiver(
    picks: dict[str, Outcome], outcomes: list[Outcome], rows: Split, settings: ProbeSettings
) -> Quiver:
    """The verdict is between methods that read the same layer, with the same pooling."""
    plain, chosen, sae = (picks.get(name) for name in ("without_sae", "with_sae", "best_sae"))
    drawn = Quiver(
        without_sae=plain.scores if plain else None,
        with_sae=chosen.scores if chosen else None,
        best_sae=sae.scores if sae else None,
    )
    if not (plain and chosen and sae):
        return drawn
    if settings.protocol == "strict":
        views = sae.scores.views
        alike = [own for own in outcomes if own.scores.views == views and not own.method.fitted]
        picks = methods.pick(alike, rows.train, settings.protocol, QuiverPolicy())
        if (rival := picks.get("without_sae", plain)) is not plain:
            drawn = replace(drawn, matched=rival.scores)
        plain, chosen = rival, picks["with_sae"]
    gain, lead = (own.tested["test"].against(plain.tested["test"]) for own in (chosen, sae))
    return replace(
        drawn,
        verdict=quiver.verdict(gain),
        gain=Difference.of(gain),
        head_to_head=Difference.of(lead),
    )
