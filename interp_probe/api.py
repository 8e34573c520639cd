"""The public API: one function a command, with the command's options as keywords."""

import inspect
import os
from collections.abc import Callable
from importlib import import_module
from typing import Any, ParamSpec

from pydantic import ValidationError

from interp_probe import config
from interp_probe.errors import InputError, Unfinished, suggest
from interp_probe.runs import folders, records

P = ParamSpec("P")


class Run(dict[str, Any]):
    """A run's record, as `--json` prints it. A notebook shows it as the report."""

    def show(self) -> None:
        """Print the tables that the command line would."""
        from interp_probe.render import layout, terminal

        terminal.show(layout(self))

    def _repr_html_(self) -> str:
        from markupsafe import escape

        from interp_probe.render import html, layout

        # A frame keeps the page's styles away from the notebook's.
        frame = (
            '<iframe sandbox="allow-scripts" style="width:100%;height:640px;border:0" '
            'srcdoc="{}"></iframe>'
        )
        return frame.format(escape(html.page(layout(self))))


def _command(name: str, kind: Callable[P, config.Settings], summary: str) -> Callable[P, Run]:
    def call(*args: P.args, **options: P.kwargs) -> Run:
        given = dict(zip(POSITIONAL.get(name, ()), args, strict=False))
        if len(args) > len(given):
            raise InputError(f"{call.__name__}() takes its options by name, as in task='66'.")
        return Run(_run(name, _parse(kind, given | options)))

    call.__name__ = call.__qualname__ = name.replace("-", "_")
    fields = kind.model_fields  # type: ignore[attr-defined]
    call.__doc__ = "\n".join(
        [summary, "", *(f"{key}: {f.description}" for key, f in fields.items())]
    )
    keyword = inspect.Parameter.KEYWORD_ONLY
    defaults = {
        k: None if f.default_factory or f.is_required() else f.default for k, f in fields.items()
    }
    parameters = [inspect.Parameter(key, keyword, default=value) for key, value in defaults.items()]
    call.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    COMMANDS[name] = (call, kind)
    return call


def _parse(kind: Any, options: dict[str, Any]) -> Any:
    try:
        return kind(**{name: value for name, value in options.items() if value is not None})
    except ValidationError as error:
        fault = error.errors()[0]
        name = str(fault["loc"][0])
        if fault["type"] == "extra_forbidden":
            raise InputError(
                f"There is no option {name!r}.{suggest(name, kind.model_fields)}"
            ) from None
        given = "" if fault["type"] == "missing" else f", not {fault['input']!r}"
        raise InputError(f"--{name.replace('_', '-')}: {fault['msg']}{given}.") from None


def _run(name: str, settings: Any) -> records.Record:
    from interp_probe import render
    from interp_probe.analyses import listing

    if name in ("tasks", "cache"):
        results = listing.tasks() if name == "tasks" else listing.cache(settings)
        return records.header(name, settings) | results
    if name == "report":
        record = records.load(settings.run_dir)
        if os.access(record["run_dir"], os.W_OK):  # a run that is archived can still be shown
            render.write_files(record)
        return record
    start = records.header(name, settings)
    with folders.claim(settings.out, start) as folder:
        study = import_module(f"interp_probe.analyses.{STUDIES.get(name, name)}")
        record = records.save(start, folder, study.run(settings, folder))
        render.write_files(record)
    if record["status"] == "failed":
        raise Unfinished(record["error"], Run(record))
    return record


COMMANDS: dict[str, tuple[Callable[..., Run], Any]] = {}
POSITIONAL = {"predict": ("run_dir",), "report": ("run_dir",), "cache": ("action",)}
STUDIES = {"probe": "compare", "train-sae": "train"}

tasks = _command("tasks", config.TasksSettings, "List the benchmark's 113 tasks.")
probe = _command("probe", config.ProbeSettings, "Compare baseline and SAE probes on one task.")
sweep = _command("sweep", config.SweepSettings, "Compare probes over many tasks and a regime.")
explain = _command("explain", config.ExplainSettings, "Show, describe and score latents.")
survey = _command("survey", config.SurveySettings, "Find and judge each task's best single latent.")
prune = _command(
    "prune", config.PruneSettings, "Rank a probe's latents, and drop the spurious ones."
)
diagnose = _command("diagnose", config.DiagnoseSettings, "Find why a probe fails under shift.")
audit = _command(
    "audit", config.AuditSettings, "Find shortcuts, wrong labels and leaks in a dataset."
)
predict = _command("predict", config.PredictSettings, "Score new text with a saved probe.")
report = _command("report", config.ReportSettings, "Show a saved run again.")
train_sae = _command("train-sae", config.TrainSettings, "Train an SAE for any model.")
cache = _command("cache", config.CacheSettings, "List or clear what is cached.")
