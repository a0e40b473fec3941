"""Makes a backward pass through an inference op fail, where it would otherwise be silently wrong."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor


# An op, so that it fails when a compiled backward runs, and not when the forward is compiled.
@torch.library.custom_op("lanefuse::no_gradient", mutates_args=())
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


@torch.library.custom_op("lanefuse::tainted_zero", mutates_args=())
def _tainted_zero(op: str, source: Tensor) -> Tensor:
    return source.new_full((), -0.0)  # The zero that keeps every sum's bits.


_tainted_zero.register_fake(lambda op, source: source.new_empty(()))
refuse_backward(_tainted_zero, None)


def taint(op: str, written: Sequence[Tensor], sources: Sequence[Tensor]) -> None:
    """Records that tensors are overwritten from sources. An op that mutates can have no backward of its own."""
    zeros = [_tainted_zero(op, source) for source in sources]
    for tensor in written:
        tensor.add_(sum(zeros[1:], zeros[0]))
