"""Modules that compute down(activation(gate(x)) · up(x)). They still call those three layers, whatever they are."""

import functools
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import sympy
import torch
from torch import Tensor, nn

from .._activations import FUNCTIONS
from .._arguments import FLOATS, autocast_dtype
from .._generated import ops
from .calls import check_plain
from .expert_layer import ACTIVATIONS
from .formula import MOST_DIMENSIONS, BranchWatcher, Tracer, Unfit, is_same, text_of
from .stand_in import Path, Reader, check_one_input

_WIDTH, _ROW_COUNT = 14, 3


class Options(NamedTuple):
    gate: str
    up: str
    down: str
    is_gate_first: bool
    """The order of the calls, which a dropout in them would show."""
    activation: str


def _layers(module: nn.Module) -> list[str]:
    return [name for name, child in module.named_children() if next(child.parameters(), None) is not None]


def _refuse_weight(name: str, _: Tensor) -> Tensor:
    raise Unfit(f"also uses {name}")


def _autocast_depth() -> int:
    """It counts the blocks that turn autocast off too."""
    torch.autocast_increment_nesting()
    return torch.autocast_decrement_nesting()


def _examine(reader: Reader, dtype: torch.dtype, rank: int) -> Options:
    generator, tracer = torch.Generator().manual_seed(0), Tracer({})

    def drawn(name: str) -> Tensor:
        values = torch.randn(
            [_ROW_COUNT] * (rank - 1) + [_WIDTH], generator=generator, dtype=torch.float32, device="cpu"
        )
        return tracer.named(name, (4 * values).to(dtype))

    x, results = drawn("its input"), {name: drawn(name) for name in _layers(reader.module)}
    calls: list[tuple[str, Tensor]] = []
    depth = _autocast_depth()

    def call(name: str, given: Tensor) -> Tensor:
        if _autocast_depth() != depth:
            raise Unfit("calls its layers in an autocast of its own")
        calls.append((name, given))
        return results[name]

    with BranchWatcher(_ROW_COUNT.__eq__), tracer:
        result = reader.run_forward((x,), _refuse_weight, {(name,): functools.partial(call, name) for name in results})
    names, inputs = [name for name, _ in calls], [given for _, given in calls]
    if len(set(names)) != 3 or len(names) != 3 or not (inputs[0] is inputs[1] is x and result is results[names[2]]):
        raise Unfit("calls its layers in another way than down(activation(gate(x)) · up(x))")
    formula = tracer.formula_of(inputs[2])
    for activation in ("silu", "gelu", "gelu_tanh"):
        rule, function = ACTIVATIONS[activation], FUNCTIONS[activation]
        for gate, up in (names[:2], names[1::-1]):
            if is_same(formula, rule(sympy.Symbol(gate)) * sympy.Symbol(up)):
                expected = function(results[gate].float()) * results[up]
                is_alike = (inputs[2].dtype, inputs[2].shape) == (dtype, expected.shape)
                if is_alike and torch.dist(inputs[2].float(), expected) < 0.02 * expected.norm():
                    return Options(gate, up, names[2], gate == names[0], activation)
    raise Unfit(f"computes {text_of(formula)} between its layers")


class GatedMlps:
    inputs: tuple[int, ...] = (1,)
    runs_other_code = True

    def may_include(self, module: nn.Module) -> bool:
        return not module._parameters and not isinstance(module, nn.Sequential) and len(_layers(module)) == 3

    def is_named_so(self, name: str, module: nn.Module) -> bool:
        return self.may_include(module) and type(module).__name__.endswith("MLP")

    def survey(self, module: nn.Module) -> Iterator[list[Hashable]]:
        yield [(torch.float32, rank) for rank in (3, 2)]

    def situation(self, module: nn.Module, *inputs: Tensor) -> Hashable:
        (x,) = inputs
        return autocast_dtype(x.device) or x.dtype, x.dim()

    def examine(self, reader: Reader, situation: Any) -> tuple[tuple[Path | None, ...], Options]:
        dtype, rank = situation
        check_one_input(reader.module)
        if dtype not in FLOATS or not 0 < rank <= MOST_DIMENSIONS:
            raise Unfit(f"is given {rank} dimensions of {dtype}")
        return (), _examine(reader, dtype, rank)

    def run(self, module: nn.Module, options: Options, *inputs_and_weights: Any) -> Any:
        (x,) = inputs_and_weights
        if options.is_gate_first:
            gate, up = getattr(module, options.gate)(x), getattr(module, options.up)(x)
        else:
            up, gate = getattr(module, options.up)(x), getattr(module, options.gate)(x)
        activated = self._activated(options.activation, gate, up)
        del gate, up
        return getattr(module, options.down)(activated)

    @staticmethod
    def _activated(activation: str, gate: Tensor, up: Tensor) -> Tensor:
        """It is too late to fall back on the module's own code, since its layers must run only once."""
        try:
            check_plain((gate, up))
            if gate.dtype not in FLOATS or gate.dtype is not up.dtype or gate.shape != up.shape:
                raise Unfit("has layers whose results we don't take")
        except Unfit:
            return FUNCTIONS[activation](gate) * up
        if activation == "silu":
            return ops.silu_and_mul(gate, up)
        return ops.gelu_and_mul(gate, "none" if activation == "gelu" else "tanh", up)
