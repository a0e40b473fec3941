# Written by ./dev generate from ops/manifest. Do not edit.
"""The shipped ops as torch ops. Each only allocates its outputs."""

from collections.abc import Sequence
import torch
from torch import Tensor
from .. import _core
from .._torch_op import Kernel, torch_op
from .._arguments import (
    checked_size, empty_dequantized, empty_in_format_of, empty_like, empty_queries, empty_reduced, size_of
)


@torch_op("lanefuse::act_and_mul_backward", _core.act_and_mul_backward)
def act_and_mul_backward(kernel: Kernel, x: Tensor, dy: Tensor, activation: str) -> Tensor:
    dx = empty_like(x)
    kernel(x, dy, None, dx, None, activation)
    return dx


@torch_op("lanefuse::act_and_mul_backward_with_up", _core.act_and_mul_backward)
def act_and_mul_backward_with_up(
    kernel: Kernel, x: Tensor, dy: Tensor, up: Tensor, activation: str
) -> tuple[Tensor, Tensor]:
    N = size_of(dy, -1)
    dx = empty_like(x)
    dup = x.new_empty(*x.shape[:-1], N)
    kernel(x, dy, up, dx, dup, activation)
    return dx, dup


@torch_op("lanefuse::ada_layer_norm", _core.ada_layer_norm)
def ada_layer_norm(kernel: Kernel, x: Tensor, scale: Tensor, shift: Tensor, eps: float) -> Tensor:
    out = empty_like(x)
    kernel(x, scale, shift, out, eps)
    return out


@torch_op("lanefuse::ada_layer_norm_backward", _core.ada_layer_norm_backward)
def ada_layer_norm_backward(kernel: Kernel, x: Tensor, dy: Tensor, scale: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    dx = empty_like(x)
    dscale = empty_like(x, torch.float32)
    kernel(x, dy, scale, dx, dscale, eps)
    return dx, dscale


@torch_op("lanefuse::ada_layer_norm_zero", _core.ada_layer_norm_zero)
def ada_layer_norm_zero(kernel: Kernel, x: Tensor, scale: Tensor, shift: Tensor, gate: Tensor, eps: float) -> Tensor:
    out = empty_like(x)
    kernel(x, scale, shift, gate, out, eps)
    return out


@torch_op("lanefuse::attention", _core.attention)
def attention(
    kernel: Kernel, q: Tensor, k: Tensor, v: Tensor, causal: bool, scale: float | None, window: int | None,
    softcap: float | None, sinks: Tensor | None, lengths: Tensor | None, page_table: Tensor | None,
    query_starts: Tensor | None, key_starts: Tensor | None
) -> Tensor:
    out = empty_like(q)
    kernel(q, k, v, sinks, lengths, page_table, query_starts, key_starts, out, causal, scale, window, softcap)
    return out


@torch_op("lanefuse::attention_out", _core.attention, mutates=["out"])
def attention_out(
    kernel: Kernel, q: Tensor, k: Tensor, v: Tensor, causal: bool, scale: float | None, window: int | None,
    softcap: float | None, sinks: Tensor | None, lengths: Tensor | None, page_table: Tensor | None,
    query_starts: Tensor | None, key_starts: Tensor | None, out: Tensor
) -> None:
    kernel(q, k, v, sinks, lengths, page_table, query_starts, key_starts, out, causal, scale, window, softcap)


@torch_op("lanefuse::crop_resize_normalize", _core.crop_resize_normalize)
def crop_resize_normalize(
    kernel: Kernel, image: Tensor, boxes: Tensor, size: Sequence[int], mean: Sequence[float], stddev: Sequence[float],
    dtype: torch.dtype
) -> Tensor:
    B = size_of(boxes, 0)
    Y = checked_size(size)[0]
    X = size[1]
    out = image.new_empty(B, 3, Y, X, dtype=dtype)
    kernel(image, out, boxes, mean, stddev)
    return out


@torch_op("lanefuse::cross_entropy", _core.cross_entropy)
def cross_entropy(
    kernel: Kernel, logits: Tensor, labels: Tensor, ignore_index: int, label_smoothing: float, reduction: str
) -> Tensor:
    out = logits.new_empty(() if reduction in ('mean', 'sum') else logits.shape[:-1], dtype=torch.float32)
    kernel(logits, labels, out, ignore_index, label_smoothing, reduction)
    return out


@torch_op("lanefuse::cross_entropy_backward", _core.cross_entropy_backward)
def cross_entropy_backward(
    kernel: Kernel, logits: Tensor, labels: Tensor, dlosses: Tensor, ignore_index: int, label_smoothing: float
) -> Tensor:
    dlogits = empty_like(logits)
    kernel(logits, labels, dlosses, dlogits, ignore_index, label_smoothing)
    return dlogits


@torch_op("lanefuse::cross_entropy_chunk_backward", _core.cross_entropy_chunk_backward)
def cross_entropy_chunk_backward(
    kernel: Kernel, logits: Tensor, logsumexps: Tensor, labels: Tensor, dlosses: Tensor, first_class: int, classes: int,
    ignore_index: int, label_smoothing: float, dtype: torch.dtype
) -> Tensor:
    dlogits = logits.new_empty(logits.shape, dtype=dtype)
    kernel(logits, logsumexps, labels, dlosses, dlogits, first_class, classes, ignore_index, label_smoothing)
    return dlogits


@torch_op("lanefuse::cumprod", _core.cumprod)
def cumprod(kernel: Kernel, x: Tensor, dim: int, exclusive: bool, reverse: bool, segment_ids: Tensor | None) -> Tensor:
    out = empty_like(x, torch.int64 if x.dtype is torch.int32 else None)
    kernel(x, segment_ids, out, dim, exclusive, reverse)
    return out


@torch_op("lanefuse::cumprod_out", _core.cumprod, mutates=["out"])
def cumprod_out(
    kernel: Kernel, x: Tensor, dim: int, exclusive: bool, reverse: bool, segment_ids: Tensor | None, out: Tensor
) -> None:
    kernel(x, segment_ids, out, dim, exclusive, reverse)


@torch_op("lanefuse::cumprod_backward", _core.cumprod_backward)
def cumprod_backward(
    kernel: Kernel, x: Tensor, dy: Tensor, exclusive: bool, reverse: bool, segment_ids: Tensor | None
) -> Tensor:
    dx = empty_like(x)
    kernel(x, dy, segment_ids, dx, exclusive, reverse)
    return dx


@torch_op("lanefuse::cumsum", _core.cumsum)
def cumsum(kernel: Kernel, x: Tensor, dim: int, exclusive: bool, reverse: bool, segment_ids: Tensor | None) -> Tensor:
    out = empty_like(x, torch.int64 if x.dtype is torch.int32 else None)
    kernel(x, segment_ids, out, dim, exclusive, reverse)
    return out


@torch_op("lanefuse::cumsum_out", _core.cumsum, mutates=["out"])
def cumsum_out(
    kernel: Kernel, x: Tensor, dim: int, exclusive: bool, reverse: bool, segment_ids: Tensor | None, out: Tensor
) -> None:
    kernel(x, segment_ids, out, dim, exclusive, reverse)


@torch_op("lanefuse::dequantize", _core.dequantize)
def dequantize(
    kernel: Kernel, codes: Tensor, scales: Tensor, format: str, zeros: Tensor | None, dtype: torch.dtype
) -> Tensor:
    out = empty_dequantized(codes, dtype)
    kernel(codes, scales, zeros, out, format)
    return out


@torch_op("lanefuse::fused_add_layer_norm", _core.fused_add_layer_norm)
def fused_add_layer_norm(
    kernel: Kernel, x: Tensor, residual: Tensor, weight: Tensor, bias: Tensor, eps: float
) -> tuple[Tensor, Tensor]:
    y = empty_like(x)
    residual_out = empty_like(residual)
    kernel(x, residual, weight, bias, y, residual_out, eps)
    return y, residual_out


@torch_op("lanefuse::fused_add_layer_norm_", _core.fused_add_layer_norm, mutates=["x", "residual"])
def fused_add_layer_norm_(
    kernel: Kernel, x: Tensor, residual: Tensor, weight: Tensor, bias: Tensor, eps: float
) -> None:
    kernel(x, residual, weight, bias, x, residual, eps)


@torch_op("lanefuse::fused_add_rms_norm", _core.fused_add_rms_norm)
def fused_add_rms_norm(
    kernel: Kernel, x: Tensor, residual: Tensor, weight: Tensor, eps: float, weight_offset: float
) -> tuple[Tensor, Tensor]:
    y = empty_like(x)
    residual_out = empty_like(residual)
    kernel(x, residual, weight, y, residual_out, eps, weight_offset)
    return y, residual_out


@torch_op("lanefuse::fused_add_rms_norm_", _core.fused_add_rms_norm, mutates=["x", "residual"])
def fused_add_rms_norm_(
    kernel: Kernel, x: Tensor, residual: Tensor, weight: Tensor, eps: float, weight_offset: float
) -> None:
    kernel(x, residual, weight, x, residual, eps, weight_offset)


@torch_op("lanefuse::fused_experts", _core.fused_experts)
def fused_experts(
    kernel: Kernel, hidden: Tensor, topk_weights: Tensor, topk_ids: Tensor, w_gate_up: Tensor, w_down: Tensor,
    activation: str, expert_map: Tensor | None, routed_scaling_factor: float, shared_output: Tensor | None,
    bias_gate_up: Tensor | None = None, bias_down: Tensor | None = None, gated: bool = True, interleaved: bool = False,
    limit: float | None = None, quantize_input: bool = False, w_gate_up_format: str | None = None,
    w_gate_up_scales: Tensor | None = None, w_gate_up_zeros: Tensor | None = None, w_down_format: str | None = None,
    w_down_scales: Tensor | None = None, w_down_zeros: Tensor | None = None
) -> Tensor:
    out = empty_like(hidden)
    kernel(
        hidden, topk_weights, topk_ids,
        w_gate_up if w_gate_up_format is None else (w_gate_up_format, w_gate_up, w_gate_up_scales, w_gate_up_zeros),
        w_down if w_down_format is None else (w_down_format, w_down, w_down_scales, w_down_zeros), expert_map,
        shared_output, bias_gate_up, bias_down, out, activation, routed_scaling_factor, gated, interleaved, limit,
        quantize_input
    )
    return out


@torch_op("lanefuse::fused_moe", _core.fused_moe)
def fused_moe(
    kernel: Kernel, hidden: Tensor, logits: Tensor, w_gate_up: Tensor, w_down: Tensor, top_k: int, scoring_func: str,
    renormalize: bool, correction_bias: Tensor | None, num_groups: int, top_groups: int, activation: str,
    expert_map: Tensor | None, routed_scaling_factor: float, shared_output: Tensor | None,
    bias_gate_up: Tensor | None = None, bias_down: Tensor | None = None, gated: bool = True, interleaved: bool = False,
    limit: float | None = None, quantize_input: bool = False, w_gate_up_format: str | None = None,
    w_gate_up_scales: Tensor | None = None, w_gate_up_zeros: Tensor | None = None, w_down_format: str | None = None,
    w_down_scales: Tensor | None = None, w_down_zeros: Tensor | None = None
) -> Tensor:
    out = empty_like(hidden)
    kernel(
        hidden, logits,
        w_gate_up if w_gate_up_format is None else (w_gate_up_format, w_gate_up, w_gate_up_scales, w_gate_up_zeros),
        w_down if w_down_format is None else (w_down_format, w_down, w_down_scales, w_down_zeros), correction_bias,
        expert_map, shared_output, bias_gate_up, bias_down, out, top_k, scoring_func, renormalize, num_groups,
        top_groups, activation, routed_scaling_factor, gated, interleaved, limit, quantize_input
    )
    return out


@torch_op("lanefuse::fused_topk", _core.fused_topk)
def fused_topk(
    kernel: Kernel, logits: Tensor, top_k: int, scoring_func: str, renormalize: bool, correction_bias: Tensor | None,
    num_groups: int, top_groups: int
) -> tuple[Tensor, Tensor]:
    T = size_of(logits, -2)
    K = top_k if 0 < top_k <= 32 else 0
    weights = logits.new_empty(T, K, dtype=torch.float32)
    ids = logits.new_empty(T, K, dtype=torch.int32)
    kernel(logits, correction_bias, weights, ids, top_k, scoring_func, renormalize, num_groups, top_groups)
    return weights, ids


@torch_op("lanefuse::fused_topk_backward", _core.fused_topk_backward)
def fused_topk_backward(
    kernel: Kernel, logits: Tensor, weights: Tensor, ids: Tensor, dweights: Tensor, scoring_func: str, renormalize: bool
) -> Tensor:
    dlogits = empty_like(logits)
    kernel(logits, weights, ids, dweights, dlogits, scoring_func, renormalize)
    return dlogits


@torch_op("lanefuse::gated_rms_norm", _core.gated_rms_norm)
def gated_rms_norm(kernel: Kernel, x: Tensor, gate: Tensor, weight: Tensor, eps: float, gate_first: bool) -> Tensor:
    out = empty_like(x)
    kernel(x, gate, weight, out, eps, gate_first)
    return out


@torch_op("lanefuse::gated_rms_norm_backward", _core.gated_rms_norm_backward)
def gated_rms_norm_backward(
    kernel: Kernel, x: Tensor, dy: Tensor, gate: Tensor, weight: Tensor, eps: float, gate_first: bool
) -> tuple[Tensor, Tensor, Tensor]:
    N = size_of(x, -1)
    dx = empty_like(x)
    dgate = empty_like(x)
    dweight = x.new_empty(N, dtype=torch.float32)
    kernel(x, dy, gate, weight, dx, dgate, dweight, eps, gate_first)
    return dx, dgate, dweight


@torch_op("lanefuse::gelu_and_mul", _core.gelu_and_mul)
def gelu_and_mul(kernel: Kernel, x: Tensor, approximate: str, up: Tensor | None = None) -> Tensor:
    N = size_of(x, -1) // (2 if up is None else 1)
    out = x.new_empty(*x.shape[:-1], N)
    kernel(x, up, out, approximate)
    return out


@torch_op("lanefuse::group_norm", _core.group_norm)
def group_norm(
    kernel: Kernel, x: Tensor, groups: int, weight: Tensor | None, bias: Tensor | None, eps: float,
    activation: str | None
) -> Tensor:
    out = empty_in_format_of(x)
    kernel(x, weight, bias, out, groups, eps, activation)
    return out


@torch_op("lanefuse::group_norm_backward", _core.group_norm_backward)
def group_norm_backward(
    kernel: Kernel, x: Tensor, dy: Tensor, channels: int, weight: Tensor | None, bias: Tensor | None, eps: float,
    activation: str | None
) -> tuple[Tensor, Tensor, Tensor]:
    C = max(channels, 0)
    dx = empty_like(x)
    dweight = x.new_empty(C, dtype=torch.float32)
    dbias = x.new_empty(C, dtype=torch.float32)
    kernel(x, dy, weight, bias, dx, dweight, dbias, channels, eps, activation)
    return dx, dweight, dbias


@torch_op("lanefuse::layer_norm", _core.layer_norm)
def layer_norm(kernel: Kernel, x: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float) -> Tensor:
    out = empty_like(x)
    kernel(x, weight, bias, out, eps)
    return out


@torch_op("lanefuse::layer_norm_out", _core.layer_norm, mutates=["out"])
def layer_norm_out(
    kernel: Kernel, x: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float, out: Tensor
) -> None:
    kernel(x, weight, bias, out, eps)


@torch_op("lanefuse::layer_norm_backward", _core.layer_norm_backward)
def layer_norm_backward(
    kernel: Kernel, x: Tensor, dy: Tensor, weight: Tensor | None, eps: float, dresidual: Tensor | None
) -> tuple[Tensor, Tensor, Tensor]:
    N = size_of(x, -1)
    dx = empty_like(x)
    dweight = x.new_empty(N, dtype=torch.float32)
    dbias = x.new_empty(N, dtype=torch.float32)
    kernel(x, dy, weight, dresidual, dx, dweight, dbias, eps)
    return dx, dweight, dbias


@torch_op("lanefuse::linear", _core.linear)
def linear(
    kernel: Kernel, x: Tensor, weight: Tensor, bias: Tensor | None, activation: str | None, gated: bool,
    residual: Tensor | None, out_dtype: torch.dtype | None, quantize_input: bool = False,
    weight_format: str | None = None, weight_scales: Tensor | None = None, weight_zeros: Tensor | None = None
) -> Tensor:
    F = size_of(weight, 0) // (2 if gated else 1)
    out = x.new_empty(*x.shape[:-1], F, dtype=out_dtype)
    kernel(
        x, weight if weight_format is None else (weight_format, weight, weight_scales, weight_zeros), bias, residual,
        out, activation, gated, quantize_input
    )
    return out


@torch_op("lanefuse::linear_out", _core.linear, mutates=["out"])
def linear_out(
    kernel: Kernel, x: Tensor, weight: Tensor, bias: Tensor | None, activation: str | None, gated: bool,
    residual: Tensor | None, out_dtype: torch.dtype | None, out: Tensor, quantize_input: bool = False,
    weight_format: str | None = None, weight_scales: Tensor | None = None, weight_zeros: Tensor | None = None
) -> None:
    kernel(
        x, weight if weight_format is None else (weight_format, weight, weight_scales, weight_zeros), bias, residual,
        out, activation, gated, quantize_input
    )


@torch_op("lanefuse::log_softmax", _core.log_softmax)
def log_softmax(kernel: Kernel, x: Tensor) -> Tensor:
    out = empty_like(x)
    kernel(x, out)
    return out


@torch_op("lanefuse::log_softmax_backward", _core.log_softmax_backward)
def log_softmax_backward(kernel: Kernel, x: Tensor, dy: Tensor) -> Tensor:
    dx = empty_like(x)
    kernel(x, dy, dx)
    return dx


@torch_op("lanefuse::moe_grouped_gemm", _core.moe_grouped_gemm)
def moe_grouped_gemm(
    kernel: Kernel, rows: Tensor, weights: Tensor, true_sizes: Tensor, true_offsets: Tensor,
    quantize_input: bool = False, weights_format: str | None = None, weights_scales: Tensor | None = None,
    weights_zeros: Tensor | None = None
) -> Tensor:
    R = size_of(rows, -2)
    N = size_of(weights, -2)
    out = rows.new_empty(R, N)
    kernel(
        rows, weights if weights_format is None else (weights_format, weights, weights_scales, weights_zeros),
        true_sizes, true_offsets, out, quantize_input
    )
    return out


@torch_op("lanefuse::moe_permute_nopad", _core.moe_permute_nopad)
def moe_permute_nopad(
    kernel: Kernel, hidden: Tensor, topk_ids: Tensor, num_experts: int, expert_map: Tensor | None, local_experts: int
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    T = size_of(hidden, -2)
    K = size_of(topk_ids, -1)
    H = size_of(hidden, -1)
    L = max(local_experts, 0)
    perm_h = hidden.new_empty(T * K, H)
    true_offsets = hidden.new_empty(L, dtype=torch.int32)
    true_sizes = hidden.new_empty(L, dtype=torch.int32)
    expert_first_token_offset = hidden.new_empty(L + 1, dtype=torch.int64)
    fwd_idx = hidden.new_empty(T * K, dtype=torch.int32)
    kernel(
        hidden, topk_ids, expert_map, perm_h, true_offsets, true_sizes, expert_first_token_offset, fwd_idx, num_experts
    )
    return perm_h, true_offsets, true_sizes, expert_first_token_offset, fwd_idx


@torch_op("lanefuse::moe_unpermute", _core.moe_unpermute)
def moe_unpermute(
    kernel: Kernel, rows: Tensor, fwd_idx: Tensor, weights: Tensor, routed_scaling_factor: float,
    shared_output: Tensor | None
) -> Tensor:
    T = size_of(weights, -2)
    H = size_of(rows, -1)
    out = rows.new_empty(T, H)
    kernel(rows, weights, shared_output, fwd_idx, out, routed_scaling_factor)
    return out


@torch_op("lanefuse::moe_unpermute_backward", _core.moe_unpermute_backward)
def moe_unpermute_backward(
    kernel: Kernel, rows: Tensor, dy: Tensor, fwd_idx: Tensor, weights: Tensor, pairs: Tensor, starts: Tensor,
    routed_scaling_factor: float
) -> tuple[Tensor, Tensor]:
    T = size_of(dy, -2)
    K = size_of(weights, -1)
    drows = empty_like(rows)
    dweights = rows.new_empty(T, K, dtype=torch.float32)
    kernel(rows, dy, weights, starts, fwd_idx, pairs, drows, dweights, routed_scaling_factor)
    return drows, dweights


@torch_op("lanefuse::quantize_fp8", _core.quantize_fp8)
def quantize_fp8(kernel: Kernel, x: Tensor, block: int) -> tuple[Tensor, Tensor]:
    B = -(size_of(x, -1) // -max(block, 1))
    values = empty_like(x, torch.float8_e4m3fn)
    scales = x.new_empty(*x.shape[:-1], B, dtype=torch.float32)
    kernel(x, values, scales, block)
    return values, scales


@torch_op("lanefuse::reduce", _core.reduce)
def reduce(kernel: Kernel, x: Tensor, op: str, dim: int | None, keepdim: bool) -> Tensor:
    out = empty_reduced(x, op, dim, keepdim)
    kernel(x, out, op, dim, keepdim)
    return out


@torch_op("lanefuse::reduce_backward", _core.reduce_backward)
def reduce_backward(kernel: Kernel, x: Tensor, dy: Tensor, op: str) -> Tensor:
    dx = empty_like(x)
    kernel(x, dy, dx, op)
    return dx


@torch_op("lanefuse::rms_norm", _core.rms_norm)
def rms_norm(kernel: Kernel, x: Tensor, weight: Tensor | None, eps: float, weight_offset: float) -> Tensor:
    out = empty_like(x)
    kernel(x, weight, out, eps, weight_offset)
    return out


@torch_op("lanefuse::rms_norm_out", _core.rms_norm, mutates=["out"])
def rms_norm_out(
    kernel: Kernel, x: Tensor, weight: Tensor | None, eps: float, weight_offset: float, out: Tensor
) -> None:
    kernel(x, weight, out, eps, weight_offset)


@torch_op("lanefuse::rms_norm_backward", _core.rms_norm_backward)
def rms_norm_backward(
    kernel: Kernel, x: Tensor, dy: Tensor, weight: Tensor | None, eps: float, weight_offset: float,
    dresidual: Tensor | None
) -> tuple[Tensor, Tensor]:
    N = size_of(x, -1)
    dx = empty_like(x)
    dweight = x.new_empty(N, dtype=torch.float32)
    kernel(x, dy, weight, dresidual, dx, dweight, eps, weight_offset)
    return dx, dweight


@torch_op("lanefuse::rms_norm_fp8", _core.rms_norm_fp8)
def rms_norm_fp8(kernel: Kernel, x: Tensor, weight: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    values = empty_like(x, torch.float8_e4m3fn)
    scales = x.new_empty(*x.shape[:-1], 1, dtype=torch.float32)
    kernel(x, weight, None, values, scales, None, eps)
    return values, scales


@torch_op("lanefuse::fused_add_rms_norm_fp8", _core.rms_norm_fp8)
def fused_add_rms_norm_fp8(
    kernel: Kernel, x: Tensor, weight: Tensor, eps: float, residual: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    values = empty_like(x, torch.float8_e4m3fn)
    scales = x.new_empty(*x.shape[:-1], 1, dtype=torch.float32)
    residual_out = empty_like(x)
    kernel(x, weight, residual, values, scales, residual_out, eps)
    return values, scales, residual_out


@torch_op("lanefuse::rope", _core.rope)
def rope(
    kernel: Kernel, x: Tensor, positions: Tensor, table: Tensor, interleaved: bool, norm_weight: Tensor | None,
    eps: float
) -> Tensor:
    out = empty_like(x)
    kernel(x, positions, table, norm_weight, out, interleaved, eps)
    return out


@torch_op("lanefuse::rope_out", _core.rope, mutates=["out"])
def rope_out(
    kernel: Kernel, x: Tensor, positions: Tensor, table: Tensor, interleaved: bool, norm_weight: Tensor | None,
    eps: float, out: Tensor
) -> None:
    kernel(x, positions, table, norm_weight, out, interleaved, eps)


@torch_op("lanefuse::rope_and_cache", _core.rope_and_cache, mutates=["k_cache", "v_cache"])
def rope_and_cache(
    kernel: Kernel, qkv: Tensor, positions: Tensor, table: Tensor, slots: Tensor, k_cache: Tensor, v_cache: Tensor,
    interleaved: bool, q_norm_weight: Tensor | None, k_norm_weight: Tensor | None, eps: float, round_norm: bool
) -> Tensor:
    q = empty_queries(qkv, k_cache)
    kernel(
        qkv, positions, table, slots, q_norm_weight, k_norm_weight, k_cache, v_cache, q, interleaved, eps, round_norm
    )
    return q


@torch_op("lanefuse::rope_backward", _core.rope_backward)
def rope_backward(kernel: Kernel, dy: Tensor, positions: Tensor, table: Tensor, interleaved: bool) -> Tensor:
    dx = empty_like(dy)
    kernel(dy, positions, table, dx, interleaved)
    return dx


@torch_op("lanefuse::rope_table", _core.rope_table, mutates=["table"])
def rope_table(kernel: Kernel, table: Tensor, frequencies: Tensor | None, base: float, scale: float) -> None:
    kernel(frequencies, table, base, scale)


@torch_op("lanefuse::sample", _core.sample)
def sample(
    kernel: Kernel, logits: Tensor, seeds: Tensor, offsets: Tensor, temperature: float, top_k: int, top_p: float,
    min_p: float, temperatures: Tensor | None = None, top_ks: Tensor | None = None, top_ps: Tensor | None = None,
    min_ps: Tensor | None = None
) -> Tensor:
    ids = logits.new_empty(logits.shape[:-1], dtype=torch.int64)
    kernel(logits, seeds, offsets, temperatures, top_ks, top_ps, min_ps, ids, temperature, top_k, top_p, min_p)
    return ids


@torch_op("lanefuse::silu_and_mul", _core.silu_and_mul)
def silu_and_mul(kernel: Kernel, x: Tensor, up: Tensor | None = None) -> Tensor:
    N = size_of(x, -1) // (2 if up is None else 1)
    out = x.new_empty(*x.shape[:-1], N)
    kernel(x, up, out)
    return out


@torch_op("lanefuse::softmax", _core.softmax)
def softmax(kernel: Kernel, x: Tensor) -> Tensor:
    out = empty_like(x)
    kernel(x, out)
    return out


@torch_op("lanefuse::softmax_backward", _core.softmax_backward)
def softmax_backward(kernel: Kernel, y: Tensor, dy: Tensor) -> Tensor:
    dx = empty_like(y)
    kernel(y, dy, dx)
    return dx
