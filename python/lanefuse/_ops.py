"""The shipped ops as torch ops. Each only allocates: any shape will do for wrong input, which C++ then refuses.

Sizes are separate arguments of new_empty, since it takes most of a microsecond longer to parse a tuple.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from . import _core
from ._torch_op import Kernel, torch_op

_MOST_CHOICES = 32


def _like(x: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    if dtype is None and x.is_contiguous():  # Quicker, for having no keywords to parse.
        return torch.empty_like(x)
    return x.new_empty(x.shape, dtype=dtype)


def _size(x: Tensor, dim: int) -> int:
    return x.shape[dim] if -x.dim() <= dim < x.dim() else 0


@torch_op("lanefuse::rms_norm", _core.rms_norm)
def rms_norm(kernel: Kernel, x: Tensor, weight: Tensor | None, eps: float, weight_offset: float) -> Tensor:
    out = _like(x)
    kernel(x, weight, out, eps, weight_offset)
    return out


@torch_op("lanefuse::rms_norm_out", _core.rms_norm, mutates=["out"])
def rms_norm_out(
    kernel: Kernel, x: Tensor, weight: Tensor | None, eps: float, weight_offset: float, out: Tensor
) -> None:
    kernel(x, weight, out, eps, weight_offset)


@torch_op("lanefuse::layer_norm", _core.layer_norm)
def layer_norm(kernel: Kernel, x: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float) -> Tensor:
    out = _like(x)
    kernel(x, weight, bias, out, eps)
    return out


@torch_op("lanefuse::layer_norm_out", _core.layer_norm, mutates=["out"])
def layer_norm_out(
    kernel: Kernel, x: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float, out: Tensor
) -> None:
    kernel(x, weight, bias, out, eps)


@torch_op("lanefuse::fused_add_rms_norm", _core.fused_add_rms_norm)
def fused_add_rms_norm(
    kernel: Kernel, x: Tensor, residual: Tensor, weight: Tensor, eps: float, weight_offset: float
) -> tuple[Tensor, Tensor]:
    y, total = _like(x), _like(x)
    kernel(x, residual, weight, y, total, eps, weight_offset)
    return y, total


@torch_op("lanefuse::fused_add_rms_norm_", _core.fused_add_rms_norm, mutates=["x", "residual"])
def fused_add_rms_norm_(
    kernel: Kernel, x: Tensor, residual: Tensor, weight: Tensor, eps: float, weight_offset: float
) -> None:
    kernel(x, residual, weight, x, residual, eps, weight_offset)


@torch_op("lanefuse::fused_add_layer_norm", _core.fused_add_layer_norm)
def fused_add_layer_norm(
    kernel: Kernel, x: Tensor, residual: Tensor, weight: Tensor, bias: Tensor, eps: float
) -> tuple[Tensor, Tensor]:
    y, total = _like(x), _like(x)
    kernel(x, residual, weight, bias, y, total, eps)
    return y, total


@torch_op("lanefuse::fused_add_layer_norm_", _core.fused_add_layer_norm, mutates=["x", "residual"])
def fused_add_layer_norm_(
    kernel: Kernel, x: Tensor, residual: Tensor, weight: Tensor, bias: Tensor, eps: float
) -> None:
    kernel(x, residual, weight, bias, x, residual, eps)


@torch_op("lanefuse::ada_layer_norm", _core.ada_layer_norm)
def ada_layer_norm(kernel: Kernel, x: Tensor, scale: Tensor, shift: Tensor, eps: float) -> Tensor:
    out = _like(x)
    kernel(x, scale, shift, out, eps)
    return out


@torch_op("lanefuse::ada_layer_norm_zero", _core.ada_layer_norm_zero)
def ada_layer_norm_zero(kernel: Kernel, x: Tensor, scale: Tensor, shift: Tensor, gate: Tensor, eps: float) -> Tensor:
    out = _like(x)
    kernel(x, scale, shift, gate, out, eps)
    return out


def _quantized(x: Tensor) -> tuple[Tensor, Tensor]:
    return _like(x, torch.float8_e4m3fn), x.new_empty(*x.shape[:-1], 1, dtype=torch.float32)


@torch_op("lanefuse::rms_norm_fp8", _core.rms_norm_fp8)
def rms_norm_fp8(kernel: Kernel, x: Tensor, weight: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    values, scales = _quantized(x)
    kernel(x, weight, values, scales, None, None, eps)
    return values, scales


@torch_op("lanefuse::fused_add_rms_norm_fp8", _core.rms_norm_fp8)
def fused_add_rms_norm_fp8(
    kernel: Kernel, x: Tensor, weight: Tensor, eps: float, residual: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    (values, scales), total = _quantized(x), _like(x)
    kernel(x, weight, values, scales, residual, total, eps)
    return values, scales, total


@torch_op("lanefuse::softmax", _core.softmax)
def softmax(kernel: Kernel, x: Tensor) -> Tensor:
    out = _like(x)
    kernel(x, out)
    return out


def _half_as_wide(x: Tensor) -> Tensor:
    return x.new_empty(*x.shape[:-1], _size(x, -1) // 2)


@torch_op("lanefuse::silu_and_mul", _core.silu_and_mul)
def silu_and_mul(kernel: Kernel, x: Tensor) -> Tensor:
    out = _half_as_wide(x)
    kernel(x, out)
    return out


@torch_op("lanefuse::gelu_and_mul", _core.gelu_and_mul)
def gelu_and_mul(kernel: Kernel, x: Tensor, approximate: str) -> Tensor:
    out = _half_as_wide(x)
    kernel(x, out, approximate)
    return out


def _scan(kernel: Kernel, x: Tensor, dim: int, exclusive: bool, reverse: bool, segment_ids: Tensor | None) -> Tensor:
    out = _like(x, torch.int64 if x.dtype is torch.int32 else None)
    kernel(x, out, dim, exclusive, reverse, segment_ids)
    return out


def _scan_out(
    kernel: Kernel, x: Tensor, dim: int, exclusive: bool, reverse: bool, segment_ids: Tensor | None, out: Tensor
) -> None:
    kernel(x, out, dim, exclusive, reverse, segment_ids)


cumsum = torch_op("lanefuse::cumsum", _core.cumsum)(_scan)
cumsum_out = torch_op("lanefuse::cumsum_out", _core.cumsum, mutates=["out"])(_scan_out)
cumprod = torch_op("lanefuse::cumprod", _core.cumprod)(_scan)
cumprod_out = torch_op("lanefuse::cumprod_out", _core.cumprod, mutates=["out"])(_scan_out)


@torch_op("lanefuse::fused_topk", _core.fused_topk)
def fused_topk(
    kernel: Kernel,
    logits: Tensor,
    top_k: int,
    scoring_func: str,
    renormalize: bool,
    correction_bias: Tensor | None,
    num_groups: int,
    top_groups: int,
) -> tuple[Tensor, Tensor]:
    shape = _size(logits, 0), top_k if 0 < top_k <= _MOST_CHOICES else 0
    weights, ids = logits.new_empty(*shape, dtype=torch.float32), logits.new_empty(*shape, dtype=torch.int32)
    kernel(logits, weights, ids, top_k, scoring_func, renormalize, correction_bias, num_groups, top_groups)
    return weights, ids


@torch_op("lanefuse::moe_permute_nopad", _core.moe_permute_nopad)
def moe_permute_nopad(
    kernel: Kernel, hidden: Tensor, topk_ids: Tensor, num_experts: int, expert_map: Tensor | None, local_experts: int
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    pairs, groups = topk_ids.numel(), max(local_experts, 0)
    outputs = (
        hidden.new_empty(pairs, _size(hidden, -1)),
        hidden.new_empty(groups, dtype=torch.int32),
        hidden.new_empty(groups, dtype=torch.int32),
        hidden.new_empty(groups + 1, dtype=torch.int64),
        hidden.new_empty(pairs, dtype=torch.int32),
    )
    kernel(hidden, topk_ids, num_experts, *outputs, expert_map)
    return outputs


@torch_op("lanefuse::moe_unpermute", _core.moe_unpermute)
def moe_unpermute(
    kernel: Kernel,
    rows: Tensor,
    fwd_idx: Tensor,
    weights: Tensor,
    routed_scaling_factor: float,
    shared_output: Tensor | None,
) -> Tensor:
    out = rows.new_empty(_size(weights, 0), _size(rows, -1))
    kernel(rows, fwd_idx, weights, out, routed_scaling_factor, shared_output)
    return out


@torch_op("lanefuse::moe_grouped_gemm", _core.moe_grouped_gemm)
def moe_grouped_gemm(kernel: Kernel, rows: Tensor, weights: Tensor, true_sizes: Tensor, true_offsets: Tensor) -> Tensor:
    out = rows.new_empty(_size(rows, 0), _size(weights, 1))
    kernel(rows, weights, true_sizes, true_offsets, out)
    return out


@torch_op("lanefuse::fused_experts", _core.fused_experts)
def fused_experts(
    kernel: Kernel,
    hidden: Tensor,
    topk_weights: Tensor,
    topk_ids: Tensor,
    w_gate_up: Tensor,
    w_down: Tensor,
    activation: str,
    expert_map: Tensor | None,
    routed_scaling_factor: float,
    shared_output: Tensor | None,
) -> Tensor:
    out = _like(hidden)
    options = (activation, expert_map, routed_scaling_factor, shared_output)
    kernel(hidden, topk_weights, topk_ids, w_gate_up, w_down, out, *options)
    return out


@torch_op("lanefuse::fused_moe", _core.fused_moe)
def fused_moe(
    kernel: Kernel,
    hidden: Tensor,
    logits: Tensor,
    w_gate_up: Tensor,
    w_down: Tensor,
    top_k: int,
    scoring_func: str,
    renormalize: bool,
    correction_bias: Tensor | None,
    num_groups: int,
    top_groups: int,
    activation: str,
    expert_map: Tensor | None,
    routed_scaling_factor: float,
    shared_output: Tensor | None,
) -> Tensor:
    out = _like(hidden)
    routing = (top_k, scoring_func, renormalize, correction_bias, num_groups, top_groups)
    options = (activation, expert_map, routed_scaling_factor, shared_output)
    kernel(hidden, logits, w_gate_up, w_down, out, *routing, *options)
    return out


@torch_op("lanefuse::crop_resize_normalize", _core.crop_resize_normalize)
def crop_resize_normalize(
    kernel: Kernel,
    image: Tensor,
    boxes: Tensor,
    size: Sequence[int],
    mean: Sequence[float],
    stddev: Sequence[float],
    dtype: torch.dtype,
) -> Tensor:
    if len(size) != 2 or min(size) < 0:  # C++ sees only the output that this gives.
        raise ValueError(f"crop_resize_normalize: size must be a height and a width, but is {size}")
    out = image.new_empty(_size(boxes, 0), 3, *size, dtype=dtype)
    kernel(image, boxes, out, mean, stddev)
    return out
