"""Finds what no tensor operation would show of a forward: what it reads or changes outside its module.

A forward that records, prints or draws something must keep running, and must not run on probes. One that only reads
a global setting is fine while that stays the same. The functions that it reaches are such settings, torch's too: a
fake quantiser may replace F.linear at any time.
"""

import enum
import functools
import numbers
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

import torch

from .bytecode import Use, method_names_in, uses_in
from .formula import Unfit

# Their functions keep no state that a formula could depend on, apart from the names below.
_LIBRARIES = ("torch", "transformers", "numpy", "math", "operator", "_operator", "functools", "typing", "contextlib")
_LIBRARIES_AND_LOGS = (*_LIBRARIES, "logging", "warnings", "_warnings")
_WITH_EFFECTS = ("print", "open", "random")
_GRADIENT_MODES = ("is_grad_enabled", "is_inference_mode_enabled", "requires_grad")
_SETTINGS = (numbers.Number, str, type(None), tuple, enum.Enum, torch.dtype, torch.device)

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


def _is_in_python(module_name: str) -> bool:
    return module_name.partition(".")[0] in sys.stdlib_module_names


def _home_of(function: object) -> str:
    """The module that defines it. functools.wraps would pass a wrapper off as part of another."""
    if isinstance(function, types.FunctionType):
        return str(function.__globals__.get("__name__"))
    return str(getattr(getattr(function, "__objclass__", function), "__module__", None))


def _is_from_a_library(function: object) -> bool:
    return _is_in_library(_home_of(function))


def refuse_replacement(name: str, function: object) -> None:
    """Unless the function is a library's, as is each one that it wraps."""
    if not _is_from_a_library(function):
        raise Unfit(f"runs a replacement of {name}")
    inner = function.func if isinstance(function, functools.partial) else getattr(function, "__wrapped__", None)
    if inner is not None:
        refuse_replacement(name, inner)


def _refuse_effects(code: types.CodeType) -> None:
    for opname, names, *_ in uses_in(code):
        if opname.startswith("STORE") or names[0] in _WITH_EFFECTS:
            raise Unfit(f"may have a side effect, through {names[0]}")
        if names[0] in _GRADIENT_MODES:
            raise Unfit(f"depends on {names[0]}")
        if opname == "LOAD_ATTR" and names[0] == "__class__" and names[1:2] not in ([], ["__name__"]):
            raise Unfit(f"depends on {'.'.join(names)}")


def _outer_values(function: types.FunctionType) -> Iterator[tuple[Use, tuple[object, ...], object]]:
    """Each dotted name that the function reads from outside: its path, and the value that it starts at."""
    for use in uses_in(function.__code__):
        name, *attributes = use.names
        if use.is_outer and name != "__class__":  # That cell is super()'s.
            start = _start_of_path(function, use.is_global, name)
            try:
                root = getattr(*start)
            except (AttributeError, NameError):  # A builtin, or a name in a branch that can't run.
                continue
            yield use, (*start, *attributes), root


def _leads_to_a_function(root: object, attributes: list[str]) -> bool:
    return callable(functools.reduce(lambda owner, name: getattr(owner, name, None), attributes, root))


def _may_compute(use: Use, root: object) -> bool:
    """Of a name in a library's code. Its way to __torch_function__ is only taken where our ops don't run."""
    if isinstance(root, types.ModuleType):
        is_relevant = root.__name__.partition(".")[0] in ("torch", "transformers")
    else:
        is_helper = use.is_global and isinstance(root, types.FunctionType)
        is_relevant = is_helper and not _is_in_python(_home_of(root))
    return is_relevant and "torch_function" not in use.names[-1] and _leads_to_a_function(root, use.names[1:])


class OutsideWatcher:
    """Follows a function and its helpers. Raises Unfit for a side effect, and reads each setting that they read.

    Where no probe will show what a replacement of a library's function computes, `allows_replacements` must be off.
    """

    def __init__(self, read: Read, *, allows_replacements: bool = True) -> None:
        self._read = read
        self._allows_replacements = allows_replacements
        self._visited: set[tuple[types.FunctionType, tuple[str, ...] | None]] = set()
        self._classes: set[type] = set()

    def check_method(self, kind: type, method: str, owner: tuple[str, ...] | None) -> None:
        """In each definition that super() may reach, and in its decorators. `owner` leads from the module to self."""
        self._classes.update(kind.__mro__)  # To name one of these is to call super().
        for base in kind.__mro__:
            function: Any = vars(base).get(method)
            while hasattr(function, "__wrapped__"):
                if isinstance(function, types.FunctionType):
                    self._check_function(function)
                function = function.__wrapped__
            if isinstance(function, types.FunctionType):
                self._check_code(function, owner)

    def check_value(self, name: str, value: object) -> None:
        if isinstance(value, types.FunctionType):
            self._check_function(value)
            if _is_from_a_library(value) and hasattr(value, "__wrapped__"):  # As under torch.no_grad().
                self._check_call(name, value.__wrapped__)
        elif isinstance(value, functools.partial):
            self._check_call(name, value.func)
        elif isinstance(value, type):
            self._check_class(name, value)
        elif not isinstance(value, _SETTINGS):
            if isinstance(value, types.MethodType) and isinstance(value.__self__, type):  # As in Function.apply.
                self._check_class(name, value.__self__)
            is_function = callable(value) and not isinstance(value, torch.nn.Module)
            if not is_function or not _is_from_a_library(value):
                raise Unfit(f"may have a side effect, through {name}")

    def _check_function(self, function: types.FunctionType) -> None:
        if _is_from_a_library(function):
            self._check_library_code(function)
        else:
            self._check_code(function, None)

    def _check_class(self, name: str, kind: type) -> None:
        """A forward that names it may run its methods, and no stand-in would show what those read."""
        if not (kind in self._classes or _is_in_library(kind.__module__) or _is_in_python(kind.__module__)):
            raise Unfit(f"may have a side effect, through {name}")

    def _check_entry(self, name: str, path: tuple[object, ...], key: object) -> None:
        """A look-up depends on one entry of its table. transformers' ACT2FN holds classes, and makes an instance."""
        entry = self._read(*path, (key,))
        self.check_value(name, entry)
        if isinstance(entry, type):
            self.check_method(entry, "forward", None)

    def _is_new(self, function: types.FunctionType, owner: tuple[str, ...] | None) -> bool:
        is_new = (function, owner) not in self._visited
        self._visited.add((function, owner))
        return is_new

    def _check_tensor_methods(self, code: types.CodeType) -> None:
        for name in method_names_in(code):
            if callable(getattr(torch.Tensor, name, None)):
                self._check_call(f"Tensor.{name}", self._read(torch.Tensor, name))

    def _check_call(self, name: str, function: object) -> None:
        if not self._allows_replacements:
            refuse_replacement(name, function)
        self.check_value(name, function)

    def _check_library_code(self, function: types.FunctionType) -> None:
        """It is trusted, but what it calls may have been replaced, as torch.layer_norm under F.layer_norm."""
        if not self._is_new(function, None):
            return
        for use, path, root in _outer_values(function):
            if _may_compute(use, root):
                self._check_call(".".join(use.names), self._read(*path))
        self._check_tensor_methods(function.__code__)

    def _check_code(self, function: types.FunctionType, owner: tuple[str, ...] | None) -> None:
        if not self._is_new(function, owner):
            return
        _refuse_effects(function.__code__)
        for use, path, root in _outer_values(function):
            is_in_library = isinstance(root, types.ModuleType) and _is_in_library(root.__name__)
            if is_in_library and not _leads_to_a_function(root, use.names[1:]):
                continue
            value = self._read(*path)
            is_table = type(value) is dict or (isinstance(value, dict) and _is_in_library(type(value).__module__))
            if is_table and use.key and owner is not None and type(key := self._read(*owner, *use.key)) is str:
                self._check_entry(use.names[0], path, key)
            else:
                self.check_value(use.names[0], value)
        self._check_tensor_methods(function.__code__)
