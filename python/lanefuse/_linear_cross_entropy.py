"""The loss of a language model's head, without all its logits at once."""

from collections.abc import Set
from typing import Any, Literal

import torch
from torch import Tensor

from ._arguments import in_autocast_dtype
from ._generated import ops
from ._gradients import Gradients, register_backward
from ._quantized import QuantizedWeight, weight_parts

_NAME = "linear_cross_entropy"
_LEAST_LOGITS_AT_ONCE = 1 << 22
_GRANULE = 128  # Of a chunk's rows or classes. It keeps the products' tiles, and fp8's blocks, whole.


def _chunk(x: Tensor, across: int) -> int:
    """So that a chunk of logits takes about the memory of four copies of x."""
    return -(-max(2 * x.numel(), _LEAST_LOGITS_AT_ONCE) // max(1, across * _GRANULE)) * _GRANULE


def _weight(codes: Tensor, format: Any, scales: Any, zeros: Tensor | None) -> Tensor | QuantizedWeight:
    return codes if format is None else QuantizedWeight(format, codes, scales, zeros)


def _some_rows(weight: Tensor | QuantizedWeight, rows: slice) -> Tensor | QuantizedWeight:
    if isinstance(weight, Tensor):
        return weight[rows]
    blocks = slice(rows.start // _GRANULE, rows.stop // _GRANULE) if weight.format == "fp8_block" else rows
    zeros = None if weight.zeros is None else weight.zeros[rows]
    return QuantizedWeight(weight.format, weight.codes[rows], weight.scales[blocks], zeros)


def _logits(x: Tensor, weight: Tensor | QuantizedWeight, bias: Tensor | None) -> Tensor:
    codes, *parts = weight_parts(weight)
    return ops.linear(x, codes, bias, None, False, None, torch.float32, False, *parts)  # type: ignore[arg-type]


@torch.library.custom_op(f"lanefuse::{_NAME}", mutates_args=())
def _losses(
    x: Tensor,
    weight: Tensor,
    labels: Tensor,
    bias: Tensor | None,
    ignore_index: int,
    label_smoothing: float,
    format: str | None,
    scales: Tensor | None,
    zeros: Tensor | None,
) -> tuple[Tensor, Tensor]:
    """Each row's loss and logsumexp, a chunk of rows at a time."""
    whole, step = _weight(weight, format, scales, zeros), _chunk(x, len(weight))
    losses, totals = [], []
    for rows, own_labels in zip(x.split(step), labels.split(step), strict=True):
        logits = _logits(rows, whole, bias)
        losses.append(ops.cross_entropy(logits, own_labels, ignore_index, label_smoothing, "none"))
        totals.append(ops.reduce(logits, "logsumexp", 1, False))
        del logits
    return torch.cat(losses), torch.cat(totals)


_losses.register_fake(lambda x, *_: tuple(x.new_empty(x.shape[0], dtype=torch.float32) for _ in range(2)))


@torch.library.custom_op(f"lanefuse::_{_NAME}_gradients", mutates_args=())
def _gradients(
    dlosses: Tensor,
    totals: Tensor,
    trains_weight: bool,
    x: Tensor,
    weight: Tensor,
    labels: Tensor,
    bias: Tensor | None,
    ignore_index: int,
    label_smoothing: float,
    format: str | None,
    scales: Tensor | None,
    zeros: Tensor | None,
) -> tuple[Tensor, Tensor, Tensor]:
    """A chunk of classes at a time, so that each row of the weight's gradient is one product, rounded once."""
    whole, step, classes = _weight(weight, format, scales, zeros), _chunk(x, len(x)), len(weight)
    dx, dweight, dbias = _empty_gradients(dlosses, totals, trains_weight, x, weight)
    dx.zero_()
    labels = labels.long()
    x = x.masked_fill((labels == ignore_index)[:, None], 0)  # An ignored row may be NaN.
    # In float16, a probability times a mean's gradient would vanish.
    rows = x.float() if x.dtype is torch.float16 else x
    for start in range(0, classes, step):
        own = slice(start, start + step)
        matrix = _some_rows(whole, own)
        logits = _logits(x, matrix, None if bias is None else bias[own])
        dlogits = ops.cross_entropy_chunk_backward(
            logits, totals, labels, dlosses, start, classes, ignore_index, label_smoothing, rows.dtype
        )
        del logits
        dx += dlogits @ (matrix.to(rows.dtype) if isinstance(matrix, Tensor) else matrix.dequantize(rows.dtype))
        if trains_weight:
            dweight[own] = dlogits.T @ rows
        if bias is not None:
            dbias[own] = dlogits.sum(0, dtype=torch.float32)
    return dx, dweight, dbias


@_gradients.register_fake
def _empty_gradients(
    dlosses: Tensor, totals: Tensor, trains_weight: bool, x: Tensor, weight: Tensor, *_: object
) -> Any:
    dweight = x.new_empty(weight.shape if trains_weight else 0)
    return x.new_empty(x.shape, dtype=torch.float32), dweight, x.new_zeros(weight.shape[0], dtype=torch.float32)


def _backward(grads: Any, output_1: Tensor, needs: Set[str], **given: Any) -> Gradients:
    trains_weight = "weight" in needs and given["format"] is None
    dx, dweight, dbias = _gradients(grads[0], output_1, trains_weight, *given.values())
    return dict(x=dx, weight=dweight if trains_weight else None, bias=dbias, scales=None)


register_backward(_losses, f"lanefuse::{_NAME}", _backward)


def linear_cross_entropy(
    x: Tensor,
    weight: Tensor | QuantizedWeight,
    labels: Tensor,
    bias: Tensor | None = None,
    *,
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
    reduction: Literal["none", "mean", "sum"] = "mean",
) -> Tensor:
    """cross_entropy(linear(x, weight, bias, out_dtype=torch.float32), labels), with a chunk of the logits at a time.

    Each row's loss has the bits of those two ops. The backward works the logits out again.

    Args:
        x: [..., k], in float32, float16 or bfloat16.
        weight: [classes, k], in x's dtype, or a QuantizedWeight.
        labels: [...], in int64 or int32.
        bias: optional [classes], in x's dtype.
    """
    for name, value in (("x", x), ("weight", getattr(weight, "codes", weight)), ("labels", labels), ("bias", bias)):
        if not isinstance(value, Tensor) and (value is not None or name != "bias"):
            raise ValueError(f"{_NAME}: {name} must be a tensor, but is of type {type(value).__name__}")
    if x.dim() == 0 or labels.shape != x.shape[:-1]:
        raise ValueError(f"{_NAME}: labels must have shape {list(x.shape[:-1])}, but has {list(labels.shape)}")
    if len(weight.shape) != 2:
        raise ValueError(f"{_NAME}: weight must have shape [classes, k], but has {list(weight.shape)}")
    if reduction not in ("none", "mean", "sum"):
        raise ValueError(f"{_NAME}: reduction must be 'none' or 'mean' or 'sum', but is {reduction!r}")
    x, weight, bias = in_autocast_dtype(x, weight, bias)
    codes, *parts = weight_parts(weight)
    try:
        losses, _ = _losses(
            x.reshape(labels.numel(), x.shape[-1]), codes, labels.flatten(), bias, ignore_index, label_smoothing, *parts
        )
    except ValueError as error:
        raise ValueError(f"{_NAME}: {error}") from None
    if reduction == "none":
        return losses.view(labels.shape)  # type: ignore[no-any-return]
    total = ops.reduce(losses, "sum", None, False)
    if reduction == "sum":
        return total
    count = (labels != ignore_index).sum()
    # A label that a bias masks has a loss near the greatest float, so a total may overflow where the mean doesn't.
    return torch.where(total.isinf(), ops.reduce(losses / count, "sum", None, False), total / count)
