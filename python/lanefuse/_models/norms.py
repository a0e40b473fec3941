"""Modules that rms_norm or layer_norm can stand for."""

import itertools
import operator
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import sympy
import torch
from sympy import Expr
from torch import Tensor, nn

from .._generated import ops
from .formula import (
    FLOATS,
    INPUT,
    MOST_DIMENSIONS,
    BranchWatcher,
    Rule,
    Tracer,
    Unfit,
    autocast_dtype,
    autocast_to,
    exact,
    is_same,
    row_mean,
    text_of,
)
from .stand_in import Path, Reader, check_one_input, paths_of

_CPU = torch.device("cpu")


class Situation(NamedTuple):
    dtype: torch.dtype
    device: torch.device
    autocast: torch.dtype | None
    rank: int
    width: int
    is_contiguous: bool


class Norm(NamedTuple):
    """(x, less its mean if centred) / sqrt(its mean square + eps) · (offset + weight) + bias."""

    is_centred: bool
    eps: float
    offset: float
    weight: str | None
    bias: str | None


class Options(NamedTuple):
    is_centred: bool
    eps: float
    offset: float
    dtype: torch.dtype
    """Of the result."""
    keeps_layout: bool
    """Whether the result has its dimensions in memory in the input's order. A later view() may count on it."""


def _normalised(x: Expr, is_centred: bool, eps: Expr, weight: Expr | None = None, bias: Expr | None = None) -> Expr:
    x = x - row_mean(x) if is_centred else x
    return x / sympy.sqrt(row_mean(x**2) + eps) * (1 if weight is None else weight) + (0 if bias is None else bias)


def _rules(width: int) -> dict[str, Rule]:
    def variance(x: Expr, dim: Any, correction: Any = None, keepdim: bool = False) -> Expr:
        return (
            row_mean((x - row_mean(x)) ** 2) * width / (width - sympy.sympify(1 if correction is None else correction))
        )

    def rms_norm(x: Expr, shape: Any, weight: Expr | None = None, eps: Expr | None = None) -> Expr:
        return _normalised(x, False, exact(torch.finfo(torch.float32).eps) if eps is None else eps, weight)

    return {
        "mean": lambda x, *_, **__: row_mean(x),
        "sum": lambda x, *_, **__: width * row_mean(x),
        "var": variance,
        "var_mean": lambda x, *args, **kwargs: (variance(x, *args, **kwargs), row_mean(x)),
        "native_layer_norm": lambda x, shape, weight, bias, eps: _normalised(x, True, eps, weight, bias),
        "_fused_rms_norm": rms_norm,
    }


def _check_reduction(width: int, name: str, x: Any = None, over: Any = None, *_: Any, **__: Any) -> None:
    if name in ("mean", "sum", "var", "var_mean"):
        is_over_rows = over is not None and list(over) in ([-1], [x.dim() - 1])
    elif name in ("native_layer_norm", "_fused_rms_norm"):
        is_over_rows = len(over) == 1
    else:
        return
    if not is_over_rows or x.shape[-1] != width:
        raise Unfit("normalises over something other than the whole last dimension")


def _recognise(formula: Expr) -> Norm:
    roots = [each.base for each in formula.atoms(sympy.Pow) if each.exp == -sympy.S.Half]
    eps = roots[0].as_coeff_Add()[0] if len(roots) == 1 else -1
    names = sorted(symbol.name for symbol in formula.free_symbols - {INPUT})
    roles = itertools.permutations([*names, None, None][:2]) if eps >= 0 and len(names) <= 2 else ()
    for (weight, bias), is_centred, offset in itertools.product(roles, (False, True), (0, 1)):
        factor, shift = weight and offset + sympy.Symbol(weight), bias and sympy.Symbol(bias)
        if is_same(formula, _normalised(INPUT, is_centred, eps, factor, shift)):
            if bias and not is_centred:
                raise Unfit("adds a bias to an RMS norm")
            return Norm(is_centred, float(eps), float(offset), weight, bias)
    raise Unfit(f"computes {text_of(formula.subs(INPUT, sympy.Symbol('x')))}")


def _probe_shape(situation: Situation) -> list[int]:
    """No leading size is the width, so the two can be told apart."""
    two, three = [size for size in (2, 3, 5) if size != situation.width][:2]
    return [*[three, *[two] * MOST_DIMENSIONS][: situation.rank - 1], situation.width]


def _trace(reader: Reader, situation: Situation, weight_dtype: torch.dtype | None) -> tuple[Norm, Tensor]:
    """No value is read back, so this is safe while a CUDA graph is captured."""
    shape, width, device = _probe_shape(situation), situation.width, situation.device
    tracer = Tracer(_rules(width), lambda *args, **kwargs: _check_reduction(width, *args, **kwargs))
    x = torch.ones(shape, dtype=situation.dtype, device=device)
    if not situation.is_contiguous and len(shape) > 1:
        x = x.transpose(0, 1).contiguous().transpose(0, 1)

    def probe_for(name: str, weight: Tensor) -> Tensor:
        if (size := list(map(operator.index, weight.shape))) != [width]:
            raise Unfit(f"has {name} of shape {size}, for rows of {width}")
        return tracer.named(name, torch.ones(width, dtype=weight_dtype or weight.dtype, device=device))

    with autocast_to(situation.autocast, device.type), BranchWatcher(lambda size: size not in (1, width)), tracer:
        result = reader.run_forward((tracer.named(INPUT.name, x),), probe_for)
    norm = _recognise(tracer.formula_of(result))
    if (result.shape, result.device) != (x.shape, x.device) or result.dtype not in FLOATS:
        raise Unfit(f"turns {list(x.shape)} into {list(result.shape)} of {result.dtype}, on {result.device}")
    return norm, result


def _confirm(reader: Reader, situation: Situation) -> None:
    """The formula against the module itself, in float32 on the CPU."""
    situation = situation._replace(dtype=torch.float32, device=_CPU, autocast=None, is_contiguous=True)
    norm, _ = _trace(reader, situation, torch.float32)
    generator = torch.Generator().manual_seed(0)

    def drawn(*shape: int) -> Tensor:
        return torch.randn(shape, generator=generator, dtype=torch.float32, device=_CPU)

    weights: dict[str | None, Tensor] = {name: drawn(situation.width) for name in (norm.weight, norm.bias) if name}
    for scale in (1e-3, 1.0, 3e4):  # The first shows the eps.
        x = drawn(*_probe_shape(situation)) * scale
        theirs = reader.run_forward((x,), lambda name, weight: weights.get(name, drawn(situation.width)))
        rows = x.double() - (x.double().mean(-1, keepdim=True) if norm.is_centred else 0)
        expected = rows / (rows.square().mean(-1, keepdim=True) + norm.eps).sqrt()
        expected = expected * (weights.get(norm.weight, 1.0) + norm.offset) + weights.get(norm.bias, 0.0)
        if not torch.allclose(theirs.double(), expected, rtol=1e-4, atol=1e-4, equal_nan=True):
            raise Unfit(f"differs from a plain norm on values of about {scale:g}")


class Norms:
    inputs = 1

    def may_include(self, module: nn.Module) -> bool:
        own = [*module.parameters(recurse=False), *module.buffers(recurse=False)]
        is_leaf = not any(True for child in module.children() for _ in child.parameters())
        return is_leaf and not any(nn.parameter.is_lazy(each) or each.dim() > 1 for each in own)

    def is_named_so(self, name: str, module: nn.Module) -> bool:
        kinds = [kind.__name__.lower() for kind in type(module).__mro__]
        holds_layers = any(True for child in module.children() for _ in child.parameters())
        return any(kind.endswith("norm") if holds_layers else "norm" in kind for kind in kinds)

    def survey(self, module: nn.Module) -> Iterator[list[Hashable]]:
        weights = [each for each in module.parameters(recurse=False) if not nn.parameter.is_lazy(each) and each.dim()]
        dtype = next((each.dtype for each in weights if each.dtype in FLOATS), torch.float32)
        # Without a weight, the width is in some attribute if it matters at all.
        sizes = [each[-1] if isinstance(each, (tuple, list)) and each else each for each in vars(module).values()]
        guesses = [size for size in sizes if type(size) is int and 1 < size <= 1 << 16]
        for width in dict.fromkeys([each.shape[-1] for each in weights] or [*guesses, 16]):
            yield [Situation(dtype, _CPU, None, rank, width, True) for rank in (3, 2, 4)]

    def situation(self, module: nn.Module, *inputs: Tensor) -> Hashable:
        (x,) = inputs
        device, shape = x.device, x.shape
        width = operator.index(shape[-1]) if shape else 0
        return x.dtype, device, autocast_dtype(device), len(shape), width, x.is_contiguous()

    def examine(self, reader: Reader, situation: Any) -> tuple[tuple[Path | None, ...], Options]:
        situation = Situation(*situation)
        check_one_input(reader.module)
        if situation.dtype not in FLOATS:
            raise Unfit(f"is given {situation.dtype}")
        if not 0 < situation.rank <= MOST_DIMENSIONS or situation.width == 0:
            raise Unfit(f"is given {situation.rank} dimensions, the last of size {situation.width}")
        norm, result = _trace(reader, situation, None)
        _confirm(reader, situation)
        paths = paths_of(norm.weight, norm.bias)
        return paths, Options(norm.is_centred, norm.eps, norm.offset, result.dtype, not result.is_contiguous())

    def run(self, module: nn.Module, options: Options, *inputs_and_weights: Any) -> Tensor:
        x, weight, bias = inputs_and_weights
        is_centred, eps, offset, result_dtype, keeps_layout = options
        converts = x.dtype is not result_dtype
        if converts:  # Through float32, so that the result is rounded only once.
            x = x.float()
        if is_centred and offset:
            weight = weight.float() + offset
        if (weight is not None and weight.dtype is not x.dtype) or (bias is not None and bias.dtype is not x.dtype):
            weight, bias = (None if each is None else each.float() for each in (weight, bias))
        arguments: Any = (x, weight, bias, eps) if is_centred else (x, weight, eps, offset)
        if keeps_layout:
            out = torch.empty_like(x)
            (ops.layer_norm_out if is_centred else ops.rms_norm_out)(*arguments, out)  # type: ignore[call-arg]
        else:
            out = (ops.layer_norm if is_centred else ops.rms_norm)(*arguments)
        return out.to(result_dtype) if converts else out
