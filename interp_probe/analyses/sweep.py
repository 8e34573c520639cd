"""`sweep`: the probes over many tasks and the levels of a regime, one cell at a time."""

import json
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import astuple, fields
from pathlib import Path
from typing import Any

import numpy as np

from interp_probe.analyses import methods, schedulers
from interp_probe.analyses.cells import Cell
from interp_probe.config import SweepSettings
from interp_probe.data import benchmark, regimes
from interp_probe.data.targets import Binary
from interp_probe.errors import InputError
from interp_probe.model.opening import open_extractors
from interp_probe.policies import QuiverPolicy
from interp_probe.results.base import CutTexts, dump, parse
from interp_probe.results.probes import Band, CellCounts, CellRow, SweepResult
from interp_probe.runs.records import lasting_settings
from interp_probe.runs.spreadsheet import write_csv
from interp_probe.support import stats
from interp_probe.support.progress import track
from interp_probe.support.storage import cache_dir, code_stamp, digest, write_json

SECONDS_BETWEEN_WRITES = 5
QUIVERS = ("quiver_without_sae", "quiver_with_sae")


def run(settings: SweepSettings, folder: Path) -> SweepResult:
    if not all(isinstance(method, str) for method in settings.methods):
        raise InputError("A sweep takes methods by name. Give your own estimator to `probe`.")
    if settings.regime in ("noise", "shift"):  # the paper runs these head to head
        duel: dict[str, Any] = {"methods": ["logistic", "sae"], "k": [128]}
        settings = SweepSettings(**duel | settings.model_dump(exclude_unset=True, warnings=False))
    names = benchmark.find_all(settings.tasks)
    wanted = [
        Cell(name, level)
        for name in names
        for level in regimes.levels(benchmark.load(name), settings.regime, settings.protocol)
    ]
    if not wanted:
        raise InputError(
            "None of these tasks has a shifted set. `interp-probe tasks` shows which do."
        )
    extractors = open_extractors(settings)
    # Bad options fail here, not in cells.
    planned = methods.plan(settings, extractors, settings.seed, Binary())
    # Workers may run elsewhere, so folders go to them by their full paths.
    saes = [extractor.source.name for extractor in extractors if extractor.source]
    checkpoint = extractors[0].checkpoint
    places = {"sae": saes, "preset": None, "adapter": checkpoint.adapter_name}
    model = {"model": checkpoint.name, "revision": None}  # its name holds its revision
    settings = settings.model_copy(update=places | model if settings.model else places)
    identity = [extractor.identity for extractor in extractors]
    store = cache_dir() / "cells" / digest(lasting_settings(settings), identity, code_stamp())

    done: dict[Cell, list[CellRow]] = {}
    for cell in wanted:
        with suppress(FileNotFoundError, ValueError):
            stored = json.loads((store / f"{digest(cell)}.json").read_bytes())
            done[cell] = parse(list[CellRow], stored)
    waiting = [cell for cell in wanted if cell not in done]

    def table() -> list[CellRow]:
        rows = [row for cell in wanted for row in done.get(cell, [])]
        write_csv(folder / "results.csv", [own.name for own in fields(CellRow)], map(astuple, rows))
        return rows

    written = 0.0
    with track(f"Running {len(waiting):,} of {len(wanted):,} cells", len(waiting)) as advance:
        for cell, rows in schedulers.run_all(settings, waiting):
            done[cell] = rows
            if rows[0].status == "ok":  # a failed cell is tried again next time
                write_json(store / f"{digest(cell)}.json", list(map(dump, rows)))
            if time.monotonic() - written > SECONDS_BETWEEN_WRITES:
                table()
                written = time.monotonic()
            advance(1)
    rows = table()
    failed, finished = ([row for row in rows if row.status == own] for own in ("failed", "ok"))
    aucs: dict[tuple[float | None, str], dict[str, float]] = defaultdict(dict)
    for row in finished:
        aucs[row.level, row.method][row.task] = row.test_auc or 0
    ran = {method for _, method in aucs}
    pair = QUIVERS if QUIVERS[0] in ran else ("logistic", "best_sae")
    gains = []
    for level in dict.fromkeys(level for level, _ in aucs):
        without, with_sae = (aucs.get((level, name)) for name in pair)
        if without and with_sae and "best_sae" in ran:
            gains.append(_band(level, "", [with_sae[task] - without[task] for task in without], -1))
    picked = [row.picked for row in finished if row.method == QUIVERS[1]]
    largest = {row.task: row for row in sorted(finished, key=lambda row: row.texts)}.values()
    cuts = [CutTexts(cut=row.texts_cut, of=row.texts, tokens=row.token_limit) for row in largest]
    return SweepResult(
        regime=settings.regime,
        saes=saes,
        methods=[method.name for method in planned],
        tasks=list(dict.fromkeys(cell.task for cell in wanted)),
        cells=CellCounts(total=len(wanted), resumed=len(wanted) - len(waiting), failed=len(failed)),
        failed=failed,
        cut_texts=CutTexts.total(cuts),
        summary=[_band(*key, list(by_task.values()), 0) for key, by_task in aucs.items()],
        compared=list(pair),
        gain=gains,
        by_task={name: aucs.get((None, name), {}) for name in pair},
        sae_picks=sum(name.startswith("sae") for name in picked) if picked else None,
        policy=QuiverPolicy().thresholds(),
        error=f"{len(failed)} of {len(wanted)} cells failed; the first: {failed[0].error} "
        "Run the same command again to retry only those."
        if failed
        else None,
    )


def _band(level: float | None, method: str, values: list[float], least: float) -> Band:
    mean = stats.mean(np.array(values), (least, 1))
    low, high = (mean.low, mean.high) if len(values) > 1 else (None, None)
    return Band(level=level, method=method, mean=mean.value, low=low, high=high, tasks=len(values))
