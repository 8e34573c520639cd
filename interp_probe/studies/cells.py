"""One cell of a sweep, and the two places where cells can run: local processes, or Dask."""

import uuid
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import joblib

from interp_probe.config import SweepSettings
from interp_probe.data import benchmark, regimes
from interp_probe.errors import InputError, InterpProbeError, first_line
from interp_probe.progress import hidden
from interp_probe.records import Record
from interp_probe.studies import methods
from interp_probe.workbench import open_benches

CONNECT_SECONDS = 15


class Cell(NamedTuple):
    task: str
    level: float | None


def run_all(settings: SweepSettings, cells: Sequence[Cell]) -> Iterator[tuple[Cell, list[Record]]]:
    """Each cell with its rows, in the order that they finish."""
    by_task: dict[str, list[Cell]] = {}
    for cell in reversed(
        cells
    ):  # the largest training sets first, so that no core waits at the end
        by_task.setdefault(cell.task, []).append(cell)
    groups = list(reversed(by_task.values()))
    if groups:
        yield from (_on_cluster if settings.scheduler else _locally)(settings, groups)


def _locally(
    settings: SweepSettings, groups: list[list[Cell]]
) -> Iterator[tuple[Cell, list[Record]]]:
    jobs = min(settings.jobs or joblib.cpu_count(), sum(map(len, groups)))
    options = _job(settings)
    # The model runs here, on every core; then the workers, one thread each, share its cache.
    # Doing a few tasks at a time lets results arrive long before the last task has been read.
    size = max(8 * jobs // len(groups[0]), 1)
    with joblib.parallel_config("loky", inner_max_num_threads=1):
        for start in range(0, len(groups), size):
            ready = []
            for group in groups[start : start + size]:
                try:
                    _extract(options, group)
                    ready += group
                except InputError:
                    raise  # the options are at fault, so every task would fail alike
                except Exception as error:
                    yield from (_failed(settings, cell, error) for cell in group)
            parallel = joblib.Parallel(jobs, return_as="generator_unordered", batch_size=1)
            yield from parallel(joblib.delayed(_run)(options, cell) for cell in ready)


def _on_cluster(
    settings: SweepSettings, groups: list[list[Cell]]
) -> Iterator[tuple[Cell, list[Record]]]:
    try:
        import distributed
    except ImportError as error:
        raise InputError(
            '--scheduler needs Dask. Run `pip install ".[dask]"` in the checkout.'
        ) from error
    options = _job(settings)
    try:
        client = distributed.Client(
            settings.scheduler, timeout=CONNECT_SECONDS, set_as_default=False
        )
    except (OSError, ValueError) as error:
        raise InterpProbeError(
            f"No Dask scheduler answered at {settings.scheduler}. Start one, or leave out "
            "--scheduler."
        ) from error
    with client:
        futures = {}
        for group in groups:
            extracted = client.submit(_extract, options, group, pure=False)
            for cell in group:
                futures[client.submit(_run, options, cell, extracted, pure=False)] = cell
        for future in distributed.as_completed(futures, loop=client.loop):
            try:
                yield future.result()
            except Exception as error:
                yield _failed(settings, futures[future], error)


def _job(settings: SweepSettings) -> str:
    """The settings as text, unique to this run, so that no worker reuses an earlier run's model."""
    return uuid.uuid4().hex + " " + settings.model_dump_json(exclude_unset=True, warnings=False)


@lru_cache(maxsize=1)
def _open(options: str) -> tuple[SweepSettings, list[methods.Method]]:
    """A worker keeps its model from one cell to the next."""
    settings = SweepSettings.model_validate_json(options.partition(" ")[2])
    return settings, methods.plan(settings, open_benches(settings), settings.seed)


_task = lru_cache(maxsize=2)(benchmark.load)


def _extract(options: str, group: list[Cell]) -> None:
    settings, planned = _open(options)
    cuts = (
        regimes.cut(_task(cell.task), settings.regime, cell.level, settings.protocol, settings.seed)
        for cell in group
    )
    with hidden():
        methods.extract(
            planned, list({text: 0 for cut in cuts for text in cut.texts}), settings.pool
        )


def _run(options: str, cell: Cell, after: None = None) -> tuple[Cell, list[Record]]:
    """`after` makes Dask wait for the task's activations."""
    settings, planned = _open(options)
    try:
        with hidden():
            split = regimes.cut(
                _task(cell.task), settings.regime, cell.level, settings.protocol, settings.seed
            )
            results = methods.run(planned, split, settings, settings.seed)
    except Exception as error:  # one cell must not cost the others
        return _failed(settings, cell, error)
    # The paper gives ties to SAE probes in these two regimes.
    ties = "sae" if settings.regime in ("scarcity", "imbalance") else "baseline"
    named = {result.method.name: result for result in results}
    for name, result in methods.pick(results, split.train.y, settings.protocol, ties).items():
        if name == "best_sae":
            named[name] = result
        elif settings.regime not in ("noise", "shift"):  # validation says little about these
            named[f"quiver_{name}"] = result
    scores = ("val_auc", "test_auc", "test_accuracy", "test_f1")
    return cell, [
        _row(settings, cell, "ok")
        | {"method": name, "picked": result.method.name, "train_rows": len(split.train)}
        | {key: value for key, value in result.to_record().items() if key in scores}
        for name, result in named.items()
    ]


def _failed(settings: SweepSettings, cell: Cell, error: Exception) -> tuple[Cell, list[Record]]:
    return cell, [_row(settings, cell, "failed") | {"error": first_line(error)}]


def _row(settings: SweepSettings, cell: Cell, status: str) -> Record:
    level = None if cell.level is None else round(cell.level, 4)
    return {"task": cell.task, "regime": settings.regime, "level": level, "status": status}
