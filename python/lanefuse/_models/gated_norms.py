"""Modules that gated_rms_norm can stand for, and rms_norm in a call without a gate."""

import operator
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from .._arguments import autocast_dtype
from .._generated import ops
from .calls import safe_to_keep
from .formula import MOST_DIMENSIONS, Unfit
from .layouts import Layout, laid_out, layout_of
from .norm_probe import CPU, RowProbe, Situation, is_named_as_a_norm, likely_inputs
from .norms import Norms, weights_for
from .stand_in import Path, Reader, input_names, paths_of


class Options(NamedTuple):
    eps: float
    offset: float
    gate_first: bool
    groups: int
    working_dtype: torch.dtype
    dtype: torch.dtype
    """Of the result, as is the layout."""
    layout: Layout


class _Probe(RowProbe):
    def groups(self, run: int | None) -> int:
        if not run or self.width % run:
            raise Unfit("normalises over something other than the last dimension or equal parts of it")
        return self.width // run


class GatedNorms:
    inputs: tuple[int, ...] = (1, 2)

    def may_include(self, module: nn.Module) -> bool:
        return Norms().may_include(module) and len(input_names(module)) == 2

    def is_named_so(self, name: str, module: nn.Module) -> bool:
        return is_named_as_a_norm(module) and self.may_include(module)

    def survey(self, module: nn.Module) -> Iterator[list[Hashable]]:
        for dtype, width in likely_inputs(module, 16):
            yield [Situation(CPU, None, rank, width, ((dtype, None),) * 2) for rank in (3, 2, 4)]

    def situation(self, module: nn.Module, *inputs: Any) -> Hashable:
        device, shape = inputs[0].device, inputs[0].shape
        if inputs[-1] is not None and inputs[-1].shape != shape:
            raise Unfit("is given a gate of another shape than its input")
        described = tuple([None if each is None else (each.dtype, layout_of(each)) for each in inputs])
        return device, autocast_dtype(device), len(shape), operator.index(shape[-1]) if shape else 0, described

    def examine(self, reader: Reader, situation: Any) -> tuple[tuple[Path | None, ...], Options]:
        situation = Situation(*situation)
        dtypes = [dtype for dtype, _ in filter(None, situation.inputs)]
        norm, result = _Probe(reader, situation, ("gate_first", "gate_last") if len(dtypes) == 2 else (None,)).examine()
        if norm.is_centred:
            raise Unfit("subtracts the mean, which gated_rms_norm doesn't")
        if norm.groups > 1 and situation.rank == MOST_DIMENSIONS:
            raise Unfit(f"is given {situation.rank} dimensions, and its groups need one more")
        # Groups are weighted after the op, by when a gated result might have overflowed float16.
        needs_range = norm.groups > 1 and norm.step == "gate_last" and result.dtype is torch.float16
        working_dtype = result.dtype if set(dtypes) == {result.dtype} and not needs_range else torch.float32
        gate_first, layout = norm.step == "gate_first", layout_of(result)
        options = Options(norm.eps, norm.offset, gate_first, norm.groups, working_dtype, result.dtype, layout)
        return paths_of(norm.weight), options

    def run(self, module: nn.Module, options: Options, *inputs_and_weights: Any) -> Tensor:
        *inputs, weight = inputs_and_weights
        inputs = [safe_to_keep(each).to(options.working_dtype) for each in inputs if each is not None]
        weight, _ = weights_for(inputs[0], weight, None, options.offset)
        if options.groups == 1:
            out = self._normalise(options, weight, *inputs)
        else:  # Each group is a row, and the op has one weight for all rows.
            out = self._normalise(options, None, *[each.unflatten(-1, (options.groups, -1)) for each in inputs])
            out = out.flatten(-2) if weight is None else out.flatten(-2).mul_(weight)
        return laid_out(out.to(options.dtype), options.layout)

    @staticmethod
    def _normalise(options: Options, weight: Tensor | None, x: Tensor, gate: Tensor | None = None) -> Tensor:
        if gate is None:
            return ops.rms_norm(x, weight, options.eps, 0.0)
        weight = x.new_ones(x.shape[-1]) if weight is None else weight
        return ops.gated_rms_norm(x, gate, weight, options.eps, options.gate_first)
