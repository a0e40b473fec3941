"""Modules that rms_norm or layer_norm can stand for."""

import operator
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from .._arguments import autocast_dtype
from .._generated import ops
from .calls import safe_to_keep
from .norm_probe import CPU, RowProbe, Situation, holds_layers, is_named_as_a_norm, likely_inputs
from .stand_in import Path, Reader, check_one_input, paths_of


class Options(NamedTuple):
    is_centred: bool
    eps: float
    offset: float
    dtype: torch.dtype
    """Of the result."""
    keeps_layout: bool
    """Whether the result has its dimensions in memory in the input's order. A later view() may count on it."""


def weights_for(x: Tensor, weight: Any, bias: Any, offset: float) -> tuple[Any, Any]:
    """In x's dtype or else in float32, as our ops take them, with the offset added."""
    if offset:
        weight = weight.float() + offset
    if (weight is not None and weight.dtype is not x.dtype) or (bias is not None and bias.dtype is not x.dtype):
        weight, bias = (None if each is None else each.float() for each in (weight, bias))
    return weight, bias


class Norms:
    inputs: tuple[int, ...] = (1,)

    def may_include(self, module: nn.Module) -> bool:
        own = [*module.parameters(recurse=False), *module.buffers(recurse=False)]
        return not holds_layers(module) and not any(nn.parameter.is_lazy(each) or each.dim() > 1 for each in own)

    def is_named_so(self, name: str, module: nn.Module) -> bool:
        return is_named_as_a_norm(module)

    def survey(self, module: nn.Module) -> Iterator[list[Hashable]]:
        for dtype, width in likely_inputs(module, 16):
            yield [(dtype, CPU, None, rank, width, True) for rank in (3, 2, 4)]

    def situation(self, module: nn.Module, *inputs: Tensor) -> Hashable:
        (x,) = inputs
        device, shape = x.device, x.shape
        width = operator.index(shape[-1]) if shape else 0
        return x.dtype, device, autocast_dtype(device), len(shape), width, x.is_contiguous()

    def examine(self, reader: Reader, situation: Any) -> tuple[tuple[Path | None, ...], Options]:
        dtype, device, autocast, rank, width, is_contiguous = situation
        check_one_input(reader.module)
        # The result is contiguous or follows the input, and one other layout shows which.
        layout = None if is_contiguous or rank < 2 else tuple((dim, False) for dim in (*range(rank - 1, 1, -1), 0, 1))
        norm, result = RowProbe(reader, Situation(device, autocast, rank, width, ((dtype, layout),))).examine()
        paths = paths_of(norm.weight, norm.bias)
        return paths, Options(norm.is_centred, norm.eps, norm.offset, result.dtype, not result.is_contiguous())

    def run(self, module: nn.Module, options: Options, *inputs_and_weights: Any) -> Tensor:
        x, weight, bias = inputs_and_weights
        x = safe_to_keep(x)
        is_centred, eps, offset, result_dtype, keeps_layout = options
        converts = x.dtype is not result_dtype
        if converts:  # Through float32, so that the result is rounded only once.
            x = x.float()
        weight, bias = weights_for(x, weight, bias, offset if is_centred else 0)
        arguments: Any = (x, weight, bias, eps) if is_centred else (x, weight, eps, offset)
        if keeps_layout and not torch.is_grad_enabled():  # An op that writes to `out` has no gradient.
            out = torch.empty_like(x)
            (ops.layer_norm_out if is_centred else ops.rms_norm_out)(*arguments, out)  # type: ignore[call-arg]
        else:
            out = (ops.layer_norm if is_centred else ops.rms_norm)(*arguments)
            out = torch.empty_like(x).copy_(out) if keeps_layout else out
        return out.to(result_dtype) if converts else out
