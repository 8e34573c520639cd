"""DataFrames, datasets, dicts and lists, as a header and rows of cells."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from interp_probe.errors import InputError


@dataclass(frozen=True)
class Table:
    name: str
    columns: list[str]
    rows: list[list[Any]]
    class_names: dict[str, list[str]] = field(default_factory=dict)  # where cells are their codes
    unnamed: bool = False  # the columns' names are ours, since the rows came as tuples


def from_object(name: str, data: Any) -> Table:
    if hasattr(data, "column_names") and hasattr(data, "features"):  # a Hugging Face dataset
        return with_features(from_object(name, data.to_dict()), data.features.to_dict())
    if hasattr(data, "columns") and hasattr(data, "isna"):
        cells = data.astype(object).where(data.notna(), None).to_numpy().tolist()
        return Table(name, [str(column) for column in data.columns], cells)
    if isinstance(data, Mapping):
        return _from_mapping(name, data)
    if not isinstance(data, Iterable):
        raise InputError(f"A {type(data).__name__} is not data. Give a file, DataFrame or list.")
    if is_matrix(data):
        return _from_mapping(name, {"activations": data})
    items = list(data)
    if items and all(map(is_chat, items)):
        return Table(name, ["messages"], [[item] for item in items])
    if all(isinstance(item, Mapping) for item in items):
        keys = list(dict.fromkeys(key for item in items for key in item))
        return Table(name, list(map(str, keys)), [[item.get(k) for k in keys] for item in items])
    if all(isinstance(item, str) for item in items):
        return Table(name, ["text"], [[item] for item in items])
    if all(isinstance(item, list | tuple) and len(item) == 2 for item in items):
        return Table(name, ["text", "label"], [list(item) for item in items], unnamed=True)
    raise InputError(
        f"{name} must hold only texts, only chats, only (text, label) pairs, or only records."
    )


def as_rows(inputs: Any) -> Any:
    """One text or chat, as a list of one. A string would otherwise be taken for a path."""
    return [inputs] if isinstance(inputs, str) or is_chat(inputs) else inputs


def is_matrix(value: Any) -> bool:
    """An array or a tensor of numbers, with several to a row."""
    kind = str(getattr(value, "dtype", ""))
    return getattr(value, "ndim", 1) > 1 and ("float" in kind or "int" in kind)


def is_chat(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(m, Mapping) and "role" in m for m in value)


def with_features(table: Table, features: Mapping[str, Any]) -> Table:
    """Takes the names of each ClassLabel from a Hugging Face dataset's features."""
    named = {key: own["names"] for key, own in features.items() if "names" in own}
    return replace(table, class_names={k: v for k, v in named.items() if isinstance(v, list)})


def _from_mapping(name: str, data: Mapping[Any, Any]) -> Table:
    if any(hasattr(value, "features") for value in data.values()):
        raise InputError(f"{name} holds the splits {list(data)}. Give one of them.")
    columns = {
        str(key): _column(value)
        for key, value in data.items()
        if isinstance(value, Iterable) and not isinstance(value, str)
    }
    # Records under one key, as in {"data": [...]}, perhaps beside some metadata.
    wrapped = [v for v in columns.values() if v and all(isinstance(item, Mapping) for item in v)]
    lengths = {len(values) for values in columns.values()}
    if len(wrapped) == 1 and (len(columns) == 1 or len(lengths) > 1):
        return from_object(name, wrapped[0])
    if len(lengths) > 1 and not wrapped:
        sizes = {key: len(values) for key, values in list(columns.items())[:8]}
        raise InputError(
            f"The columns of {name} have the lengths {sizes}. Give each one value a row."
        )
    if len(lengths) != 1 or len(wrapped) == len(columns):
        raise InputError(f"{name} has the keys {list(data)[:8]}. Give one list of records instead.")
    return Table(name, list(columns), [list(row) for row in zip(*columns.values(), strict=True)])


def _column(values: Any) -> list[Any]:
    if hasattr(values, "detach"):  # a torch tensor, perhaps on a GPU or in bfloat16
        values = values.detach().cpu()
        values = (values.float() if values.is_floating_point() else values).numpy()
    if hasattr(values, "columns"):  # a DataFrame would give its column names
        values = values.to_numpy()
    return list(values.values() if isinstance(values, Mapping) else values)
