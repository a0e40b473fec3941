"""The gradients of the ops without a matrix product. All sums are our kernels', so both backends give the same bits."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from .._generated import ops
from .._gradients import Gradients


def _summed_to(terms: Tensor, shape: Sequence[int], dtype: torch.dtype = torch.float32) -> Tensor:
    """Undoes a broadcast, for a gradient that will be rounded to `dtype`."""
    sizes = [1] * (terms.dim() - len(shape)) + list(shape)
    dims = [dim for dim, size in enumerate(sizes) if size == 1 and terms.shape[dim] != 1]
    for dim in dims:
        terms = ops.reduce(terms if dims == [dim] and terms.dtype is dtype else terms.float(), "sum", dim, True)
    return terms.reshape(shape)


def _divided(grad: Tensor, count: Tensor) -> Tensor:
    """By a tensor, since a GPU would multiply by a number's reciprocal."""
    return grad.float() / count.float()


@ops.rms_norm.register_backward
def _(grad: Tensor, x: Tensor, weight: Tensor | None, eps: float, weight_offset: float) -> Gradients:
    dx, dweight = ops.rms_norm_backward(x, grad, weight, eps, weight_offset, None)
    return dict(x=dx, weight=dweight)


@ops.layer_norm.register_backward
def _(grad: Tensor, x: Tensor, weight: Tensor | None, eps: float) -> Gradients:
    dx, dweight, dbias = ops.layer_norm_backward(x, grad, weight, eps, None)
    return dict(x=dx, weight=dweight, bias=dbias)


def _beside(total: Tensor, weight: Tensor) -> Tensor:
    return weight.float() if total.dtype is torch.float32 else weight


@ops.fused_add_rms_norm.register_backward
def _(grads: Sequence[Tensor], output_1: Tensor, weight: Tensor, eps: float, weight_offset: float) -> Gradients:
    dy, weight = grads[0].to(output_1.dtype), _beside(output_1, weight)
    dx, dweight = ops.rms_norm_backward(output_1, dy, weight, eps, weight_offset, grads[1])
    return dict(x=dx, residual=dx, weight=dweight)


@ops.fused_add_layer_norm.register_backward
def _(grads: Sequence[Tensor], output_1: Tensor, weight: Tensor, eps: float) -> Gradients:
    dy, weight = grads[0].to(output_1.dtype), _beside(output_1, weight)
    dx, dweight, dbias = ops.layer_norm_backward(output_1, dy, weight, eps, grads[1])
    return dict(x=dx, residual=dx, weight=dweight, bias=dbias)


@ops.ada_layer_norm.register_backward
def _(grad: Tensor, x: Tensor, scale: Tensor, shift: Tensor, eps: float) -> Gradients:
    dx, terms = ops.ada_layer_norm_backward(x, grad, scale, eps)
    return dict(x=dx, scale=_summed_to(terms, scale.shape), shift=_summed_to(grad, shift.shape, shift.dtype))


@ops.ada_layer_norm_zero.register_backward
def _(grad: Tensor, x: Tensor, scale: Tensor, shift: Tensor, gate: Tensor, eps: float) -> Gradients:
    scale, shift, gate = scale.float(), shift.float(), gate.float()
    dx, terms = ops.ada_layer_norm_backward(x, grad, gate * scale, eps)
    shape = torch.broadcast_shapes(scale.shape, shift.shape, gate.shape)
    of_factor, of_offset = _summed_to(terms, shape), _summed_to(grad, shape)
    return dict(
        x=dx,
        scale=_summed_to(gate * of_factor, scale.shape),
        shift=_summed_to(gate * of_offset, shift.shape),
        gate=_summed_to(scale * of_factor + shift * of_offset, gate.shape),
    )


@ops.gated_rms_norm.register_backward
def _(grad: Tensor, x: Tensor, gate: Tensor, weight: Tensor, eps: float, gate_first: bool) -> Gradients:
    dx, dgate, dweight = ops.gated_rms_norm_backward(x, grad, gate, weight, eps, gate_first)
    return dict(x=dx, gate=dgate, weight=dweight)


@ops.group_norm.register_backward
def _(
    grad: Tensor, x: Tensor, groups: int, weight: Tensor | None, bias: Tensor | None, eps: float, activation: str | None
) -> Gradients:
    rows = x.shape[0], groups, math.prod(x.shape[1:]) // groups
    dx, dweight, dbias = ops.group_norm_backward(
        x.reshape(rows), grad.reshape(rows), x.shape[1], weight, bias, eps, activation
    )
    return dict(x=dx.view(x.shape), weight=dweight, bias=dbias)


@ops.softmax.register_backward
def _(grad: Tensor, output: Tensor) -> Tensor:
    return ops.softmax_backward(output, grad)


@ops.log_softmax.register_backward
def _(grad: Tensor, x: Tensor) -> Tensor:
    return ops.log_softmax_backward(x, grad)


@ops.cross_entropy.register_backward
def _(
    grad: Tensor, logits: Tensor, labels: Tensor, ignore_index: int, label_smoothing: float, reduction: str
) -> Tensor:
    dlosses = (_divided(grad, (labels != ignore_index).sum()) if reduction == "mean" else grad).expand(labels.shape)
    return ops.cross_entropy_backward(logits, labels, dlosses, ignore_index, label_smoothing)


def _of_gated(grad: Tensor, x: Tensor, up: Tensor | None, activation: str) -> Tensor | tuple[Tensor, Tensor]:
    if up is None:
        return ops.act_and_mul_backward(x, grad, activation)
    return ops.act_and_mul_backward_with_up(x, grad, up, activation)


@ops.silu_and_mul.register_backward
def _(grad: Tensor, x: Tensor, up: Tensor | None) -> Gradients:
    return _of_gated(grad, x, up, "silu")


@ops.gelu_and_mul.register_backward
def _(grad: Tensor, x: Tensor, up: Tensor | None, approximate: str) -> Gradients:
    return _of_gated(grad, x, up, "gelu" if approximate == "none" else "gelu_tanh")


def _of_rope(
    grad: Tensor, x: Tensor, positions: Tensor, table: Tensor, interleaved: bool, norm_weight: Tensor | None, eps: float
) -> Gradients:
    dx = ops.rope_backward(grad, positions, table, interleaved)
    if norm_weight is None:
        return dict(x=dx)
    dx, dweight = ops.rms_norm_backward(x, dx, norm_weight, eps, 0.0, None)
    return dict(x=dx, norm_weight=dweight)


ops.rope.register_backward(_of_rope, unread=lambda given, _: ["x"] * (given["norm_weight"] is None))


@ops.cumsum.register_backward
def _(grad: Tensor, dim: int, exclusive: bool, reverse: bool, segment_ids: Tensor | None) -> Tensor:
    return ops.cumsum(grad, dim, exclusive, not reverse, segment_ids)


@ops.cumprod.register_backward
def _(grad: Tensor, x: Tensor, dim: int, exclusive: bool, reverse: bool, segment_ids: Tensor | None) -> Tensor:
    rows, dy = (each.movedim(dim, -1).contiguous().float() for each in (x, grad))
    return ops.cumprod_backward(rows, dy, exclusive, reverse, segment_ids).movedim(-1, dim)


def _of_reduce(grad: Tensor, x: Tensor, op: str, dim: int | None) -> Tensor:
    rows = x.flatten() if dim is None else x.movedim(dim, -1)
    grad = grad.reshape(rows.shape[:-1])
    if op == "mean":
        grad = _divided(grad, grad.new_full((), rows.shape[-1], dtype=torch.int64)).to(x.dtype)
    dx = (
        grad[..., None].expand(rows.shape)
        if op in ("sum", "mean")
        else ops.reduce_backward(rows.contiguous(), grad, op)
    )
    return dx.reshape(x.shape) if dim is None else dx.movedim(-1, dim)


ops.reduce.register_backward(_of_reduce, unread=lambda given, _: ["x"] * (given["op"] in ("sum", "mean")))


@ops.fused_topk.register_backward
def _(
    grads: Sequence[Tensor], logits: Tensor, output: Sequence[Tensor], scoring_func: str, renormalize: bool
) -> Gradients:
    weights, ids = output
    dlogits = ops.fused_topk_backward(logits, weights, ids, grads[0], scoring_func, renormalize)
    return dict(logits=dlogits, correction_bias=None)


@ops.moe_permute_nopad.register_backward
def _(grads: Sequence[Tensor], topk_ids: Tensor, output_4: Tensor) -> Tensor:
    return ops.moe_unpermute(grads[0], output_4, torch.ones_like(topk_ids, dtype=torch.float32), 1.0, None)


@ops.moe_unpermute.register_backward
def _(grad: Tensor, rows: Tensor, fwd_idx: Tensor, weights: Tensor, routed_scaling_factor: float) -> Gradients:
    by_row, pairs = fwd_idx.sort(stable=True)
    starts = torch.searchsorted(by_row, torch.arange(rows.shape[0] + 1, dtype=by_row.dtype, device=by_row.device))
    drows, dweights = ops.moe_unpermute_backward(rows, grad, fwd_idx, weights, pairs, starts, routed_scaling_factor)
    return dict(rows=drows, weights=dweights, shared_output=grad)
