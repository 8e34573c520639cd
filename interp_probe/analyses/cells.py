"""One cell of a sweep, as a worker runs it."""

import uuid
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from interp_probe.analyses import methods
from interp_probe.config import SweepSettings
from interp_probe.data import benchmark, regimes
from interp_probe.data.targets import Binary
from interp_probe.errors import first_line
from interp_probe.model.opening import open_extractors
from interp_probe.policies import QuiverPolicy
from interp_probe.probes.quiver import Ties
from interp_probe.results.probes import CellRow
from interp_probe.support.progress import hidden


class Cell(NamedTuple):
    task: str
    level: float | None


def job(settings: SweepSettings) -> str:
    """The settings as text, unique to this run, so that no worker reuses an earlier run's model."""
    return uuid.uuid4().hex + " " + settings.model_dump_json(exclude_unset=True, warnings=False)


@lru_cache(maxsize=1)
def _open(options: str) -> tuple[SweepSettings, list[methods.Method]]:
    """A worker keeps its model from one cell to the next."""
    settings = SweepSettings.model_validate_json(options.partition(" ")[2])
    return settings, methods.plan(settings, open_extractors(settings), settings.seed, Binary())


_task = lru_cache(maxsize=2)(benchmark.load)


def extract(options: str, group: list[Cell]) -> None:
    settings, planned = _open(options)
    cuts = (
        regimes.cut(_task(cell.task), settings.regime, cell.level, settings.protocol, settings.seed)
        for cell in group
    )
    with hidden():
        methods.extract(planned, list({text: 0 for cut in cuts for text in cut.examples}))


def run(options: str, cell: Cell, after: None = None) -> tuple[Cell, list[CellRow]]:
    """`after` makes Dask wait for the task's activations."""
    settings, planned = _open(options)
    try:
        with hidden():
            split = regimes.cut(
                _task(cell.task), settings.regime, cell.level, settings.protocol, settings.seed
            )
            outcomes = methods.run(planned, split, settings, settings.seed)
            assert planned[0].reading
            cut = planned[0].reading.extractor.cut_texts(split.examples)
    except Exception as error:  # one cell must not cost the others
        return failed(settings, cell, error)
    # The paper gives ties to SAE probes in these two regimes.
    ties: Ties = "sae" if settings.regime in ("scarcity", "imbalance") else "baseline"
    named = {outcome.method.name: outcome.scores for outcome in outcomes}
    picks = methods.pick(outcomes, split.train, settings.protocol, QuiverPolicy(), ties)
    for name, outcome in picks.items():
        if name == "best_sae":
            named[name] = named[outcome.method.name]
        elif settings.regime not in ("noise", "shift"):  # validation says little about these
            named[f"quiver_{name}"] = named[outcome.method.name]
    return cell, [
        replace(
            _row(settings, cell, "ok"),
            method=name,
            picked=own.name,
            train_rows=len(split.train),
            val_auc=own.val_auc,
            test_auc=own.test_auc,
            test_accuracy=own.test_accuracy,
            test_f1=own.test_f1,
            texts=cut.of,
            texts_cut=cut.cut,
            token_limit=cut.tokens,
        )
        for name, own in named.items()
    ]


def failed(settings: SweepSettings, cell: Cell, error: Exception) -> tuple[Cell, list[CellRow]]:
    return cell, [replace(_row(settings, cell, "failed"), error=first_line(error))]


def _row(settings: SweepSettings, cell: Cell, status: str) -> CellRow:
    level = None if cell.level is None else round(cell.level, 4)
    return CellRow(task=cell.task, regime=settings.regime, level=level, status=status)
