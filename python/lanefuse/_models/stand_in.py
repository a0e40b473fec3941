"""Runs a module's forward on probe weights without touching the module, and notes all that it reads."""

import enum
import functools
import inspect
import numbers
import types
import warnings
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, NoReturn

import torch
from torch import Tensor, nn

from .._arguments import FLOATS
from .formula import GradientWatcher, Unfit
from .hub_kernels import is_from_the_hub
from .side_effects import OutsideWatcher

Path = tuple[Any, ...]
"""Attribute names that lead to a value: from the module, or from a Scope that comes first. A name in a tuple
of its own is a dict's key."""

MISSING = "(no such attribute)"
_SCALARS = (float, int, bool, str, type(None))
_CONSTANTS = (
    numbers.Number,
    str,
    enum.Enum,
    torch.dtype,
    torch.device,
    type,
    types.FunctionType,
    types.BuiltinFunctionType,
    types.MethodDescriptorType,
    types.WrapperDescriptorType,
)


def fetch(module: nn.Module, path: Path) -> Any:
    value: Any = path[0]
    if type(value) is str:
        weight = module._parameters.get(value)  # Quicker than the module's __getattr__.
        value = getattr(module, value, MISSING) if weight is None else weight
    for name in path[1:]:
        value = getattr(value, name, MISSING) if type(name) is str else value.get(name[0], MISSING)
    return value


def _is_constant(value: Any) -> bool:
    if type(value) in _SCALARS:
        return True
    if isinstance(value, (tuple, list)):
        return all(map(_is_constant, value))
    if isinstance(value, functools.partial):
        return _is_constant((value.func, *value.args, *value.keywords.values()))
    return isinstance(value, _CONSTANTS)


def _is_hooked(module: nn.Module) -> bool:
    """Whether someone would notice that the module is no longer called."""
    shared = nn.modules.module
    if (
        shared._global_forward_hooks
        or shared._global_forward_pre_hooks
        or module._forward_hooks
        or module._forward_pre_hooks
    ):
        return True
    if (
        shared._global_backward_hooks
        or shared._global_backward_pre_hooks
        or module._backward_hooks
        or module._backward_pre_hooks
    ):
        return True
    if type(getattr(module, "_hf_hook", None)).__name__ == "AlignDevicesHook":  # It only moves tensors.
        return not is_own_forward(module, module._old_forward)
    return "forward" in module.__dict__ and not is_own_forward(module, module.forward)


def is_own_forward(module: nn.Module, forward: object) -> bool:
    """Its class's, or a kernel that stands for that."""
    if not isinstance(forward, types.MethodType) or forward.__self__ is not module:
        return False
    return forward.__func__ is type(module).forward or is_from_the_hub(module, forward.__func__)


def summary(value: Any) -> object:
    """As much of a value as a plan depends on. It keeps no weights alive."""
    kind = type(value)
    if isinstance(value, Tensor):
        return Tensor, value.shape, value.dtype
    if kind in _SCALARS or (kind is tuple and _is_constant(value)):
        return value
    if isinstance(value, nn.Module):
        return "(a module with hooks)" if _is_hooked(value) else kind
    if kind is types.MethodType:
        return value.__func__
    if not _is_constant(value):
        return kind
    if kind is functools.partial:
        return value.func, value.args, tuple(value.keywords.items())
    return tuple(value) if kind is list else value


def check_one_input(module: nn.Module) -> None:
    if len(names := input_names(module)) > 1:
        raise Unfit(f"also takes {', '.join(names[1:])}")


def paths_of(*names: str | None) -> tuple[Path | None, ...]:
    return tuple(tuple(name.split(".")) if name else None for name in names)


def check_weight(name: str, weight: Tensor) -> None:
    if not weight.is_floating_point():
        raise Unfit(f"uses {name}, of {weight.dtype}")
    if weight.dtype not in FLOATS:
        raise Unfit(f"is in {weight.dtype}")


def input_names(module: nn.Module) -> list[str]:
    """The names of forward's parameters, apart from *args and **kwargs."""
    try:
        parameters = list(inspect.signature(type(module).forward).parameters.values())[1:]
    except (AttributeError, TypeError, ValueError):  # TorchScript's and a builtin have no signature.
        return []
    return [each.name for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]


def resized_attributes(module: nn.Module, sizes: Mapping[int, int]) -> dict[Path, object]:
    """Overrides for a probe with other sizes than the weights', such as of in_features."""
    return {(name,): sizes[value] for name, value in vars(module).items() if type(value) is int and value in sizes}


class Reader:
    """Reads a module's attributes, and keeps a summary of each. A plan holds while those stay the same."""

    def __init__(self, module: nn.Module) -> None:
        self.module = module
        self.seen: dict[Path, object] = {}
        self.bindings: dict[tuple[object, str], object] = {}
        """Each step on the way to a function outside the module. There are many, and each is quick to check."""
        self.gradients = GradientWatcher()

    def read(self, *path: object) -> Any:
        """MISSING if there is no such attribute."""
        value = fetch(self.module, path)
        with torch._C.DisableTorchFunction():  # A BranchWatcher would hide the sizes.
            seen = summary(value)
        if type(path[0]) is str or not callable(value) or seen is not value or not self._bind(*path):
            self.seen[path] = seen
        return value

    def _bind(self, owner: object, *names: object) -> bool:
        """Only through Python's modules, since another object may give a new attribute at each look."""
        steps: dict[tuple[object, str], object] = {}
        for name in names:
            if type(name) is not str or (steps and not isinstance(owner, types.ModuleType)):
                return False
            steps[owner, name] = getattr(owner, name)
            owner = steps[owner, name]
        self.bindings |= steps
        return True

    def run_forward(
        self,
        inputs: tuple[Tensor | None, ...],
        probe_for: Callable[[str, Tensor], Tensor],
        overrides: Mapping[Path, object] | None = None,
    ) -> Any:
        """The class's forward, with `probe_for(name, weight)` in each weight's place."""
        run = _Run(self, OutsideWatcher(self.read), probe_for, overrides or {}, [])
        run.outside.check_method(type(self.module), "forward", ())
        try:
            with warnings.catch_warnings(), torch.enable_grad(), self.gradients:
                warnings.simplefilter("ignore")  # They would be about the probe.
                result = type(self.module).forward(_StandIn(run, self.module, ()), *inputs)
        except Unfit:
            raise
        except Exception as error:  # Whatever a module's own code may raise.
            first_line = str(error).partition("\n")[0]
            raise Refused(f"raises {type(error).__name__} on a probe: {first_line}") from error
        for name, original, copy in run.lists:
            if list(map(id, original)) != list(map(id, copy)):
                raise Unfit(f"changes its attribute {name}")
        return result


class Refused(Unfit):
    """The module is not made for such an input, as when its own code fails on it."""


class _Run(NamedTuple):
    reader: Reader
    outside: OutsideWatcher
    probe_for: Callable[[str, Tensor], Tensor]
    overrides: Mapping[Path, object]
    lists: list[tuple[str, list[Any], list[Any]]]
    """The name of each list that the forward read, the list, and the copy that it got."""


def _parts(stand_in: "_StandIn") -> tuple[_Run, Any, Path]:
    parts: tuple[_Run, Any, Path] = object.__getattribute__(stand_in, "parts")
    return parts


def _refuse_use(stand_in: Any, *_: object) -> NoReturn:
    _run, real, path = _parts(stand_in)
    raise Unfit(f"depends on {'.'.join(path) or 'itself'}, a {type(real).__name__}")


class _StandIn:
    """Passes for a module or for an object in it, even to super() and isinstance()."""

    __eq__ = __getitem__ = __setitem__ = __iter__ = __contains__ = __len__ = _refuse_use

    def __init__(self, run: _Run, real: object, path: Path) -> None:
        object.__setattr__(self, "parts", (run, real, path))

    def __bool__(self) -> bool:
        _, real, _ = _parts(self)
        return bool(real) if isinstance(real, nn.Module) else _refuse_use(self)

    def __getattribute__(self, attribute: str) -> Any:
        run, real, path = _parts(self)
        if attribute == "__class__":
            return type(real)
        path = (*path, attribute)
        if path in run.overrides:
            if len(path) == 1:  # A resized attribute stands for the value that it has now.
                run.reader.read(*path)
            return run.overrides[path]
        name, value = ".".join(path), run.reader.read(*path)
        if value is MISSING:
            raise AttributeError(name)
        if isinstance(value, Tensor):
            check_weight(name, value)
            return run.probe_for(name, value)
        if getattr(value, "__self__", None) is real:
            if not isinstance(value, types.MethodType):
                raise Unfit(f"calls {name}")
            run.outside.check_method(type(real), attribute, path[:-1])
            return types.MethodType(value.__func__, self)
        if not _is_constant(value):
            return _StandIn(run, value, path)
        if isinstance(value, list):
            run.lists.append((name, value, copy := list(value)))
            return copy
        run.outside.check_value(name, value)
        return value

    def __setattr__(self, attribute: str, value: object) -> None:
        raise Unfit(f"changes its attribute {'.'.join((*_parts(self)[2], attribute))}")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        run, real, path = _parts(self)
        if not isinstance(real, nn.Module):
            _refuse_use(self)
        if _is_hooked(real):
            raise Unfit(f"calls {'.'.join(path)}, which has hooks")
        run.outside.check_method(type(real), "forward", path)
        return type(real).forward(self, *args, **kwargs)
