"""Makes a backward pass through an inference op fail, where it would otherwise be silently wrong."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.utils._pytree import tree_leaves


# An op, so that it fails when a compiled backward runs, and not when the forward is compiled.
@torch.library.custom_op("lanefuse::_no_gradient", mutates_args=())
def _no_gradient(op: str, grad: Tensor, shape: list[int], dtype: torch.dtype) -> Tensor:
    raise RuntimeError(f"{op} is an inference op and has no gradient. Detach its inputs or use torch.no_grad().")


@_no_gradient.register_fake
def _(op: str, grad: Tensor, shape: list[int], dtype: torch.dtype) -> Tensor:
    return grad.new_empty(shape, dtype=dtype)


def refuse_backward(definition: Any, name: str | None) -> None:
    """Without a name, the op's first argument is the one to report."""

    def remember(ctx: Any, inputs: Sequence[Any], output: object) -> None:
        ctx.op = name or inputs[0]
        ctx.inputs = [(list(value.shape), value.dtype) if isinstance(value, Tensor) else None for value in inputs]

    def backward(ctx: Any, grad: Tensor, *more: Tensor) -> tuple[Tensor | None, ...]:
        pairs = zip(ctx.inputs, ctx.needs_input_grad, strict=False)
        return tuple(_no_gradient(ctx.op, grad, *spec) if needed else None for spec, needed in pairs)

    definition.register_autograd(backward, setup_context=remember)


def refuse_forward_mode(op: str) -> None:
    """torch would take the tangent for zero."""
    if forward_ad._current_level >= 0:
        raise RuntimeError(f"{op} is an inference op, and can't run under forward-mode AD.")


@torch.library.custom_op("lanefuse::_tainted_zero", mutates_args=())
def _tainted_zero(op: str, source: Tensor) -> Tensor:
    return source.new_zeros(())


_tainted_zero.register_fake(lambda op, source: source.new_empty(()))
refuse_backward(_tainted_zero, None)


def taint(op: str, written: Sequence[Tensor], inputs: Iterable[object]) -> None:
    """Tells autograd that tensors were overwritten from the inputs, by writing to none of their elements."""
    if not torch.is_grad_enabled():
        return
    zeros = [_tainted_zero(op, each) for each in inputs if isinstance(each, Tensor) and each.requires_grad]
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
