"""`sweep`: the probes over many tasks and the levels of a regime, one cell at a time."""

import json
import time
from collections import defaultdict
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from interp_probe.analyses import methods, schedulers
from interp_probe.analyses.cells import Cell
from interp_probe.config import SweepSettings
from interp_probe.data import benchmark, regimes
from interp_probe.errors import InputError
from interp_probe.model.extractor import open_extractors
from interp_probe.runs.records import Record, lasting_settings, total_cut
from interp_probe.runs.spreadsheet import write_records
from interp_probe.support.progress import track
from interp_probe.support.storage import cache_dir, digest, write_json

SECONDS_BETWEEN_WRITES = 5
QUIVERS = ("quiver_without_sae", "quiver_with_sae")


def run(settings: SweepSettings, folder: Path) -> Record:
    if settings.regime in ("noise", "shift"):  # the paper runs these head to head
        duel: Record = {"methods": ["logistic", "sae"], "k": [128]}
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
    planned = methods.plan(
        settings, extractors, settings.seed
    )  # bad options fail here, not in cells
    # Workers may run elsewhere, so folders go to them by their full paths.
    saes = [extractor.source.name for extractor in extractors if extractor.source]
    model = settings.model and extractors[0].checkpoint.name
    settings = settings.model_copy(update={"sae": saes, "preset": None, "model": model})
    identity = [(b.checkpoint.stamp, b.hook, b.source and repr(b.source.facts)) for b in extractors]
    store = (
        cache_dir()
        / "cells"
        / digest(lasting_settings(settings), identity, version("interp-probe"))
    )

    done: dict[Cell, list[Record]] = {}
    for cell in wanted:
        with suppress(FileNotFoundError, ValueError):
            done[cell] = json.loads((store / f"{digest(cell)}.json").read_bytes())
    waiting = [cell for cell in wanted if cell not in done]

    def table() -> list[Record]:
        rows = [row for cell in wanted for row in done.get(cell, [])]
        write_records(folder / "results.csv", rows)
        return rows

    written = 0.0
    with track(f"Running {len(waiting):,} of {len(wanted):,} cells", len(waiting)) as advance:
        for cell, rows in schedulers.run_all(settings, waiting):
            done[cell] = rows
            if rows[0]["status"] == "ok":  # a failed cell is tried again next time
                write_json(store / f"{digest(cell)}.json", rows)
            if time.monotonic() - written > SECONDS_BETWEEN_WRITES:
                table()
                written = time.monotonic()
            advance(1)
    rows = table()
    failed = [row for row in rows if row["status"] == "failed"]
    results = {
        "regime": settings.regime,
        "saes": saes,
        "methods": [method.name for method in planned],
        "tasks": list(dict.fromkeys(cell.task for cell in wanted)),
        "cells": {
            "total": len(wanted),
            "resumed": len(wanted) - len(waiting),
            "failed": len(failed),
        },
        "failed": failed,
        "cut_texts": _cut([row for row in rows if row["status"] == "ok"]),
        **_summary([row for row in rows if row["status"] == "ok"]),
    }
    if failed:
        results["error"] = (
            f"{len(failed)} of {len(wanted)} cells failed; the first: {failed[0]['error']} "
            "Run the same command again to retry only those."
        )
    return results


def _cut(rows: list[Record]) -> Record | None:
    """Over the largest cell of each task."""
    largest = {row["task"]: row for row in sorted(rows, key=lambda row: row["texts"])}.values()
    return total_cut(
        [{"cut": r["texts_cut"], "of": r["texts"], "tokens": r["token_limit"]} for r in largest]
    )


def _summary(rows: list[Record]) -> Record:
    """Means over tasks at each level, and the paired gain from having SAE probes."""
    aucs: dict[tuple[Any, str], dict[str, float]] = defaultdict(dict)
    for row in rows:
        aucs[row["level"], row["method"]][row["task"]] = row["test_auc"]
    names = dict.fromkeys(method for _, method in aucs)
    pair = QUIVERS if QUIVERS[0] in names else ("logistic", "best_sae")
    gains = []
    for level in dict.fromkeys(level for level, _ in aucs):
        without, with_sae = (aucs.get((level, name)) for name in pair)
        if without and with_sae and "best_sae" in names:
            gains.append({"level": level, **_band([with_sae[t] - without[t] for t in without])})
    picked = [row["picked"] for row in rows if row["method"] == QUIVERS[1]]
    return {
        "summary": [
            {"level": level, "method": method, **_band(list(by_task.values()), least=0)}
            for (level, method), by_task in aucs.items()
        ],
        "compared": list(pair),
        "gain": gains,
        "by_task": {name: aucs.get((None, name), {}) for name in pair},
        "sae_picks": sum(name.startswith("sae") for name in picked) if picked else None,
    }


def _band(values: list[float], least: float = -1) -> Record:
    """The mean and its 95% interval, held within what an AUC, or a gain in one, can be."""
    mean = float(np.mean(values))
    if len(values) == 1:
        return {"mean": mean, "low": None, "high": None, "tasks": 1}
    from scipy.special import stdtrit

    half = float(stdtrit(len(values) - 1, 0.975) * np.std(values, ddof=1) / len(values) ** 0.5)
    return {
        "mean": mean,
        "low": max(mean - half, least),
        "high": min(mean + half, 1),
        "tasks": len(values),
    }
