"""The public API: one function a command, with the command's options as keywords."""

import inspect
import os
from collections.abc import Callable, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any, cast

from pydantic import ValidationError

from interp_probe import config
from interp_probe.api import runs
from interp_probe.api.runs import Run, as_run
from interp_probe.errors import InputError, Unfinished, suggest
from interp_probe.results.base import Header, Result
from interp_probe.runs import folders, records
from interp_probe.support.progress import hidden


def _command[**P, R: Run](
    name: str, kind: Callable[P, config.Settings], returns: type[R], summary: str, example: str
) -> Callable[P, R]:
    def call(*args: P.args, **options: P.kwargs) -> R:
        given = dict(zip(POSITIONAL.get(name, ()), args, strict=False))
        if len(args) > len(given):
            raise InputError(f"{call.__name__}() takes its options by name, as in task='66'.")
        return cast(R, _run(name, parse_settings(kind, given | options)))

    call.__name__ = call.__qualname__ = name.replace("-", "_")
    fields = kind.model_fields  # type: ignore[attr-defined]
    arguments = "".join(f"    {key}: {field.description}\n" for key, field in fields.items())
    call.__doc__ = (
        f"{summary}\n\n{'Args:' * bool(fields)}\n{arguments}\nReturns:\n    A `{returns.__name__}`."
        f"\n\nExample:\n    interp_probe.{call.__name__}({example})"
    )
    keyword = inspect.Parameter.KEYWORD_ONLY
    defaults = {
        k: None if f.default_factory or f.is_required() else f.default for k, f in fields.items()
    }
    parameters = [inspect.Parameter(key, keyword, default=value) for key, value in defaults.items()]
    call.__signature__ = inspect.Signature(parameters, return_annotation=returns)  # type: ignore[attr-defined]
    COMMANDS[name] = (call, kind)
    return call


def parse_settings(kind: Any, options: dict[str, Any]) -> Any:
    try:
        return kind(**{name: value for name, value in options.items() if value is not None})
    except ValidationError as error:
        fault = error.errors()[0]
        name = str(fault["loc"][0])
        if fault["type"] == "extra_forbidden":
            raise InputError(
                f"There is no option {name!r}.{suggest(name, kind.model_fields)}"
            ) from None
        reason = fault["msg"].removeprefix("Value error, ")
        given = "" if fault["type"] == "missing" else f", not {fault['input']!r}"
        raise InputError(f"--{name.replace('_', '-')}: {reason}{given}.") from None


def _run(name: str, settings: Any) -> Run:
    from interp_probe import render
    from interp_probe.analyses import listing

    if name == "report":
        run = as_run(records.load(settings.run_dir))
        if os.access(run["run_dir"], os.W_OK):  # a run that is archived can still be shown
            render.write_files(run)
        return run
    start = records.header(name, settings)
    if name in ("tasks", "cache"):
        return as_run(
            records.compose(start, listing.tasks() if name == "tasks" else listing.cache(settings))
        )
    if name == "probe" and not settings.out and _is_in_memory(settings):
        with hidden():
            result, probe = _analysis(name).compare(settings)
        run = as_run(records.compose(start, result))
        run._unsaved = probe
        return run
    from interp_probe.api import reuse

    with folders.claim(settings.out, start) as folder:
        if earlier := reuse.restore(start, settings, folder):
            render.write_files(run := as_run(earlier))
        else:
            run = saved(start, _analysis(name).run(settings, folder), folder)
            reuse.keep(start, settings, folder, run)
    if run.error:
        raise Unfinished(run.error, run)
    return run


def _analysis(name: str) -> Any:
    return import_module(f"interp_probe.analyses.{ANALYSES.get(name, name)}")


def saved(start: Header, result: Result, folder: Path) -> Run:
    """The run, once its record and its reports are written."""
    from interp_probe import render

    run = as_run(records.save(start, result, folder))
    render.write_files(run)
    return run


def _is_in_memory(settings: config.ProbeSettings) -> bool:
    """Whether the caller gave arrays or estimators, and so is working as with a library."""
    data, apart = settings.data, settings.activations
    return (
        (apart is not None and not isinstance(apart, str | os.PathLike))
        or "activations" in (data if isinstance(data, Mapping) else getattr(data, "columns", ()))
        or not all(isinstance(method, str) for method in settings.methods)
    )


COMMANDS: dict[str, tuple[Callable[..., Run], Any]] = {}
POSITIONAL = {"predict": ("run_dir",), "report": ("run_dir",), "cache": ("action",)}
ANALYSES = {"probe": "compare", "train-sae": "train"}

tasks = _command(
    "tasks", config.TasksSettings, runs.TasksRun, "List the benchmark's 113 tasks.", ""
)
probe = _command(
    "probe",
    config.ProbeSettings,
    runs.ProbeRun,
    "Compare baseline and SAE probes on one task.",
    'data={"activations": X, "label": y}, methods=["logistic", LinearSVC()]',
)
sweep = _command(
    "sweep",
    config.SweepSettings,
    runs.SweepRun,
    "Compare probes over many tasks and a regime.",
    'tasks=[117, 130], regime="noise"',
)
explain = _command(
    "explain",
    config.ExplainSettings,
    runs.ExplainRun,
    "Show, describe and score latents.",
    "latent=[1716]",
)
survey = _command(
    "survey",
    config.SurveySettings,
    runs.SurveyRun,
    "Find and judge each task's best single latent.",
    "tasks=[22, 66]",
)
prune = _command(
    "prune",
    config.PruneSettings,
    runs.PruneRun,
    "Rank a probe's latents, and drop the spurious ones.",
    'data="reviews.csv", description="The review is positive."',
)
diagnose = _command(
    "diagnose",
    config.DiagnoseSettings,
    runs.DiagnoseRun,
    "Find why a probe fails under shift.",
    'data="reviews.csv", shifted="tweets.csv"',
)
investigate = _command(
    "investigate",
    config.InvestigateSettings,
    runs.InvestigateRun,
    "Find what is wrong with a probe or a classifier, and test it.",
    'data="reviews.csv", prediction_column="predicted"',
)
audit = _command(
    "audit",
    config.AuditSettings,
    runs.AuditRun,
    "Find shortcuts, wrong labels and leaks in a dataset.",
    'data="reviews.csv"',
)
predict = _command(
    "predict",
    config.PredictSettings,
    runs.PredictRun,
    "Score new rows with a saved probe.",
    '"runs/reviews", data="new.csv"',
)
report = _command("report", config.ReportSettings, Run, "Show a saved run again.", '"runs/reviews"')
train_sae = _command(
    "train-sae",
    config.TrainSettings,
    runs.TrainRun,
    "Train an SAE for any model.",
    'model="pythia-70m", tokens=100_000',
)
cache = _command(
    "cache", config.CacheSettings, runs.CacheRun, "List or clear what is cached.", '"list"'
)
