"""Finds in a forward's bytecode what no tensor operation would show: that it records or prints something.

Such a forward must keep running, and must not run on probes.
"""

import collections
import contextlib
import dis
import functools
import inspect
import types

from .formula import Unfit

_CONTAINERS = (list, set, dict, collections.deque, collections.Counter, collections.defaultdict)


@functools.cache
def _outside_state(function: types.FunctionType) -> str | None:
    """The name of something that a function's code may change."""
    code = function.__code__
    outer = dict(function.__globals__)
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # The cell is empty.
            outer[name] = cell.cell_contents
    for step in dis.get_instructions(code):
        is_outer = step.opname.endswith("_GLOBAL") or (
            step.opname.endswith("_DEREF") and step.argval in code.co_freevars
        )
        if step.opname == "STORE_ATTR" or (is_outer and step.opname.startswith("STORE")):
            return str(step.argval)
        if is_outer and (step.argval == "print" or type(outer.get(step.argval)) in _CONTAINERS):
            return str(step.argval)
    return None


def check_side_effects(kind: type, method: str) -> None:
    """In each definition that super() may reach."""
    for base in kind.__mro__:
        function = inspect.unwrap(vars(base)[method]) if method in vars(base) else None
        if isinstance(function, types.FunctionType) and (name := _outside_state(function)):
            raise Unfit(f"may have a side effect, through {name}")
