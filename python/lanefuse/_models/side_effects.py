"""Finds in a forward's bytecode what no tensor operation would show: what it reads or changes outside its module.

A forward that records, prints or draws something must keep running, and must not run on probes. One that only reads
a global setting is fine while that stays the same.
"""

import dis
import enum
import functools
import itertools
import numbers
import types
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch

from .formula import Unfit

# Their functions keep no state that a formula could depend on, apart from the names below.
_LIBRARIES = ("torch", "transformers", "numpy", "math", "operator", "_operator", "functools", "typing", "contextlib")
_LIBRARIES_AND_LOGS = (*_LIBRARIES, "logging", "warnings", "_warnings")
_WITH_EFFECTS = ("print", "open", "random")
_GRADIENT_MODES = ("is_grad_enabled", "is_inference_mode_enabled", "requires_grad")
_SETTINGS = (numbers.Number, str, type(None), tuple, enum.Enum, torch.dtype, torch.device, type)

Read = Callable[..., Any]
"""Takes a Scope and attribute names, and gives the value that they lead to. The plan then depends on that value."""


class Scope:
    """A function's globals, or a variable of its closure, as attributes."""


class _Globals(Scope):
    def __init__(self, function: types.FunctionType) -> None:
        self.__dict__ = function.__globals__


class _Cell(Scope):
    """Read by a closure over the same cell, since torch.compile fails on one that it met as a plain object."""

    def __init__(self, cell: types.CellType) -> None:
        self._get = types.FunctionType((lambda: cell).__code__, globals(), closure=(cell,))

    @property
    def value(self) -> Any:
        return self._get()


@functools.cache
def _start_of_path(function: types.FunctionType, is_global: bool, name: str) -> tuple[Scope, str]:
    if is_global:
        return _Globals(function), name
    return _Cell((function.__closure__ or ())[function.__code__.co_freevars.index(name)]), "value"


def _is_in_library(module_name: object) -> bool:
    return str(module_name).partition(".")[0] in _LIBRARIES_AND_LOGS


def _is_fixed_by_a_library(root: object, attributes: list[str]) -> bool:
    """Its functions are not: a fake quantiser may replace F.linear at any time."""
    if not isinstance(root, types.ModuleType) or not _is_in_library(root.__name__):
        return False
    for name in attributes:
        root = getattr(root, name, None)
    return not callable(root)


def _dotted_name(steps: list[dis.Instruction]) -> list[str]:
    """The first instruction's name, and the attributes that the next ones take from its result."""
    attributes = itertools.takewhile(lambda step: step.opname in ("LOAD_ATTR", "LOAD_METHOD"), steps[1:])
    return [str(step.argval) for step in (*steps[:1], *attributes)]


def _key_in(steps: list[dis.Instruction]) -> list[str]:
    """The dotted name in the subscript that these instructions begin with, if they do and it starts at a local."""
    names = _dotted_name(steps)
    is_subscript = any(step.opname == "BINARY_SUBSCR" or step.argrepr == "[]" for step in steps[len(names) :][:1])
    return names if is_subscript and steps[0].opname.startswith(("LOAD_FAST", "LOAD_DEREF")) else []


def _dotted_names(code: types.CodeType) -> Iterator[tuple[str, list[str], list[str]]]:
    """Each instruction, with its dotted name and that of the key that is looked up in it."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for place, step in enumerate(steps):
        names = _dotted_name(steps[place:])
        yield step.opname, names, _key_in(steps[place + len(names) :])
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            yield from _dotted_names(inner)


class _OuterName(NamedTuple):
    is_global: bool
    """Or else it is in the closure."""
    names: list[str]
    key: list[str]
    """The attributes of self that give the key, where it is used as in ACT2FN[self.activation]."""


@functools.cache
def _outer_names(code: types.CodeType) -> tuple[_OuterName, ...]:
    """The dotted names that the code reads from outside."""
    found = []
    for opname, names, key in _dotted_names(code):
        is_global = opname.endswith("_GLOBAL")
        is_outer = is_global or (opname.endswith("_DEREF") and names[0] in code.co_freevars)
        is_named = is_outer or opname.endswith(("_ATTR", "_METHOD"))
        stores = opname == "STORE_ATTR" or (is_outer and opname.startswith("STORE"))
        if stores or (is_named and names[0] in _WITH_EFFECTS):
            raise Unfit(f"may have a side effect, through {names[0]}")
        if is_named and names[0] in _GRADIENT_MODES:
            raise Unfit(f"depends on {names[0]}")
        if opname == "LOAD_ATTR" and names[0] == "__class__" and names[1:2] not in ([], ["__name__"]):
            raise Unfit(f"depends on {'.'.join(names)}")
        if is_outer and names[0] != "__class__":  # That cell is super()'s.
            found.append(_OuterName(is_global, names, key[1:] if tuple(key[:1]) == code.co_varnames[:1] else []))
    return tuple(found)


class OutsideWatcher:
    """Follows a function and its helpers. Raises Unfit for a side effect, and reads each setting that they read."""

    def __init__(self, read: Read) -> None:
        self._read = read
        self._visited: set[tuple[types.FunctionType, tuple[str, ...] | None]] = set()

    def check_method(self, kind: type, method: str, owner: tuple[str, ...] | None) -> None:
        """In each definition that super() may reach, and in its decorators. `owner` leads from the module to self."""
        for base in kind.__mro__:
            function: Any = vars(base).get(method)
            while hasattr(function, "__wrapped__"):
                if isinstance(function, types.FunctionType):
                    self.check_value(method, function)
                function = function.__wrapped__
            if isinstance(function, types.FunctionType):
                self._check_code(function, owner)

    def check_value(self, name: str, value: object) -> None:
        if isinstance(value, types.FunctionType):
            if not _is_in_library(value.__globals__.get("__name__")):
                self._check_code(value, None)
        elif isinstance(value, functools.partial):
            self.check_value(name, value.func)
        elif not isinstance(value, _SETTINGS):
            is_function = callable(value) and not isinstance(value, torch.nn.Module)
            if not is_function or not _is_in_library(getattr(value, "__module__", None)):
                raise Unfit(f"may have a side effect, through {name}")

    def _check_entry(self, name: str, path: tuple[object, ...], key: object) -> None:
        """A look-up depends on one entry of its table. transformers' ACT2FN holds classes, and makes an instance."""
        entry = self._read(*path, (key,))
        self.check_value(name, entry)
        if isinstance(entry, type):
            self.check_method(entry, "forward", None)

    def _check_code(self, function: types.FunctionType, owner: tuple[str, ...] | None) -> None:
        if (function, owner) in self._visited:
            return
        self._visited.add((function, owner))
        for is_global, (name, *attributes), key_names in _outer_names(function.__code__):
            start = _start_of_path(function, is_global, name)
            try:
                root = getattr(*start)
            except (AttributeError, NameError):  # A builtin, or a name in a branch that can't run.
                continue
            if _is_fixed_by_a_library(root, attributes):
                continue
            value = self._read(*start, *attributes)
            is_table = type(value) is dict or (isinstance(value, dict) and _is_in_library(type(value).__module__))
            if is_table and key_names and owner is not None and type(key := self._read(*owner, *key_names)) is str:
                self._check_entry(name, (*start, *attributes), key)
            else:
                self.check_value(name, value)
