"""Reads a formula from the operations that a function runs.

Only arithmetic enters the formula: all views of one storage share an expression. So a formula proves that there is no
clamp or other extra step, which no probe can. A probe then proves that the right elements meet.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any

import sympy
import torch
from sympy import Expr
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

from .._arguments import FLOATS

MOST_DIMENSIONS = 8

INPUT = sympy.Symbol("its input")
row_mean = sympy.Function("mean")
_matmul = sympy.Function("matmul")
sigmoid = sympy.Function("sigmoid")
relu = sympy.Function("relu")
_INDICES = sympy.Symbol("integers")
_WITH_STATISTICS = ("native_layer_norm", "native_group_norm", "_fused_rms_norm")


def autocast_to(dtype: torch.dtype | None, device_type: str) -> torch.autocast:
    """The state that autocast_dtype() found."""
    return torch.autocast(device_type, dtype, enabled=dtype is not None)


class Unfit(Exception):
    """Why our op can't stand for a module. The text follows the name of the module's class."""


def exact(number: float) -> Expr:
    if not math.isfinite(number):
        raise Unfit(f"computes with {number}")
    return sympy.Rational(float(number))


def is_same(a: Expr, b: Expr) -> bool:
    """Constants need agree only to float32's precision, since models spell out 1/N and √(2/π) in many ways."""

    def canonical(formula: Expr) -> Expr:
        expanded = sympy.expand(formula)
        return expanded.xreplace({n: sympy.Rational(f"{float(n):.6g}") for n in expanded.atoms(sympy.Rational)})

    return bool(a == b or canonical(a) == canonical(b))


def text_of(formula: Expr) -> str:
    rounded = formula.xreplace({n: sympy.Float(n, 4) for n in formula.atoms(sympy.Rational) if n.q > 64})
    return str(rounded)


def silu(x: Expr) -> Expr:
    return x * sigmoid(x)


def gelu(x: Expr, approximate: str = "none") -> Expr:
    if approximate == "none":
        return x / 2 * (1 + sympy.erf(x * exact(math.sqrt(0.5))))
    return x / 2 * (1 + sympy.tanh(exact(math.sqrt(2 / math.pi)) * (x + exact(0.044715) * x**3)))


Rule = Callable[..., Expr]
"""Takes an aten op's arguments, with an expression for each float tensor, and gives the expression of each result."""


def unchanged(x: Expr, *_: Any, **__: Any) -> Expr:
    return x


def _constant(value: Any) -> Rule:
    return lambda *_, **__: sympy.sympify(value)


_ELEMENTWISE: dict[str, Rule] = {
    "add": lambda a, b, alpha=1: a + exact(alpha) * b,
    "sub": lambda a, b, alpha=1: a - exact(alpha) * b,
    "mul": lambda a, b: a * b,
    "div": lambda a, b, rounding_mode=None: a / b if rounding_mode is None else sympy.floor(a / b),
    "addcmul": lambda a, b, c, value=1: a + exact(value) * b * c,
    "neg": lambda x: -x,
    "pow": lambda x, power: x**power,
    "sqrt": sympy.sqrt,
    "rsqrt": lambda x: 1 / sympy.sqrt(x),
    "reciprocal": lambda x: 1 / x,
    "tanh": sympy.tanh,
    "erf": sympy.erf,
    "sigmoid": sigmoid,
    "silu": silu,
    "gelu": gelu,
    **dict.fromkeys(("zeros", "zeros_like", "new_zeros"), _constant(0)),
    **dict.fromkeys(("ones", "ones_like", "new_ones"), _constant(1)),
    **dict.fromkeys(("view", "_unsafe_view", "squeeze", "unsqueeze", "expand"), unchanged),
    **dict.fromkeys(("alias", "detach", "clone", "_to_copy"), unchanged),
}


def product(a: Expr, b: Expr) -> Expr:
    """Which side the weights are on depends only on their layout."""
    return _matmul(*sorted((a, b), key=sympy.default_sort_key))


PRODUCT_RULES: dict[str, Rule] = {
    **dict.fromkeys(("t", "transpose", "permute"), unchanged),
    **dict.fromkeys(("mm", "bmm"), product),
    "addmm": lambda bias, a, b, beta=1, alpha=1: beta * bias + alpha * product(a, b),
}


def _floats_in(values: object) -> list[Tensor]:
    return [each for each in tree_leaves(values) if isinstance(each, Tensor) and each.is_floating_point()]


class Tracer(TorchDispatchMode):
    """Follows float tensors through elementwise arithmetic and the given rules. Any other op on them is Unfit.

    `inspect(name, *args)` sees each op's real arguments first, and may refuse them.
    """

    def __init__(self, rules: Mapping[str, Rule], inspect: Callable[..., None] = lambda *_, **__: None) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._rules = {**_ELEMENTWISE, **rules}
        self._inspect = inspect
        self._formulas: dict[torch.UntypedStorage, Expr] = {}
        self._operands: dict[str, Tensor] = {}

    def named(self, name: str, tensor: Tensor) -> Tensor:
        """Makes the tensor a symbol of the formula."""
        self._operands[name] = tensor
        self._formulas[tensor.untyped_storage()] = sympy.Symbol(name)
        return tensor

    def formula_of(self, result: object) -> Expr:
        for name, tensor in self._operands.items():
            if self._formula_in(tensor) != sympy.Symbol(name):
                raise Unfit(f"writes over {name}")
        if not isinstance(result, Tensor):
            raise Unfit(f"returns a {type(result).__name__}")
        return self._formula_in(result)

    def _formula_in(self, tensor: Tensor) -> Expr:
        if (formula := self._formulas.get(tensor.untyped_storage())) is None:
            raise Unfit("uses a tensor that comes from neither its arguments nor its weights")
        return formula

    def _symbolic(self, value: object) -> object:
        if isinstance(value, Tensor):
            return self._formula_in(value) if value.is_floating_point() else _INDICES
        return exact(value) if isinstance(value, float) else value

    def run(self, op: Any, name: str, args: Any, kwargs: Any) -> Any:
        return op(*args, **kwargs)

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = op.overloadpacket.__name__.removesuffix("_")
        if torch.Tag.nondeterministic_seeded in op.tags:
            raise Unfit(f"draws random numbers, in {name}")
        is_on_indices = not _floats_in((args, kwargs)) and name not in ("zeros", "ones")
        if is_on_indices or name in ("empty_like", "new_empty"):  # A float result stays without a formula.
            return op(*args, **kwargs)
        if op.namespace != "aten" or name not in self._rules:
            raise Unfit("branches on its values" if name == "_local_scalar_dense" else f"runs {name}")
        self._inspect(name, *args, **kwargs)
        # Before the op runs, since it might write to a tensor that is no probe.
        symbolic_args, symbolic_kwargs = tree_map(self._symbolic, (args, kwargs))
        formula = self._rules[name](*symbolic_args, **symbolic_kwargs)
        result = self.run(op, name, args, kwargs)
        if name == "_to_copy" and result.dtype not in (*FLOATS, torch.float64):
            raise Unfit(f"converts to {result.dtype}")
        for place, tensor in enumerate(_floats_in(result[0] if name in _WITH_STATISTICS else result)):
            self._formulas[tensor.untyped_storage()] = formula[place] if isinstance(formula, tuple) else formula
        return result


class GradientWatcher(TorchDispatchMode):
    """Notes a step that a formula doesn't show, but a gradient would: detach, no_grad, or an autograd.Function."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.has_seen_one = False

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        is_cut = not torch.is_grad_enabled() or op.overloadpacket.__name__.removesuffix("_") == "detach"
        self.has_seen_one |= is_cut and bool(_floats_in((args, kwargs)))
        return op(*args, **(kwargs or {}))


def _size_dependent(*_: object) -> Any:
    raise Unfit("depends on how many rows there are")


class _RowCount(int):
    """A size that a function may hand on to a view, but not look at."""

    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __bool__ = __float__ = __int__ = _size_dependent
    __add__ = __radd__ = __sub__ = __rsub__ = __neg__ = __mod__ = __rmod__ = __pow__ = __rpow__ = _size_dependent
    __truediv__ = __rtruediv__ = __floordiv__ = __rfloordiv__ = __divmod__ = __and__ = __rshift__ = _size_dependent
    __hash__ = int.__hash__

    def __mul__(self, other: int) -> "_RowCount":
        return _RowCount(int.__mul__(self, other)) if isinstance(other, int) else _size_dependent()

    __rmul__ = __mul__


class _Shape(tuple[int, ...]):
    """Stands for a torch.Size, whose numel() would give a row count away."""

    def __getitem__(self, index: Any) -> Any:
        part = super().__getitem__(index)
        return _Shape(part) if isinstance(index, slice) else part

    def numel(self) -> int:
        return math.prod(self)


class BranchWatcher(TorchFunctionMode):
    """Refuses what Python can learn from a tensor without an op, since a probe would show only one branch on it.

    That is its values, and the sizes that count rows. It also refuses steps that act only at some row counts.
    """

    def __init__(self, counts_rows: Callable[[int], bool]) -> None:
        super().__init__()
        self._counts_rows = counts_rows

    def _hidden(self, size: int) -> int:
        return _RowCount(size) if self._counts_rows(size) else size

    def _cuts_rows(self, x: Tensor, index: Any) -> bool:
        """As x[:, :4096] does, which on a small probe runs no op at all."""
        parts = index if isinstance(index, tuple) else (index,)
        ends_in_columns = x.is_floating_point() and x.dim() > 0 and not self._counts_rows(x.shape[-1])
        if ends_in_columns and (len(parts) == x.dim() or any(part is ... for part in parts[:-1])):
            parts = parts[:-1]
        return any(isinstance(part, slice) and part.stop is not None for part in parts)

    def _squeezes_rows(self, x: Tensor, dim: Any = None) -> bool:
        dims = range(x.dim()) if dim is None else [dim] if isinstance(dim, int) else dim
        return x.dim() > 0 and any(self._counts_rows(x.shape[each]) for each in dims)

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(function, "__name__", ""), kwargs or {}
        if name == "__get__":  # A property.
            name = getattr(function.__self__, "__name__", "")
        if name in ("tolist", "numpy", "data_ptr", "__array__", "__dlpack__") and _floats_in(args):
            raise Unfit(f"reads its values outside torch, with {name}")
        if name == "__getitem__" and self._cuts_rows(*args):
            raise Unfit("runs slice, on its rows")
        if name == "cumsum":  # On ids, it is how a limit on an expert's tokens is kept.
            raise Unfit("runs cumsum")
        if name == "__len__" and self._counts_rows(len(args[0])):
            _size_dependent()
        if name in ("squeeze", "squeeze_") and self._squeezes_rows(*args, **kwargs):
            _size_dependent()
        result = function(*args, **kwargs)
        if isinstance(result, torch.Size):
            return _Shape(map(self._hidden, result))
        if name in ("numel", "nbytes") and any(map(self._counts_rows, args[0].shape)):
            return _RowCount(result)
        if name in ("size", "stride"):
            return tuple(map(self._hidden, result)) if isinstance(result, tuple) else self._hidden(result)
        return result
