"""The two places where a sweep's cells can run: local processes, or a Dask cluster."""

import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor

import joblib

from interp_probe.analyses import cells
from interp_probe.analyses.cells import Cell
from interp_probe.config import SweepSettings
from interp_probe.errors import InputError, InterpProbeError
from interp_probe.results.probes import CellRow

CONNECT_SECONDS = 15


def run_all(
    settings: SweepSettings, wanted: Sequence[Cell]
) -> Iterator[tuple[Cell, list[CellRow]]]:
    """Each cell with its rows, in the order that they finish."""
    by_task: dict[str, list[Cell]] = {}
    # The largest training sets go first, so that no core waits at the end.
    for cell in reversed(wanted):
        by_task.setdefault(cell.task, []).append(cell)
    groups = list(reversed(by_task.values()))
    if groups:
        yield from (_on_cluster if settings.scheduler else _locally)(settings, groups)


def _locally(
    settings: SweepSettings, groups: list[list[Cell]]
) -> Iterator[tuple[Cell, list[CellRow]]]:
    jobs = min(settings.jobs or joblib.cpu_count(), sum(map(len, groups)))
    options = cells.job(settings)
    # The model runs here, on every core; then the workers, one thread each, share its cache.
    # Doing a few tasks at a time lets results arrive long before the last task has been read.
    size = max(8 * jobs // len(groups[0]), 1)
    with joblib.parallel_config("loky", inner_max_num_threads=1), warnings.catch_warnings():
        # loky takes a worker's late imports for a leak, and replaces it. No cell is lost.
        warnings.filterwarnings("ignore", "A worker stopped")
        for start in range(0, len(groups), size):
            ready = []
            for group in groups[start : start + size]:
                try:
                    cells.extract(options, group)
                    ready += group
                except InputError:
                    raise  # the options are at fault, so every task would fail alike
                except Exception as error:
                    yield from (cells.failed(settings, cell, error) for cell in group)
            parallel = joblib.Parallel(jobs, return_as="generator_unordered", batch_size=1)
            try:
                yield from parallel(joblib.delayed(cells.run)(options, cell) for cell in ready)
            except BrokenExecutor as error:
                raise InterpProbeError(
                    "A worker was killed, perhaps for lack of memory. Finished cells are kept: "
                    "run the command again, with fewer --jobs."
                ) from error


def _on_cluster(
    settings: SweepSettings, groups: list[list[Cell]]
) -> Iterator[tuple[Cell, list[CellRow]]]:
    try:
        import distributed
    except ImportError as error:
        raise InputError(
            '--scheduler needs Dask. Run `pip install ".[dask]"` in the checkout.'
        ) from error
    options = cells.job(settings)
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
            extracted = client.submit(cells.extract, options, group, pure=False)
            for cell in group:
                futures[client.submit(cells.run, options, cell, extracted, pure=False)] = cell
        for future in distributed.as_completed(futures, loop=client.loop):
            try:
                yield future.result()
            except Exception as error:
                yield cells.failed(settings, futures[future], error)
