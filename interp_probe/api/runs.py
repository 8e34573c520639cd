"""What the commands return: a record, which is also its typed result."""

from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from interp_probe.errors import InputError
from interp_probe.results.audit import AuditResult
from interp_probe.results.base import Header, Result, Stored, parse
from interp_probe.results.investigation import InvestigateResult
from interp_probe.results.latents import ExplainResult, SurveyResult
from interp_probe.results.other import CacheResult, TasksResult, TrainResult
from interp_probe.results.probes import PredictResult, ProbeResult, SweepResult
from interp_probe.results.pruning import DiagnoseResult, PruneResult

if TYPE_CHECKING:
    from interp_probe.analyses.trained import TrainedProbe


class Run(dict[str, Any], Stored):
    """A run's record. A notebook shows it as the report.

    It is a dict, as `--json` prints it. Its keys are typed attributes too.

    Example:
        run["latents"][0]["description"] == run.latents[0].description
        run.to_frame()  # the main table, as a DataFrame
    """

    _unsaved: "TrainedProbe | None" = None  # the probe of a run that has no folder

    def __init__(self, record: dict[str, Any]):
        dict.__init__(self, record)
        kind = type(self).__bases__[-1] if type(self) is not Run else Result
        self.__dict__.update(vars(parse(Header, record)) | vars(parse(kind, record)))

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


class TasksRun(Run, TasksResult): ...


class ProbeRun(Run, ProbeResult): ...


class SweepRun(Run, SweepResult): ...


class ExplainRun(Run, ExplainResult): ...


class SurveyRun(Run, SurveyResult): ...


class PruneRun(Run, PruneResult): ...


class DiagnoseRun(Run, DiagnoseResult): ...


class InvestigateRun(Run, InvestigateResult): ...


class AuditRun(Run, AuditResult): ...


class PredictRun(Run, PredictResult): ...


class TrainRun(Run, TrainResult): ...


class CacheRun(Run, CacheResult): ...


KINDS: dict[str, type[Run]] = {
    "tasks": TasksRun,
    "probe": ProbeRun,
    "sweep": SweepRun,
    "explain": ExplainRun,
    "survey": SurveyRun,
    "prune": PruneRun,
    "diagnose": DiagnoseRun,
    "investigate": InvestigateRun,
    "audit": AuditRun,
    "predict": PredictRun,
    "train-sae": TrainRun,
    "cache": CacheRun,
}


def as_run(record: dict[str, Any]) -> Run:
    try:
        return (Run if record.get("status") == "estimate" else KINDS[record["command"]])(record)
    except (ValidationError, KeyError) as error:
        place = (
            ".".join(map(str, error.errors()[0]["loc"]))
            if isinstance(error, ValidationError)
            else "command"
        )
        raise InputError(
            f"The record in {record['run_dir']} has no valid `{place}`. Restore its run.json, or "
            "upgrade interp-probe."
        ) from error
