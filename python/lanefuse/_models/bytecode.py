"""Reads from a function's bytecode which names it uses."""

import dis
import functools
import itertools
import types
from collections.abc import Iterator
from typing import NamedTuple

# By the instruction's argument from Python 3.11 on, and by the end of its name before that.
_OPERATORS = {
    **dict.fromkeys(("+", "+=", "ADD"), ("__add__", "__radd__", "__iadd__")),
    **dict.fromkeys(("-", "-=", "SUBTRACT"), ("__sub__", "__rsub__", "__isub__")),
    **dict.fromkeys(("*", "*=", "MULTIPLY"), ("__mul__", "__rmul__", "__imul__")),
    **dict.fromkeys(("/", "/=", "TRUE_DIVIDE"), ("__truediv__", "__rtruediv__", "__itruediv__")),
    **dict.fromkeys(("**", "**=", "POWER"), ("__pow__", "__rpow__", "__ipow__")),
    **dict.fromkeys(("@", "@=", "MATRIX_MULTIPLY"), ("__matmul__", "__rmatmul__")),
    **dict.fromkeys(("[]", "SUBSCR", "SLICE"), ("__getitem__", "__setitem__")),
    "NEGATIVE": ("__neg__",),
}
_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD")


class Use(NamedTuple):
    opname: str
    names: list[str]
    """The instruction's name, and the attributes that the next ones take from its result."""
    is_global: bool
    is_outer: bool
    """Global, or in the closure."""
    key: list[str]
    """The attributes of self that give the key, where it is used as in ACT2FN[self.activation]."""


def _bodies(code: types.CodeType) -> Iterator[list[dis.Instruction]]:
    """The instructions of the code, and of each function or comprehension in it."""
    yield [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            yield from _bodies(inner)


def _dotted_name(steps: list[dis.Instruction]) -> list[str]:
    attributes = itertools.takewhile(lambda step: step.opname in _ATTRIBUTE_LOADS, steps[1:])
    return [str(step.argval) for step in (*steps[:1], *attributes)]


def _key_in(steps: list[dis.Instruction]) -> list[str]:
    """The dotted name in the subscript that these instructions begin with, if they do and it starts at a local."""
    names = _dotted_name(steps)
    is_subscript = any(step.opname == "BINARY_SUBSCR" or step.argrepr == "[]" for step in steps[len(names) :][:1])
    return names if is_subscript and steps[0].opname.startswith(("LOAD_FAST", "LOAD_DEREF")) else []


@functools.cache
def uses_in(code: types.CodeType) -> tuple[Use, ...]:
    """Of globals, of the closure and of attributes."""
    found = []
    for steps in _bodies(code):
        for place, step in enumerate(steps):
            is_global = step.opname.endswith("_GLOBAL")
            is_outer = is_global or (step.opname.endswith("_DEREF") and step.argval in code.co_freevars)
            if is_outer or step.opname.endswith(("_ATTR", "_METHOD")):
                names = _dotted_name(steps[place:])
                key = _key_in(steps[place + len(names) :])
                key = key[1:] if tuple(key[:1]) == code.co_varnames[:1] else []
                found.append(Use(step.opname, names, is_global, is_outer, key))
    return tuple(found)


@functools.cache
def method_names_in(code: types.CodeType) -> tuple[str, ...]:
    """Of the methods that the code may call on a tensor: the attributes that it takes, and its arithmetic."""
    names: list[str] = []
    for step in itertools.chain(*_bodies(code)):
        kind, _, operator = step.opname.partition("_")
        if step.opname in _ATTRIBUTE_LOADS:
            names.append(step.argval)
        elif kind in ("BINARY", "INPLACE", "UNARY", "STORE"):
            names += _OPERATORS.get(step.argrepr if operator == "OP" else operator, ())
    return tuple(dict.fromkeys(names))
