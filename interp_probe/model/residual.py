"""Finds what attention and the MLP add to the residual stream, by the sums that define them.

resid_mid = resid_pre + attn_out, and resid_post = resid_mid + mlp_out. Names are no guide: BLOOM's
`mlp` returns the whole stream, and OLMo 2 normalises what `self_attn` returns.
"""

import math
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import combinations

import torch

from interp_probe.errors import InputError
from interp_probe.model.hooks import Site

TOLERANCE = 1e-3  # of a sum's error, relative to the smaller of its terms


def locate(block: Site, run: Callable[[], object]) -> Site:
    """The place of the hook `block.summed`. `run` sends a text through the block."""
    seen = _record(block, run)
    pre, post = seen.pop(replace(block, side="input", summed=None)), seen.popitem()[1]
    if pre.shape != post.shape:
        raise _absent(block)
    # Each value counts relative to the stream's size there, or massive activations would decide.
    size = pre.abs() + post.abs() + post.abs().median()
    seen = {site: value / size for site, value in seen.items() if value.shape == pre.shape}
    pre, post = pre / size, post / size
    # Of modules that pass one tensor on, the outermost is hooked: the others can then be packed.
    outputs = {v.numpy().tobytes(): site for site, v in seen.items() if site.side == "output"}
    # A block of one sublayer may be a sum too, as of routed and shared experts.
    whole = any(_is_near(seen[o], post - pre) for o in outputs.values())
    pairs = combinations(() if whole else outputs.values(), 2)
    sums = (_sum(post - pre, {site: seen[site] for site in pair}) for pair in pairs)
    error, terms = min(sums, key=lambda found: found[0], default=(math.inf, []))
    if error < TOLERANCE:
        attention, mlp = terms
        if block.summed != "hook_resid_mid":
            return attention if block.summed == "hook_attn_out" else mlp
        added = seen[replace(attention, scale=1)] * attention.scale
        for site, value in seen.items():
            if site.side == "input" and _is_near(value - pre, added):
                return site
    raise _absent(block)


def _absent(block: Site) -> InputError:
    return InputError(
        f"{type(block.module).__name__} has no {block.summed}: none of its tensors makes the "
        "residual sums hold, as in post-norm, parallel or state-space blocks. Give --hook "
        f"blocks.{block.block}.hook_resid_post or a module path instead."
    )


def _is_near(value: torch.Tensor, wanted: torch.Tensor) -> bool:
    return bool((value - wanted).norm() < TOLERANCE * wanted.norm())


def _sum(total: torch.Tensor, terms: dict[Site, torch.Tensor]) -> tuple[float, list[Site]]:
    """The error of two terms as parts of `total`, and their sites with the scales that fit best."""
    columns = torch.stack(list(terms.values()), dim=1)
    if not torch.cosine_similarity(columns[:, 0], columns[:, 1], dim=0).abs() < 1 - TOLERANCE:
        return math.inf, []  # one term twice, or not finite
    # Least squares finds a residual multiplier, which is 1 in most models.
    scales = torch.linalg.lstsq(columns, total, driver="gelsd").solution
    smaller = (columns.norm(dim=0) * scales).min()
    error = float((columns @ scales - total).norm() / smaller) if smaller > 0 else math.inf
    plain = [1 if abs(scale - 1) < TOLERANCE else scale for scale in scales.tolist()]
    return error, [replace(site, scale=scale) for site, scale in zip(terms, plain, strict=True)]


def _record(block: Site, run: Callable[[], object]) -> dict[Site, torch.Tensor]:
    """The first input and output of each module, flat, in the order that they were computed."""
    seen: dict[Site, torch.Tensor] = {}

    def keep(site: Site, value: torch.Tensor | None) -> None:
        if value is not None and site not in seen:
            seen[site] = value.flatten().cpu().double()  # a copy, since some sums are made in place

    with ExitStack() as stack:
        for module in block.module.modules():
            for site in (Site(module, side, block.block) for side in ("input", "output")):
                stack.enter_context(site.watch(partial(keep, site)))
        run()
    return seen
