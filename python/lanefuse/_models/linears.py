"""Modules that linear can stand for."""

import operator
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple

import sympy
import torch
from torch import Tensor, nn

from .._arguments import FLOATS, autocast_dtype
from .._generated import ops
from .formula import (
    INPUT,
    MOST_DIMENSIONS,
    PRODUCT_RULES,
    BranchWatcher,
    Tracer,
    Unfit,
    autocast_to,
    is_same,
    product,
    text_of,
)
from .stand_in import Path, Reader, check_one_input, paths_of, resized_attributes


class Situation(NamedTuple):
    dtype: torch.dtype
    device: torch.device
    autocast: torch.dtype | None
    rank: int
    width: int


class Layer(NamedTuple):
    weight: str
    bias: str | None


class Options(NamedTuple):
    is_transposed: bool
    autocast: torch.dtype | None


def matrices_of(module: nn.Module) -> list[Tensor]:
    return [each for each in module.parameters(recurse=False) if not nn.parameter.is_lazy(each) and each.dim() == 2]


def recognise_layer(formula: sympy.Expr) -> Layer:
    names = sorted(symbol.name for symbol in formula.free_symbols - {INPUT})
    for weight in names if len(names) <= 2 else ():
        bias = next((name for name in names if name != weight), None)
        if is_same(formula, product(INPUT, sympy.Symbol(weight)) + (sympy.Symbol(bias) if bias else 0)):
            return Layer(weight, bias)
    raise Unfit(f"computes {text_of(formula.subs(INPUT, sympy.Symbol('x')))}")


class TracerWithoutProducts(Tracer):
    """It gives a product just its shape, since real matrices are large."""

    product_dtype = torch.float32

    def run(self, op: Any, name: str, args: Any, kwargs: Any) -> Any:
        if name not in ("mm", "addmm") or args[-2].shape[1] != args[-1].shape[0] or args[-2].dtype != args[-1].dtype:
            return super().run(op, name, args, kwargs)
        self.product_dtype = args[-2].dtype
        return args[-2].new_zeros(args[-2].shape[0], args[-1].shape[1])


def probes_for(tracer: Tracer, device: torch.device) -> tuple[dict[str, Tensor], Callable[[str, Tensor], Tensor]]:
    """Weights of the real sizes that take no memory, and the function that makes each when it is asked for."""
    weights: dict[str, Tensor] = {}

    def probe_for(name: str, weight: Tensor) -> Tensor:
        if name not in weights:
            one = tracer.named(name, torch.ones((), dtype=weight.dtype, device=device))
            weights[name] = one.expand(list(map(operator.index, weight.shape)))
        return weights[name]

    return weights, probe_for


def _leading_sizes(rank: int, taken: set[int]) -> list[int]:
    """None is a size of the weight, so they can be told apart."""
    first, second = [size for size in (3, 2, 5, 7) if size not in taken][:2]
    return [first, *[second] * MOST_DIMENSIONS][: rank - 1]


def _trace(reader: Reader, situation: Situation) -> tuple[Layer, dict[str, Tensor]]:
    """At the real sizes. No value is read back, so a CUDA graph may be capturing."""
    tracer, device = TracerWithoutProducts(PRODUCT_RULES), situation.device
    sizes = {size for each in matrices_of(reader.module) for size in each.shape}
    x = torch.ones([*_leading_sizes(situation.rank, sizes), situation.width], dtype=situation.dtype, device=device)
    weights, probe_for = probes_for(tracer, device)
    with autocast_to(situation.autocast, device.type), BranchWatcher(lambda size: size not in (1, *sizes)), tracer:
        result = reader.run_forward((tracer.named(INPUT.name, x),), probe_for)
    layer = recognise_layer(tracer.formula_of(result))
    dtypes = {situation.autocast} if situation.autocast else {each.dtype for each in (x, *weights.values())}
    if dtypes != {result.dtype} or result.device != device:
        raise Unfit(f"turns {x.dtype} into {result.dtype}, with weights of {weights[layer.weight].dtype}")
    return layer, weights


def _confirm(reader: Reader, rank: int, layer: Layer, shapes: dict[str, torch.Size]) -> bool:
    """The formula against the module itself, at small sizes. Gives whether the weight is transposed."""
    generator = torch.Generator().manual_seed(0)

    def drawn(*shape: int) -> Tensor:
        return torch.randn(shape, generator=generator, dtype=torch.float32, device="cpu")

    small = dict(zip(shapes[layer.weight], (6, 10), strict=False))
    weights = {name: drawn(*(small.get(size, size) for size in shape)) for name, shape in shapes.items()}
    stored, bias = weights[layer.weight], weights.get(layer.bias or "")
    for is_transposed in (False, True) if stored.dim() == 2 else ():
        matrix = stored if is_transposed else stored.T
        x = drawn(*_leading_sizes(rank, set()), len(matrix))
        try:
            theirs = reader.run_forward((x,), lambda name, _: weights[name], resized_attributes(reader.module, small))
        except Unfit:
            continue
        if bias is None or bias.shape == matrix.shape[1:]:
            expected = x @ matrix + (0 if bias is None else bias)
            if (
                theirs.shape == expected.shape
                and theirs.is_contiguous()
                and torch.allclose(theirs, expected, 0.05, 0.1)
            ):
                return is_transposed
    raise Unfit("arranges its rows or weights in another way than linear")


class Linears:
    inputs: tuple[int, ...] = (1,)

    def may_include(self, module: nn.Module) -> bool:
        return len(matrices_of(module)) == 1

    def is_named_so(self, name: str, module: nn.Module) -> bool:
        return isinstance(module, nn.Linear) or type(module).__name__ == "Conv1D"

    def survey(self, module: nn.Module) -> Iterator[list[Hashable]]:
        matrices = matrices_of(module)
        dtype = next((each.dtype for each in matrices if each.dtype in FLOATS), torch.float32)
        for width in dict.fromkeys(reversed(matrices[0].shape) if matrices else [getattr(module, "in_features", 1)]):
            yield [Situation(dtype, torch.device("cpu"), None, rank, width) for rank in (3, 2)]

    def situation(self, module: nn.Module, *inputs: Tensor) -> Hashable:
        (x,) = inputs
        device, shape = x.device, x.shape
        return x.dtype, device, autocast_dtype(device), len(shape), operator.index(shape[-1]) if shape else 0

    def examine(self, reader: Reader, situation: Any) -> tuple[tuple[Path | None, ...], Options]:
        situation = Situation(*situation)
        check_one_input(reader.module)
        if situation.dtype not in FLOATS or not 0 < situation.rank <= MOST_DIMENSIONS:
            raise Unfit(f"is given {situation.rank} dimensions of {situation.dtype}")
        layer, weights = _trace(reader, situation)
        is_transposed = _confirm(reader, situation.rank, layer, {name: each.shape for name, each in weights.items()})
        return paths_of(*layer), Options(is_transposed, situation.autocast)

    def run(self, module: nn.Module, options: Options, *inputs_and_weights: Any) -> Tensor:
        x, weight, bias = inputs_and_weights
        if options.autocast:
            x, weight, bias = (None if each is None else each.to(options.autocast) for each in inputs_and_weights)
        rows = x if x.dim() < 3 else x.contiguous()  # Or each plane might read the weights again.
        return ops.linear(rows, weight.T if options.is_transposed else weight, bias, None, False, None, None)
