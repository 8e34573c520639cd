"""Prefix sharing: in a causal model, texts that begin alike have the same values so far.

So a batch's projections are computed once for BOS, a chat template or a common opening, and never
for padding.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch

LEAST_SAVING = 0.04  # what picking rows out and putting them back costs

# The batch's distinct places, and for each place the number of the one that stands for it.
_plan: ContextVar[tuple[torch.Tensor, torch.Tensor] | None] = ContextVar("plan", default=None)


@contextmanager
def shared(ids: torch.Tensor, mask: torch.Tensor) -> Iterator[None]:
    """Only neighbouring texts are compared, so they should come sorted by their ids."""
    ids = ids.masked_fill(mask == 0, -1)
    repeats = torch.zeros_like(ids, dtype=torch.bool)
    repeats[1:] = (ids[1:] == ids[:-1]).cummin(dim=1).values
    distinct = ~repeats & (mask == 1)
    numbers = (distinct.flatten().cumsum(0) - 1).view_as(ids) * distinct
    plan = distinct.flatten().nonzero()[:, 0], numbers.cummax(dim=0).values
    square = ids.shape[0] == ids.shape[1]  # it could not be told from one that has time first
    token = _plan.set(None if square or distinct.float().mean() > 1 - LEAST_SAVING else plan)
    try:
        yield
    finally:
        _plan.reset(token)


def once_each(project: Callable[[torch.Tensor], torch.Tensor], x: torch.Tensor) -> torch.Tensor:
    """`project(x)`, for a function that treats each token's vector on its own."""
    plan = _plan.get()
    if plan is None or x.shape[:-1] != plan[1].shape:
        return project(x)
    distinct, numbers = plan
    found = project(x.flatten(0, 1).index_select(0, distinct))
    return found.index_select(0, numbers.flatten()).unflatten(0, numbers.shape)
