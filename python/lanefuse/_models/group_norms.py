"""Modules that group_norm can stand for."""

import itertools
import math
import operator
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from .._arguments import autocast_dtype
from .._generated import ops
from .calls import safe_to_keep
from .formula import Unfit
from .layouts import Layout, laid_out, layout_of
from .norm_probe import CPU, RowProbe, Situation, holds_layers, is_named_as_a_norm, likely_inputs
from .norms import weights_for
from .stand_in import Path, Reader, Refused, check_one_input, paths_of


class Options(NamedTuple):
    groups: int
    eps: float
    offset: float
    activation: str | None
    dtype: torch.dtype
    """Of the result, as is the layout."""
    layout: Layout


def _is_vector(shape: list[int]) -> bool:
    """As [C] and [1, C, 1, 1] are."""
    return bool(shape) and math.prod(shape) == max(shape)


class _Probe(RowProbe):
    dim = 1
    has_normalised = False

    def shape(self, variant: int) -> list[int]:
        """The last size doesn't divide the channels, so a row of as many elements can't pass for a group."""
        batch, *inner, _ = super().shape(variant)
        sizes = (size for size in itertools.count(7) if self.width % size)
        return [batch, self.width, *inner[1:], next(itertools.islice(sizes, variant, None))][: self.rank]

    def groups(self, run: int | None) -> int:
        channels, rest = divmod(run or 0, math.prod(self.shape(0)[2:]))
        if rest or not channels or self.width % channels:
            raise Unfit("normalises over something other than groups of channels")
        return self.width // channels

    def check_reduction(self, op: str, run: int | None) -> None:
        if self.groups(run) == self.width and self.rank == 3 and op != "native_group_norm":
            raise Unfit("normalises over the last dimension alone")
        self.has_normalised = True

    def check_weight(self, name: str, shape: list[int]) -> None:
        if not _is_vector(shape) or max(shape) != self.width:
            raise Unfit(f"has {name} of shape {shape}, for {self.width} channels")


class GroupNorms:
    inputs: tuple[int, ...] = (1,)

    def may_include(self, module: nn.Module) -> bool:
        own = [*module.parameters(recurse=False), *module.buffers(recurse=False)]
        has_only_vectors = all(not nn.parameter.is_lazy(each) and _is_vector(list(each.shape)) for each in own)
        return has_only_vectors and not holds_layers(module)

    def is_named_so(self, name: str, module: nn.Module) -> bool:
        return is_named_as_a_norm(module) and self.may_include(module)

    def survey(self, module: nn.Module) -> Iterator[list[Hashable]]:
        for dtype, width in likely_inputs(module, 96):  # The usual numbers of groups divide it.
            yield [Situation(CPU, None, rank, width, ((dtype, None),)) for rank in (4, 3, 5)]

    def situation(self, module: nn.Module, *inputs: Tensor) -> Hashable:
        (x,) = inputs
        device, shape = x.device, x.shape
        if len(shape) < 2:
            raise Unfit("is given no dimension of channels")
        return device, autocast_dtype(device), len(shape), operator.index(shape[1]), ((x.dtype, layout_of(x)),)

    def examine(self, reader: Reader, situation: Any) -> tuple[tuple[Path | None, ...], Options]:
        probe = _Probe(reader, Situation(*situation), (None, "silu", "relu"))
        try:
            norm, result = probe.examine()
        except Unfit as reason:
            if probe.has_normalised:
                raise
            raise Refused(*reason.args) from None  # It may be a norm of another kind, which has the better reason.
        check_one_input(reader.module)
        if not norm.is_centred:
            raise Unfit("doesn't subtract the mean of its groups")
        options = Options(norm.groups, norm.eps, norm.offset, norm.step, result.dtype, layout_of(result))
        return paths_of(norm.weight, norm.bias), options

    def run(self, module: nn.Module, options: Options, *inputs_and_weights: Any) -> Tensor:
        x, *weights = inputs_and_weights
        groups, eps, offset, activation, dtype, layout = options
        if x.numel() == groups:
            raise Unfit("is given one value for each group, which torch refuses")
        if x.dtype is not dtype:  # Through float32, so that the result is rounded only once.
            x = x.float()
        weight, bias = (None if each is None else each.flatten() for each in weights)
        weight, bias = weights_for(x, weight, bias, offset)
        return laid_out(ops.group_norm(safe_to_keep(x), groups, weight, bias, eps, activation).to(dtype), layout)
