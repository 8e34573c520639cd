"""The paper's 113 binary tasks and 8 shifted sets, read from the `sae-probes` package's data."""

import importlib.util
import tomllib
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import csv

from interp_probe.data.dataset import Dataset, Task
from interp_probe.data.targets import Binary
from interp_probe.errors import InputError, InterpProbeError, suggest


@cache
def catalog() -> dict[str, dict[str, Any]]:
    """Our description of each task, by name, in the benchmark's order."""
    return tomllib.loads(Path(__file__).with_name("catalog.toml").read_text(encoding="utf-8"))


def find(name: str | int) -> str:
    """The full name of a task that was given by name, by number, or without its number."""
    wanted = str(name).strip().casefold()
    for known in catalog():
        if wanted in (known.casefold(), *known.casefold().split("_", 1)):
            return known
    raise InputError(
        f"There is no task named {str(name)!r}.{suggest(wanted, catalog())} "
        "`interp-probe tasks` lists them all."
    )


def load(name: str | int) -> Task:
    name = find(name)
    entry = catalog()[name]
    texts, labels = _rows(f"cleaned_data/{name}")
    positive = entry.get("positive", "1")
    target = Binary((*set(labels) - {positive}, positive))
    data, shifted = Dataset.labelled(texts, labels, target), None
    if "shift" in entry:
        texts, labels = _rows(f"OOD data/{name}_OOD")
        renamed = entry.get("shifted_labels", {})
        shifted = Dataset.labelled(texts, [renamed.get(own, own) for own in labels], target)
    return Task(name, entry["description"], data, positive, None, shifted, entry.get("shift"), True)


def find_all(names: Sequence[str]) -> list[str]:
    if not names:
        raise InputError("Name the tasks with --tasks A,B, or use --tasks all.")
    return list(catalog()) if "all" in names else list(dict.fromkeys(map(find, names)))


def translations(name: str) -> dict[str, str]:
    """The benchmark's own translations of a task's phrase, by language, where it has them."""
    stem = f"OOD data/{name}_translations"
    if not (_data_dir() / f"{stem}.csv.zst").exists():
        return {}
    table = _table(stem, ["Language", "Translation"]).to_pydict()
    return dict(zip(table["Language"], table["Translation"], strict=True))


def other_texts() -> list[list[str]]:
    """The texts of each dataset in the package that is not a binary task."""
    files = sorted((_data_dir() / "cleaned_data").glob("*.csv.zst"))
    names = [file.name.removesuffix(".csv.zst") for file in files]
    others = [name for name in names if name not in catalog()]
    return [_table(f"cleaned_data/{name}", ["prompt"])["prompt"].to_pylist() for name in others]


def _rows(stem: str) -> tuple[list[str], list[str]]:
    table = _table(stem, ["prompt", "target"])
    return table["prompt"].to_pylist(), table["target"].to_pylist()


def _table(stem: str, columns: list[str]) -> pa.Table:
    return csv.read_csv(
        _data_dir() / f"{stem}.csv.zst",
        parse_options=csv.ParseOptions(newlines_in_values=True),
        convert_options=csv.ConvertOptions(
            include_columns=columns, column_types=dict.fromkeys(columns, pa.string())
        ),
    )


@cache
def _data_dir() -> Path:
    # Importing the package would read every dataset; finding it reads none.
    spec = importlib.util.find_spec("sae_probes")
    if spec is None or spec.origin is None:
        raise InterpProbeError("The benchmark's data is missing. Run `pip install sae-probes`.")
    return Path(spec.origin).parent / "data"
