"""What a norm may compute for one of our ops to stand for it: as a formula, and on tensors."""

import functools
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import sympy
import torch
import torch.nn.functional as F
from sympy import Expr
from torch import Tensor

from .formula import INPUT, Rule, Unfit, exact, is_same, relu, row_mean, silu, text_of

GATE = sympy.Symbol("its gate")


class Norm(NamedTuple):
    """(x, less its mean if centred) / sqrt(its mean square + eps) · (offset + weight) + bias, and one more step."""

    is_centred: bool
    eps: float
    offset: float
    weight: str | None
    bias: str | None
    step: str | None
    """silu or relu, of the result. Or a factor silu(gate): gate_first on x, or gate_last on the result."""
    groups: int
    """Into how many runs the channels fall, each with statistics of its own."""


def _with_step(step: str | None, norm: Any, inputs: Sequence[Any], activations: Mapping[str, Any]) -> Any:
    """For formulas and tensors alike."""
    if step == "gate_first":
        return norm(inputs[0] * activations["silu"](inputs[1]))
    if step == "gate_last":
        return norm(inputs[0]) * activations["silu"](inputs[1])
    return activations[step](norm(inputs[0])) if step else norm(inputs[0])


def _normalised(x: Expr, is_centred: bool, eps: Expr, weight: Expr | None = None, bias: Expr | None = None) -> Expr:
    x = x - row_mean(x) if is_centred else x
    return x / sympy.sqrt(row_mean(x**2) + eps) * (1 if weight is None else weight) + (0 if bias is None else bias)


class Reductions:
    """Rules for a Tracer. A formula has one kind of mean, so all its reductions must be over runs of one length.

    `check(op, run)` may refuse a length. That is None for a reduction that is not over trailing dimensions.
    """

    def __init__(self, check: Callable[[str, int | None], None]) -> None:
        self._check = check
        self.run = 0
        """The length, or 0 before any reduction."""

    def rules(self) -> dict[str, Rule]:
        """They are not kept here, since a cycle would keep the module's weights until the next garbage collection."""
        return {
            "mean": lambda x, *_, **__: row_mean(x),
            "sum": lambda x, *_, **__: self.run * row_mean(x),
            "var": self._variance,
            "var_mean": lambda x, *args, **kwargs: (self._variance(x, *args, **kwargs), row_mean(x)),
            "native_layer_norm": lambda x, shape, weight, bias, eps: _normalised(x, True, eps, weight, bias),
            "native_group_norm": lambda x, weight, bias, *rest: _normalised(x, True, rest[-1], weight, bias),
            "_fused_rms_norm": self._rms_norm,
        }

    def _variance(self, x: Expr, dim: Any, correction: Any = None, keepdim: bool = False) -> Expr:
        divisor = self.run - sympy.sympify(1 if correction is None else correction)
        return row_mean((x - row_mean(x)) ** 2) * self.run / divisor

    @staticmethod
    def _rms_norm(x: Expr, shape: Any, weight: Expr | None = None, eps: Expr | None = None) -> Expr:
        return _normalised(x, False, exact(torch.finfo(torch.float32).eps) if eps is None else eps, weight)

    def inspect(self, name: str, x: Any = None, over: Any = None, *rest: Any, **_: Any) -> None:
        run: int | None
        if name == "native_group_norm":
            _bias, _batch, channels, area, groups, _eps = rest
            run = channels // groups * area
        elif name in ("native_layer_norm", "_fused_rms_norm"):
            run = math.prod(over)
        elif name in ("mean", "sum", "var", "var_mean"):
            dims = sorted(dim % max(x.dim(), 1) - x.dim() for dim in over or ())
            run = math.prod(x.shape[dims[0] :]) if dims and dims[0] == -len(dims) else None
        else:
            return
        self._check(name, run)
        if self.run not in (0, run):
            raise Unfit("takes statistics over runs of several lengths")
        self.run = run or 0


def recognise(formula: Expr, steps: Sequence[str | None], groups: int) -> Norm:
    roots = [each.base for each in formula.atoms(sympy.Pow) if each.exp == -sympy.S.Half]
    eps = roots[0].as_coeff_Add()[0] if len(roots) == 1 else -1
    names = sorted(symbol.name for symbol in formula.free_symbols - {INPUT, GATE})
    roles = itertools.permutations([*names, None, None][:2]) if eps >= 0 and len(names) <= 2 else ()
    candidates: dict[Expr, Norm] = {}
    for step, (weight, bias), is_centred, offset in itertools.product(steps, roles, (False, True), (0, 1)):
        factor, shift = weight and offset + sympy.Symbol(weight), bias and sympy.Symbol(bias)
        norm = functools.partial(_normalised, is_centred=is_centred, eps=eps, weight=factor, bias=shift)
        candidate = _with_step(step, norm, (INPUT, GATE), dict(silu=silu, relu=relu))
        candidates.setdefault(candidate, Norm(is_centred, float(eps), float(offset), weight, bias, step, groups))
    # Most are spelled as here, and the look-up spares them an expansion of each candidate.
    found = candidates.get(formula) or next((norm for each, norm in candidates.items() if is_same(formula, each)), None)
    if found is None:
        raise Unfit(f"computes {text_of(formula.subs({INPUT: sympy.Symbol('x'), GATE: sympy.Symbol('gate')}))}")
    if found.bias and not found.is_centred:
        raise Unfit("adds a bias to an RMS norm")
    return found


def evaluate(norm: Norm, inputs: Sequence[Tensor], weights: Mapping[str | None, Tensor], dim: int) -> Tensor:
    """In float64. The channels are along `dim`, and a group takes in all the dimensions after it."""

    def normalise(x: Tensor) -> Tensor:
        runs = x.reshape(*x.shape[:dim], norm.groups, -1)
        runs = runs - (runs.mean(-1, keepdim=True) if norm.is_centred else 0)
        plain = (runs / (runs.square().mean(-1, keepdim=True) + norm.eps).sqrt()).view(x.shape).movedim(dim, -1)
        return (plain * (weights.get(norm.weight, 1.0) + norm.offset) + weights.get(norm.bias, 0.0)).movedim(-1, dim)

    result: Tensor = _with_step(norm.step, normalise, [x.double() for x in inputs], dict(silu=F.silu, relu=F.relu))
    return result
