"""Which of a network's weights an activation depends on, and a fingerprint of those."""

import hashlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from interp_probe.model.hooks import Site
from interp_probe.support.storage import digest

HASHED_AT_ONCE = 2**20  # values


class Usage(TorchFunctionMode):
    """Watches a forward pass. Tensors are known by their `id`."""

    def __init__(self, network: nn.Module, blocks: nn.ModuleList, sites: dict[str, Site]):
        self.before: dict[str, set[int]] = {}  # by hook, what was used up to it
        self.borrowed: set[nn.Module] = set()  # modules whose weights another module read
        self._sites, self._stored = sites, _stored(network)
        self._parts = [part for block in blocks for part in block.modules() if part is not block]
        self._owners = {id(p): part for part in self._parts for p in part.parameters(False)}
        self._used: set[int] = set()
        self._running: list[nn.Module] = []
        self._hooks = ExitStack()

    def __enter__(self) -> Usage:
        for part in self._parts:
            self._hooks.enter_context(part.register_forward_pre_hook(self._start))
            self._hooks.enter_context(part.register_forward_hook(self._finish))
        for name, site in self._sites.items():
            self._hooks.enter_context(site.watch(partial(self._reach, name)))
        return super().__enter__()

    def __exit__(self, *error: Any) -> None:
        self._hooks.close()
        super().__exit__(*error)

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **kwargs or {})
        if torch.is_tensor(result) or type(result) is tuple:  # not a dtype, a device or a shape
            for tensor in self._stored.keys() & map(id, tree_leaves((args, kwargs))):
                self._used.add(tensor)
                if tensor in self._owners and self._running[-1:] != [self._owners[tensor]]:
                    self.borrowed.add(self._owners[tensor])
        return result

    def fingerprints(self) -> dict[str, str]:
        """By hook, SHA-256 of the values alone: names, files and stored precision play no part."""
        needed = set().union(*self.before.values())
        tensors = {tensor: value for tensor, value in self._stored.items() if tensor in needed}
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            hashes = dict(zip(tensors, pool.map(_sha256, tensors.values()), strict=True))
        return {
            name: digest([value for tensor, value in hashes.items() if tensor in used])
            for name, used in self.before.items()
        }

    def _start(self, part: nn.Module, *_: Any) -> None:
        self._running.append(part)

    def _finish(self, part: nn.Module, *_: Any) -> None:
        self._running.pop()
        # An expert that this text was not routed to serves other texts.
        for child in part.children():
            if isinstance(child, nn.ModuleList | nn.ModuleDict):
                self._used |= _stored(child).keys()

    def _reach(self, name: str, _: Any) -> None:
        self.before.setdefault(name, set(self._used))


def _stored(module: nn.Module) -> dict[int, torch.Tensor]:
    return {id(tensor): tensor for tensor in module.state_dict(keep_vars=True).values()}


def _sha256(tensor: torch.Tensor) -> str:
    found = hashlib.sha256()
    for part in tensor.detach().flatten().split(HASHED_AT_ONCE):
        found.update(part.float().cpu().numpy().data)
    return found.hexdigest()
