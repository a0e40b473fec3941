"""Finds out which norm a module computes, for the three families of norms."""

import operator
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from .._arguments import FLOATS
from .formula import INPUT, MOST_DIMENSIONS, BranchWatcher, Tracer, Unfit, autocast_to, relu
from .layouts import Layout, ones_in
from .norm_formula import GATE, Norm, Reductions, evaluate, recognise
from .stand_in import Reader

CPU = torch.device("cpu")


class Situation(NamedTuple):
    device: torch.device
    autocast: torch.dtype | None
    rank: int
    width: int
    """How many channels there are."""
    inputs: tuple[tuple[torch.dtype, Layout] | None, ...]
    """Of x, and of the gate if the call names one."""


def holds_layers(module: nn.Module) -> bool:
    return any(True for child in module.children() for _ in child.parameters())


def is_named_as_a_norm(module: nn.Module) -> bool:
    kinds = [kind.__name__.lower() for kind in type(module).__mro__]
    return any(kind.endswith("norm") if holds_layers(module) else "norm" in kind for kind in kinds)


def likely_inputs(module: nn.Module, any_width: int) -> Iterator[tuple[torch.dtype, int]]:
    """Dtypes and widths to survey."""
    weights = [each for each in module.parameters(recurse=False) if not nn.parameter.is_lazy(each) and each.dim()]
    dtype = next((each.dtype for each in weights if each.dtype in FLOATS), torch.float32)
    # Without a weight, the width is in some attribute if it matters at all.
    sizes = [each[-1] if isinstance(each, (tuple, list)) and each else each for each in vars(module).values()]
    guesses = [size for size in sizes if type(size) is int and 1 < size <= 1 << 16]
    for width in dict.fromkeys([max(each.shape) for each in weights] or [*guesses, any_width]):
        yield dtype, width


class RowProbe:
    """For a norm over the whole last dimension. A subclass may allow others."""

    dim = -1
    """Where the channels are."""

    def __init__(self, reader: Reader, situation: Situation, steps: Sequence[str | None] = (None,)) -> None:
        self._reader, self._situation, self._steps = reader, situation, steps
        self.rank, self.width = situation.rank, situation.width

    def shape(self, variant: int) -> list[int]:
        """One of two. No leading size is the width, so they can be told apart."""
        inner, *outer = [size for size in (2, 3, 5, 7) if size != self.width]
        return [*[outer[variant], *[inner] * MOST_DIMENSIONS][: self.rank - 1], self.width]

    def groups(self, run: int | None) -> int:
        """How many there are, if statistics are over runs of this length in shape(0). It may raise Unfit."""
        if run != self.width:
            raise Unfit("normalises over something other than the whole last dimension")
        return 1

    def check_reduction(self, op: str, run: int | None) -> None:
        if op == "native_group_norm":  # With one group it is a layer norm, but only in two dimensions.
            raise Unfit(f"runs {op}")
        self.groups(run)

    def check_weight(self, name: str, shape: list[int]) -> None:
        if shape != [self.width]:
            raise Unfit(f"has {name} of shape {shape}, for rows of {self.width}")

    def examine(self) -> tuple[Norm, Tensor]:
        """The norm, and a result that shows its dtype and layout."""
        situation = self._situation
        for dtype, _ in filter(None, situation.inputs):
            if dtype not in FLOATS:
                raise Unfit(f"is given {dtype}")
        if not 0 < self.rank <= MOST_DIMENSIONS or self.width == 0:
            raise Unfit(f"is given {self.rank} dimensions, with {self.width} channels")
        norm, result = self._trace(situation, None)
        in_float32 = tuple(each and (torch.float32, None) for each in situation.inputs)
        plain, _ = self._trace(situation._replace(device=CPU, autocast=None, inputs=in_float32), torch.float32)
        if norm.groups != plain.groups:
            raise Unfit("has other groups in this call than in float32 on the CPU")
        self._confirm(plain)
        return norm, result

    def _trace(self, situation: Situation, weight_dtype: torch.dtype | None) -> tuple[Norm, Tensor]:
        """No value is read back, so this is safe while a CUDA graph is captured."""
        shape, device, reductions = self.shape(0), situation.device, Reductions(self.check_reduction)
        tracer = Tracer(reductions.rules() | ({"relu": relu} if "relu" in self._steps else {}), reductions.inspect)
        inputs = tuple(
            None if each is None else tracer.named(symbol.name, ones_in(each[1], shape, each[0], device))
            for symbol, each in zip((INPUT, GATE), situation.inputs, strict=False)
        )

        def probe_for(name: str, weight: Tensor) -> Tensor:
            self.check_weight(name, size := list(map(operator.index, weight.shape)))
            return tracer.named(name, torch.ones(size, dtype=weight_dtype or weight.dtype, device=device))

        watcher = BranchWatcher(lambda size: size not in (1, self.width))
        with autocast_to(situation.autocast, device.type), watcher, tracer:
            result = self._reader.run_forward(inputs, probe_for)
        norm = recognise(tracer.formula_of(result), self._steps, self.groups(reductions.run) if reductions.run else 1)
        if (list(result.shape), result.device) != (shape, device) or result.dtype not in FLOATS:
            raise Unfit(f"turns {shape} into {list(result.shape)} of {result.dtype}, on {result.device}")
        return norm, result

    def _confirm(self, norm: Norm) -> None:
        """The formula against the module itself, in float32 on the CPU. Another shape shows up a size that is fixed."""
        generator = torch.Generator().manual_seed(0)

        def drawn(*shape: int) -> Tensor:
            return torch.randn(shape, generator=generator, dtype=torch.float32, device=CPU)

        weights: dict[str | None, Tensor] = {name: drawn(self.width) for name in (norm.weight, norm.bias) if name}

        def probe_for(name: str, weight: Tensor) -> Tensor:
            return weights.get(name, drawn(self.width)).view(weight.shape)

        for scale in (1e-3, 1.0, 3e4):  # The first shows the eps.
            inputs = tuple(None if each is None else drawn(*self.shape(1)) * scale for each in self._situation.inputs)
            theirs = self._reader.run_forward(inputs, probe_for)
            expected = evaluate(norm, [each for each in inputs if each is not None], weights, self.dim)
            if theirs.shape != expected.shape or not torch.allclose(theirs.double(), expected, 1e-4, 1e-4, True):
                raise Unfit(f"differs from a plain norm on values of about {scale:g}")
