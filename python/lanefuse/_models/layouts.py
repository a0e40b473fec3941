"""How a tensor lies in memory, apart from its sizes. A later view() may count on that of a module's result."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .formula import Unfit

Layout = tuple[tuple[int, bool], ...] | None
"""Each dimension from the innermost, and whether there are gaps between its steps. None is contiguous."""


def layout_of(x: Tensor) -> Layout:
    if x.is_contiguous():
        return None
    sizes, strides = x.shape, x.stride()
    order: list[int] = []
    for dim in reversed(range(len(sizes))):  # The compiler can't give sorted() symbolic keys.
        place = len(order)
        while place and strides[dim] < strides[order[place - 1]] * sizes[order[place - 1]]:
            place -= 1
        order.insert(place, dim)
    layout, span = [], 1
    for dim in order:
        if strides[dim] < span:
            raise Unfit("is given a tensor that is expanded, or whose dimensions interleave")
        layout.append((dim, True) if strides[dim] > span else (dim, False))  # A branch makes a constant of a symbol.
        span = strides[dim] * sizes[dim]
    return tuple(layout)


def ones_in(layout: Layout, shape: Sequence[int], dtype: torch.dtype, device: torch.device) -> Tensor:
    if layout is None:
        return torch.ones(shape, dtype=dtype, device=device)
    strides, span = [0] * len(shape), 1
    for dim, has_gaps in layout:
        strides[dim] = span + has_gaps
        span = strides[dim] * shape[dim]
    return torch.ones(span, dtype=dtype, device=device).as_strided(shape, strides)


def laid_out(x: Tensor, layout: Layout) -> Tensor:
    """With its dimensions in that order, and no gaps. It is copied only if it must be."""
    if layout is None:
        return x.contiguous()
    order = [dim for dim, _ in reversed(layout)]
    if x.permute(order).is_contiguous():
        return x
    return x.permute(order).contiguous().permute([order.index(dim) for dim in range(len(order))])
