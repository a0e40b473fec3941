"""What a kernel takes, and the notation in which users say so: `y[..., N // 2]: float32`."""

import ast
import numbers
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

CPP_TYPES = {
    torch.float32: "float",
    torch.float16: "lf::fp16",
    torch.bfloat16: "lf::bf16",
    torch.float8_e4m3fn: "lf::e4m3",
    torch.int8: "int8_t",
    torch.uint8: "uint8_t",
    torch.int16: "int16_t",
    torch.uint16: "uint16_t",
    torch.int32: "int32_t",
    torch.uint32: "uint32_t",
    torch.int64: "int64_t",
}
DTYPES = {str(dtype).removeprefix("torch."): dtype for dtype in CPP_TYPES}
LEADING = "..."
_ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
}


@dataclass(frozen=True)
class TensorParameter:
    name: str
    is_output: bool = False
    dims: tuple[str, ...] | None = None  # Each is a formula of sizes, and the first may be LEADING.
    dtype: torch.dtype | None = None
    type_name: str | None = None  # The template parameter that stands for its dtype.

    def __str__(self) -> str:
        return self.name + (f"[{', '.join(self.dims)}]" if self.dims else "")


@dataclass(frozen=True)
class ScalarParameter:
    name: str
    kind: type[float] | type[int] | type[bool]
    default: float | None = field(default=None, compare=False, repr=False)  # Another is the same torch op.
    is_wide: bool = False  # An int of 64 bits, in a row program.


Parameter = TensorParameter | ScalarParameter
# What may be given for a scalar of each kind, from the narrowest on, and its name in an error.
SCALAR_KINDS: dict[Any, tuple[type, str]] = {
    bool: (bool, "True or False"),
    int: (numbers.Integral, "an integer"),
    float: (numbers.Real, "a number"),
}


def _is_formula(node: ast.expr) -> bool:
    if isinstance(node, ast.BinOp):
        return type(node.op) in _ARITHMETIC and _is_formula(node.left) and _is_formula(node.right)
    return isinstance(node, ast.Name) or (isinstance(node, ast.Constant) and type(node.value) is int)


def parse_tensor(op: str, text: str, is_output: bool = False) -> TensorParameter:
    hint = f'{op}: {text!r} must be a name with an optional shape and dtype, as in "y[..., N // 2]: float32"'
    try:
        (statement,) = ast.parse(text.strip()).body
    except (AttributeError, SyntaxError, ValueError):
        raise ValueError(hint) from None
    dtype = None
    match statement:
        case ast.AnnAssign(target=target, annotation=annotation, value=None):
            node: ast.expr = target
            dtype = DTYPES.get(ast.unparse(annotation).removeprefix("torch."))
            if dtype is None:
                raise ValueError(f"{op}: the dtype in {text!r} must be one of {', '.join(DTYPES)}")
        case ast.Expr(value=node):
            pass
        case _:
            raise ValueError(hint)
    match node:
        case ast.Name(id=name):
            return TensorParameter(name, is_output, None, dtype)
        case ast.Subscript(value=ast.Name(id=name), slice=inside):
            nodes = inside.elts if isinstance(inside, ast.Tuple) else [inside]
            dims = tuple(map(ast.unparse, nodes))
            if dims and all(map(_is_formula, nodes[dims[0] == LEADING :])):
                return TensorParameter(name, is_output, dims, dtype)
    raise ValueError(hint)


def check_sizes_are_known(op: str, parameters: Sequence[Parameter]) -> None:
    known = {each.name for each in parameters if isinstance(each, ScalarParameter) and each.kind is int}
    tensors = [each for each in parameters if isinstance(each, TensorParameter) and each.dims]
    known |= {dim for each in tensors if not each.is_output for dim in each.dims or ()}
    for tensor in tensors:
        for dim in tensor.dims or ():
            names = [dim] if dim == LEADING else names_in(dim)
            if missing := [name for name in names if name not in known]:
                raise ValueError(f"{op}: {tensor} has {missing[0]}, which is neither an input's size nor an int scalar")


def names_in(formula: str) -> list[str]:
    return [node.id for node in ast.walk(ast.parse(formula)) if isinstance(node, ast.Name)]


def _value(node: ast.expr, sizes: Mapping[str, Any]) -> Any:
    if isinstance(node, ast.BinOp):
        return _ARITHMETIC[type(node.op)](_value(node.left, sizes), _value(node.right, sizes))
    return sizes[node.id] if isinstance(node, ast.Name) else ast.literal_eval(node)


class Sizes:
    """The values of the names in shapes, as one call's inputs give them. In a compiled graph they may be symbolic."""

    def __init__(self, op: str, integers: Mapping[str, Any], inputs: Iterable[tuple[TensorParameter, Sequence[int]]]):
        self._op = op
        self._values = dict(integers)
        for tensor, shape in inputs:
            dims = tensor.dims or ()
            named = dims[1:] if dims[:1] == (LEADING,) else dims
            outer = len(shape) - len(named)
            if dims and (outer < 0 or (outer > 0 and named == dims)):
                raise ValueError(f"{op}: {tensor.name} must have shape [{', '.join(dims)}], but has {list(shape)}")
            if named != dims:
                self._values.setdefault(LEADING, tuple(shape[:outer]))
            for dim, size in zip(named, shape[outer:], strict=True):
                if dim.isidentifier():
                    self._values.setdefault(dim, size)

    def shape_of(self, tensor: TensorParameter) -> tuple[int, ...]:
        shape: list[int] = []
        for dim in tensor.dims or ():
            try:
                size = None if dim == LEADING else _value(ast.parse(dim, mode="eval").body, self._values)
            except ZeroDivisionError:
                raise ValueError(f"{self._op}: the shape of {tensor} divides by zero") from None
            if size is not None and size < 0:
                raise ValueError(f"{self._op}: in {tensor}, {dim} must not be negative, but is {size}")
            shape += self._values[LEADING] if size is None else [size]
        return tuple(shape)
