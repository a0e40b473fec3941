"""Gives an op its backward. Where it has none, a backward pass fails, and is never silently wrong."""

import inspect
import itertools
import re
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from typing import Any

import torch
from torch import Tensor
from torch._prims_common import is_expandable_to
from torch.autograd import forward_ad
from torch.utils._pytree import tree_leaves

Gradients = Tensor | Sequence[Tensor | None] | Mapping[str, Tensor | None]
"""For the tensors among an op's arguments: in their order, absent ones too, or by name. None stands for zero."""
Unread = Callable[[Mapping[str, Any], Set[str]], Iterable[str]]
"""From a call's arguments and the names of those that need gradients, the tensors whose values its backward spares."""

_SAVED = object()
_ONLY_ONCE = "has no second derivative. A patched model needs lanefuse.unpatch for one."
_ONLY_INFERENCE = (
    "is an inference op and has no gradient. Detach its inputs or use torch.no_grad(). To train, leave out out= and"
    " inplace=, or give an op of your own a backward with register_backward."
)


# An op, so that it fails when a compiled backward runs, and not when the forward is compiled.
@torch.library.custom_op("lanefuse::_no_gradient", mutates_args=())
def _no_gradient(message: str, grad: Tensor, shape: list[int], dtype: torch.dtype) -> Tensor:
    raise RuntimeError(message)


@_no_gradient.register_fake
def _(message: str, grad: Tensor, shape: list[int], dtype: torch.dtype) -> Tensor:
    return grad.new_empty(shape, dtype=dtype)


def refuse_backward(definition: Any, name: str | None) -> None:
    """Without a name, the op's first argument is the message."""

    def remember(ctx: Any, inputs: Sequence[Any], output: object) -> None:
        ctx.message = f"{name} {_ONLY_INFERENCE}" if name else inputs[0]
        ctx.inputs = [(list(value.shape), value.dtype) if isinstance(value, Tensor) else None for value in inputs]

    def backward(ctx: Any, grad: Tensor, *more: Tensor) -> tuple[Tensor | None, ...]:
        pairs = zip(ctx.inputs, ctx.needs_input_grad, strict=False)
        return tuple(_no_gradient(ctx.message, grad, *spec) if needed else None for spec, needed in pairs)

    definition.register_autograd(backward, setup_context=remember)


def refuse_forward_mode(op: str) -> None:
    """torch would take the tangent for zero."""
    if forward_ad._current_level >= 0:
        raise RuntimeError(f"{op} can't run under forward-mode AD.")


@torch.library.custom_op("lanefuse::_tainted_zero", mutates_args=())
def _tainted_zero(message: str, source: Tensor) -> Tensor:
    return source.new_zeros(())


_tainted_zero.register_fake(lambda message, source: source.new_empty(()))
refuse_backward(_tainted_zero, None)


def taint(op: str, written: Sequence[Tensor], inputs: Iterable[object], reason: str = _ONLY_INFERENCE) -> None:
    """Tells autograd that tensors were overwritten from the inputs, by writing to none of their elements."""
    if not torch.is_grad_enabled():
        return
    zeros = [
        _tainted_zero(f"{op} {reason}", each) for each in inputs if isinstance(each, Tensor) and each.requires_grad
    ]
    for tensor in written if zeros else ():
        tensor[None][:0].copy_(sum(zeros[1:], zeros[0]))


def refuse_backward_of_writes(definition: Any, name: str, places: Sequence[int]) -> None:
    """An op that mutates can have no backward of its own. `places` are those of the arguments that it writes."""

    def with_autograd(*args: Any) -> Any:
        written = [args[place] for place in places]
        if torch.is_grad_enabled() and any(each.is_leaf and each.requires_grad for each in map(_base_of, written)):
            raise RuntimeError(f"{name} can't write over a leaf tensor that requires grad. Use torch.no_grad().")
        with torch._C._AutoDispatchBelowAutograd():
            result = definition(*args)
        taint(name, written + [each for each in tree_leaves(result) if isinstance(each, Tensor)], args)
        return result

    for key in ("AutogradCPU", "AutogradCUDA"):
        torch.library.impl(name, key, with_autograd, lib=definition._lib)  # Which a new definition replaces.


def _base_of(tensor: Tensor) -> Tensor:
    return tensor if tensor._base is None else tensor._base


def _asked_for(
    op: str, function: Callable[..., Gradients], known: Sequence[str], arguments: Sequence[str]
) -> list[str]:
    if not callable(function):
        raise ValueError(f"{op}: a backward must be a function, but is of type {type(function).__name__}")
    parameters = list(inspect.signature(function).parameters.values())
    if not parameters:
        raise ValueError(f"{op}: a backward must take the gradient of the result first, but takes nothing")
    names = [each.name for each in parameters[1:] if each.kind is not each.VAR_KEYWORD]
    for each in parameters[1:]:
        if each.name not in known and each.kind is not each.VAR_KEYWORD and each.default is each.empty:
            raise ValueError(f"{op}: a backward may take {', '.join(known)}, but takes {each.name}")
    names += arguments if parameters[-1].kind is parameters[-1].VAR_KEYWORD else []
    return [name for name in dict.fromkeys(names) if name in known]


def _by_name(
    op: str, found: Gradients, names: Sequence[str], kinds: Mapping[str, tuple[torch.Size, torch.dtype]]
) -> Mapping[str, Tensor | None]:
    if found is None:
        raise RuntimeError(f"{op}: its backward returns nothing. For a gradient of zero, return [None].")
    if not isinstance(found, Mapping):
        listed = list(found) if isinstance(found, (tuple, list)) else [found]
        if len(listed) > len(names):
            raise RuntimeError(f"{op}: its backward gives {len(listed)} gradients, for the tensors {', '.join(names)}")
        found = dict(zip(names, listed, strict=False))
    for name, (shape, _) in kinds.items():
        each = found.get(name)
        # Autograd adds up the gradient of a broadcast itself.
        if each is not None and not (isinstance(each, Tensor) and is_expandable_to(shape, each.shape)):
            described = f"has {list(each.shape)}" if isinstance(each, Tensor) else f"is a {type(each).__name__}"
            raise RuntimeError(f"{op}: the gradient of {name} must be a tensor of shape {list(shape)}, but {described}")
    return found


def _mapped(function: Callable[[Any], Any], value: Any) -> Any:
    """An op's arguments and results nest no deeper, and tree_map would cost each call tens of microseconds."""
    return type(value)(map(function, value)) if isinstance(value, (tuple, list)) else function(value)


def register_backward(
    definition: Any, op: str, function: Callable[..., Gradients], unread: Unread | None = None
) -> tuple[Callable[..., None], Callable[..., tuple[Tensor | None, ...]]]:
    """See TorchOp.register_backward. It gives autograd's two steps: what follows the forward, and the backward."""
    schema = definition._opoverload._schema
    arguments = [each.name for each in schema.arguments if each.name != "op_object"]
    of_tensors = [each.name for each in schema.arguments if str(each.type) in ("Tensor", "Optional[Tensor]")]
    outputs = [f"output_{index}" for index in range(len(schema.returns))]
    asked = _asked_for(op, function, [*arguments, "output", *outputs, "needs"], arguments)
    scalars = {each.name for each in schema.arguments if not re.search("Tensor|List", str(each.type))}
    with_tensors = [name for name in asked if name not in scalars]

    def remember(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        given = dict(zip(arguments, inputs, strict=False))
        needs = frozenset(itertools.compress(arguments, ctx.needs_input_grad))
        ctx.kinds = {name: (each.shape, each.dtype) for name, each in given.items() if isinstance(each, Tensor)}
        for name in ctx.kinds.keys() & unread(given, needs) if unread else ():
            given[name] = given[name].new_empty(()).expand(given[name].shape)
        results = dict(zip(outputs, output if isinstance(output, (tuple, list)) else [output], strict=False))
        known = {"output": output, "needs": needs, **results, **given}
        saved: list[Tensor] = []

        def set_aside(each: Any) -> Any:
            if not isinstance(each, Tensor):
                return each
            saved.append(each)
            return _SAVED

        for name in with_tensors:
            known[name] = _mapped(set_aside, known[name])
        ctx.values = {name: known[name] for name in asked}
        ctx.save_for_backward(*saved)

    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        saved = ctx.saved_tensors
        remaining, named = iter(saved), ctx.values.copy()
        for name in with_tensors:
            named[name] = _mapped(lambda each: next(remaining) if each is _SAVED else each, named[name])
        with torch.no_grad(), torch._C._DisableAutocast():
            # That of a sum is expanded from one element, which a kernel would read as a strided row.
            dense = [each.contiguous() if each is not None and each.stride()[-1:] == (0,) else each for each in grads]
            found = _by_name(op, function(dense if dense[1:] else dense[0], **named), of_tensors, ctx.kinds)
        gradients: list[Tensor | None] = []
        for name, is_needed in zip([*arguments, ""], ctx.needs_input_grad, strict=False):
            if is_needed and name not in found:
                message = f"{op} has no gradient for {name}. Detach it."
                gradients.append(_no_gradient(message, grads[0], *ctx.kinds[name]))
            else:
                gradients.append(found[name] if is_needed else None)
        if torch.is_grad_enabled():  # As under create_graph.
            gradients = [None if each is None else each.detach().clone() for each in gradients]
            taint(op, [each for each in gradients if each is not None], (*grads, *saved), _ONLY_ONCE)
        return tuple(gradients)

    definition.register_autograd(backward, setup_context=remember)
    return remember, backward


def differentiate(function: Callable[..., Tensor], grad: Tensor, **tensors: Tensor) -> dict[str, Tensor]:
    """The gradients of function(**tensors) by autograd, from within a backward or an op, where it is turned off."""
    if not tensors:
        return {}
    keys = torch._C.DispatchKey  # An op runs below these.
    with (
        torch._C._SetExcludeDispatchKeyGuard(keys.AutogradFunctionality, False),
        torch._C._SetExcludeDispatchKeyGuard(keys.ADInplaceOrView, False),
        torch.enable_grad(),
        torch.autograd.graph.saved_tensors_hooks(lambda each: each.detach(), lambda each: each),  # Not a caller's.
    ):
        leaves = {name: each.detach().requires_grad_() for name, each in tensors.items()}
        found = torch.autograd.grad(function(**leaves), list(leaves.values()), grad, materialize_grads=True)
    return dict(zip(leaves, found, strict=True))
