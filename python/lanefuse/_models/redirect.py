"""Sends one module's calls to our op, by attributes of that instance. It keeps its class and its hooks."""

import functools
import inspect
import types
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import nn

from .calls import serve
from .formula import Unfit
from .hub_kernels import spare_instances
from .plans import Family
from .stand_in import is_own_forward

# accelerate's hooks take the first, and call the second once they have loaded the weights.
_FORWARD_SLOTS = ("forward", "_old_forward")
# These copy a module's __dict__, so the copy's calls would reach the original.
_COPYING_METHODS = ("__reduce_ex__", "_replicate_for_data_parallel")
_SETTINGS = "_lanefuse"


class _Settings(NamedTuple):
    family: Family
    strict: bool


class _Handle:
    """The `self` of the methods that a redirected module has in its __dict__.

    It holds the module weakly, since a cycle would keep a deleted model's weights until the next garbage collection.
    """

    def __init__(self, module: nn.Module) -> None:
        self._module = weakref.ref(module)
        self._kind = type(module)
        self._remains = module

    def let_go(self) -> None:
        """Someone may keep `module.forward` and drop the module. A shallow copy, without the cycle, then serves."""
        state = vars(self._remains)
        self._remains = self._kind.__new__(self._kind)
        vars(self._remains).update({name: value for name, value in state.items() if not _handle_of(value)})

    def module(self) -> nn.Module:
        module = self._module()
        return self._remains if module is None else module

    def __reduce__(self) -> tuple[Any, ...]:
        return _Handle, (self.module(),)

    @property
    def forward(self) -> Callable[..., Any]:
        return types.MethodType(_redirected(self._kind.forward), self)

    def _replicate_for_data_parallel(self) -> nn.Module:
        module = self.module()
        replica: nn.Module = type(module)._replicate_for_data_parallel(module)
        _rebind(replica)
        return replica

    def reduce_module(self, protocol: int) -> Any:
        """The module's __reduce_ex__, which serves copy, deepcopy and pickle."""
        module = self.module()
        _, _, *state = object.__reduce_ex__(module, max(protocol, 2))  # type: ignore[misc]
        return _blank, (type(module),), *state


@functools.cache
def _redirected(own_forward: Callable[..., Any]) -> Callable[..., Any]:
    """A method of _Handle with the signature of a class's forward."""
    parameters = list(inspect.signature(own_forward).parameters.values())[1:]
    names = tuple(each.name for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD)

    @functools.wraps(own_forward, updated=())
    def forward(self: _Handle, /, *args: Any, **kwargs: Any) -> Any:
        module = self.module()
        settings = module.__dict__.get(_SETTINGS)
        if settings is not None:
            inputs, count = args, len(args) + len(kwargs)
            if kwargs:
                inputs += tuple(kwargs[name] for name in names[len(args) : count] if name in kwargs)
            try:
                if len(inputs) != count or count not in settings.family.inputs:
                    raise Unfit("is given other arguments than it was examined with")
                return serve(settings.family, module, inputs)
            except Unfit as reason:
                if settings.strict:
                    raise RuntimeError(f"patch(strict=True): {type(module).__name__} {reason.args[0]}") from None
        return type(module).forward(module, *args, **kwargs)

    forward.__name__ = "forward"  # A method is pickled by its name.
    return forward


def _handle_of(method: object) -> _Handle | None:
    owner = method.__self__ if isinstance(method, types.MethodType) else None
    return owner if isinstance(owner, _Handle) else None


def _blank(kind: type[nn.Module]) -> nn.Module:
    """An empty module that takes over the redirection when copy or pickle fills it."""
    module = kind.__new__(kind)

    def set_state(state: Any) -> None:
        del vars(module)["__setstate__"]
        module.__setstate__(state)
        _rebind(module)

    vars(module)["__setstate__"] = set_state
    return module


def _rebind(module: nn.Module, *more_slots: str) -> None:
    """Gives the module a handle of its own."""
    state, handle = vars(module), _Handle(module)
    handle.let_go()
    slots = [slot for slot in _FORWARD_SLOTS if _handle_of(state.get(slot))]
    state.update(dict.fromkeys((*slots, *more_slots), handle.forward))
    state.update(zip(_COPYING_METHODS, (handle.reduce_module, handle._replicate_for_data_parallel), strict=True))
    spare_instances(type(module), is_redirected)


def is_redirected(module: nn.Module) -> bool:
    return _SETTINGS in vars(module)


def forward_slot(module: nn.Module) -> str:
    """The attribute through which the class's forward is reached. Raises Unfit if the module can't be redirected."""
    if isinstance(module, torch.jit.ScriptModule):
        raise Unfit("is TorchScript")
    if any(getattr(type(module), name) is not getattr(object, name) for name in ("__reduce__", "__reduce_ex__")):
        raise Unfit("is pickled in a way of its own")
    slot = "_old_forward" if "_hf_hook" in vars(module) else "forward"
    forward = vars(module).get(slot)
    if forward is not None and not is_own_forward(module, forward) and not _handle_of(forward):
        raise Unfit("has a forward that was replaced on the instance")
    return slot


def redirect(module: nn.Module, family: Family, strict: bool) -> None:
    vars(module)[_SETTINGS] = _Settings(family, strict)
    _rebind(module, forward_slot(module))


def set_strictness(module: nn.Module, strict: bool) -> None:
    vars(module)[_SETTINGS] = vars(module)[_SETTINGS]._replace(strict=strict)


def restore(module: nn.Module) -> None:
    """A wrapper that holds on to our forward gets the module's own code from it, once the settings are gone."""
    state = vars(module)
    for name in (_SETTINGS, *_COPYING_METHODS):
        del state[name]
    if _handle_of(state.get("forward")):
        del state["forward"]
    if _handle_of(state.get("_old_forward")):
        state["_old_forward"] = types.MethodType(type(module).forward, module)
