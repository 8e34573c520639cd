"""The results of `tasks`, `cache` and `train-sae`."""

from interp_probe.results.base import Result, TaskInfo, model


@model
class ListedTask(TaskInfo):
    shifted_rows: int


@model
class TasksResult(Result):
    TABLE = "tasks"

    tasks: list[ListedTask]


@model
class CacheEntry:
    what: str
    bytes: int


@model
class CacheResult(Result):
    TABLE = "entries"

    folder: str
    entries: list[CacheEntry]
    freed_bytes: int


@model
class Amount:
    texts: int
    tokens: int


@model
class SaeQuality(Amount):
    variance_explained: float
    l0: float
    dead: float


@model
class TrainResult(Result):
    sae: str
    model: str
    hook: str
    width: int
    trained_on: Amount
    held_out: SaeQuality
