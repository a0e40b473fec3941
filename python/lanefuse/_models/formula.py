"""Reads a formula from the operations that a function runs.

Only arithmetic enters the formula: all views of one storage share an expression. So a formula proves that there is no
clamp or other extra step, which no probe can. A probe then proves that the right elements meet.
"""

import math
from collections.abc import Callable, Collection, Mapping
from typing import Any

import sympy
import torch
from sympy import Expr
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

FLOATS = (torch.float32, torch.float16, torch.bfloat16)

row_mean = sympy.Function("mean")
matmul = sympy.Function("matmul")
_sigmoid = sympy.Function("sigmoid")
_INDICES = sympy.Symbol("integers")
_WITH_STATISTICS = ("native_layer_norm", "_fused_rms_norm")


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
    return x * _sigmoid(x)


def gelu(x: Expr, approximate: str = "none") -> Expr:
    if approximate == "none":
        return x / 2 * (1 + sympy.erf(x * exact(math.sqrt(0.5))))
    return x / 2 * (1 + sympy.tanh(exact(math.sqrt(2 / math.pi)) * (x + exact(0.044715) * x**3)))


Rule = Callable[..., Expr]
"""Takes an aten op's arguments, with an expression for each float tensor, and gives the expression of its result."""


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
    "sigmoid": _sigmoid,
    "silu": silu,
    "gelu": gelu,
    **dict.fromkeys(("zeros", "zeros_like", "new_zeros"), _constant(0)),
    **dict.fromkeys(("ones", "ones_like", "new_ones"), _constant(1)),
    **dict.fromkeys(("view", "_unsafe_view", "squeeze", "unsqueeze", "expand"), unchanged),
    **dict.fromkeys(("alias", "detach", "clone", "_to_copy"), unchanged),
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
        result = op(*args, **kwargs)
        if name == "_to_copy" and result.dtype not in (*FLOATS, torch.float64):
            raise Unfit(f"converts to {result.dtype}")
        for tensor in _floats_in(result[0] if name in _WITH_STATISTICS else result):
            self._formulas[tensor.untyped_storage()] = formula
        return result


def _size_dependent(*_: object) -> Any:
    raise Unfit("depends on how many rows there are")


class _RowCount(int):
    """A size that a function may hand on to a view, but not look at."""

    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __bool__ = __float__ = _size_dependent
    __add__ = __radd__ = __sub__ = __rsub__ = __mod__ = __pow__ = _size_dependent
    __truediv__ = __rtruediv__ = __floordiv__ = __rfloordiv__ = _size_dependent
    __hash__ = int.__hash__

    def __mul__(self, other: int) -> "_RowCount":
        return _RowCount(int(self) * int(other)) if isinstance(other, int) else _size_dependent()

    __rmul__ = __mul__


class BranchWatcher(TorchFunctionMode):
    """Refuses what Python can learn from a tensor without an op, since a probe would show only one branch on it.

    That is its values, and the sizes in `row_counts`.
    """

    def __init__(self, row_counts: Collection[int] = ()) -> None:
        super().__init__()
        self._row_counts = row_counts

    def _hidden(self, size: int) -> int:
        return _RowCount(size) if size in self._row_counts else size

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(function, "__name__", "")
        if name in ("tolist", "numpy", "data_ptr", "__array__", "__dlpack__") and _floats_in(args):
            raise Unfit(f"reads its values outside torch, with {name}")
        if name == "__len__" and len(args[0]) in self._row_counts:
            _size_dependent()
        result = function(*args, **(kwargs or {}))
        if isinstance(result, torch.Size):
            return torch.Size([self._hidden(size) for size in result])
        if name == "numel" and any(size in self._row_counts for size in args[0].shape):
            return _RowCount(result)
        return self._hidden(result) if name == "size" else result
