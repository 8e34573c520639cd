"""Opens a run's task, and makes sure that its description is attached to the right class."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from interp_probe.config import DataSettings
from interp_probe.data.dataset import Task
from interp_probe.data.files import load_task
from interp_probe.errors import InputError
from interp_probe.latents.explainer import Explainer
from interp_probe.latents.interpreters import Interpreters
from interp_probe.model import entailment
from interp_probe.model.opening import open_extractor
from interp_probe.policies import DescriptionPolicy

SURE, DOUBTFUL = 0.93, 0.5  # probabilities


def open_task(settings: DataSettings, all_classes: bool = False) -> Task:
    """With `all_classes`, many classes stay apart even if one of them is named as positive."""
    task = _described(load_task(settings))
    if task.positive is None or (all_classes and len(task.target.classes) > 2):
        return task
    return task.detecting(task.positive, task.positive_by)


def open_explainer(settings: Any, policy: DescriptionPolicy) -> Explainer:
    """`settings` are those of a command that reads latents."""
    interpreters = Interpreters(settings, settings.device)
    return Explainer(open_extractor(settings), interpreters, settings, settings.seed, policy)


def _described(task: Task) -> Task:
    classes = sorted(task.target.classes)
    if task.positive_by in ("option", "value") or not task.description or len(classes) != 2:
        return task
    if named := described_class(task.description, classes):
        note = (
            f'"{named}" is the positive class, as the description fits it. --positive changes that.'
        )
        return replace(task, positive=named, positive_by="description", notes=[*task.notes, note])
    if task.positive_by == "order":
        raise InputError(
            f"It is not clear whether --description is true of the rows labelled {classes[0]!r} or "
            f"{classes[1]!r}. Name that class with --positive."
        )
    return task


def described_class(description: str, classes: Sequence[str]) -> str | None:
    """The one of two classes that the description plainly entails, or plainly leaves."""
    if min(map(len, classes)) < 2:
        return None  # a letter means nothing
    pairs = [(description, f"This is {name.replace('_', ' ')}.") for name in classes]
    follows, contradicts = entailment.infer(pairs)
    fitting = [
        classes[own]
        for own, other in ((0, 1), (1, 0))
        if (follows[own] > SURE and follows[other] < DOUBTFUL)
        or (contradicts[other] > SURE and contradicts[own] < DOUBTFUL / 2)
    ]
    return fitting[0] if len(fitting) == 1 else None
