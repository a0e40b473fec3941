# Written by ./dev generate from ops/manifest. Do not edit.
"""The shipped ops' functions and objects."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal, NamedTuple, overload
import torch
from torch import Tensor
from .._objects import OpObject, shipped
from .._quantized import QuantizedWeight, weight_parts
from . import ops
from .._arguments import (
    alike_under_autocast, boxes_as_tensor, check_out_dtype, count_local_experts, for_each_row, in_autocast_dtype,
    option_or_rows, rope_table_operands, scan_operands
)


__all__ = [
    "AdaLayerNormFwdOp",
    "AdaLayerNormZeroFwdOp",
    "CumprodFwdOp",
    "CumsumFwdOp",
    "FusedAddLayerNormFwdOp",
    "FusedAddRMSNormFwdOp",
    "FusedExpertsFwdOp",
    "FusedMoeFwdOp",
    "FusedTopKOp",
    "LayerNormFwdOp",
    "MoeGroupedGemmNopadFwdOp",
    "MoePermuteNopadFwdOp",
    "MoeUnpermuteFwdOp",
    "Permutation",
    "RMSNormFwdOp",
    "act_and_mul_backward",
    "ada_layer_norm",
    "ada_layer_norm_backward",
    "ada_layer_norm_zero",
    "attention",
    "crop_resize_normalize",
    "cross_entropy",
    "cross_entropy_backward",
    "cross_entropy_chunk_backward",
    "cumprod",
    "cumprod_backward",
    "cumsum",
    "dequantize",
    "fused_add_layer_norm",
    "fused_add_rms_norm",
    "fused_experts",
    "fused_moe",
    "fused_topk",
    "fused_topk_backward",
    "gated_rms_norm",
    "gated_rms_norm_backward",
    "gelu_and_mul",
    "group_norm",
    "group_norm_backward",
    "layer_norm",
    "layer_norm_backward",
    "linear",
    "log_softmax",
    "log_softmax_backward",
    "moe_grouped_gemm",
    "moe_permute_nopad",
    "moe_unpermute",
    "moe_unpermute_backward",
    "quantize_fp8",
    "reduce",
    "reduce_backward",
    "rms_norm",
    "rms_norm_backward",
    "rms_norm_fp8",
    "rope",
    "rope_and_cache",
    "rope_backward",
    "rope_table",
    "sample",
    "silu_and_mul",
    "softmax",
    "softmax_backward",
]


@overload
def act_and_mul_backward(
    x: Tensor, dy: Tensor, up: None = None, *, activation: Literal["silu", "gelu", "gelu_tanh"] = "silu"
) -> Tensor: ...
@overload
def act_and_mul_backward(
    x: Tensor, dy: Tensor, up: Tensor, *, activation: Literal["silu", "gelu", "gelu_tanh"] = "silu"
) -> tuple[Tensor, Tensor]: ...
def act_and_mul_backward(
    x: Tensor, dy: Tensor, up: Tensor | None = None, *, activation: Literal["silu", "gelu", "gelu_tanh"] = "silu"
) -> Tensor | tuple[Tensor, ...]:
    """The gradients of silu_and_mul and of gelu_and_mul.

    Without up, dx holds the gate's gradient and then up's, as x does their values.

    Args:
        x: [..., 2 · N], in float32, float16 or bfloat16; with up, it is the gate alone: [..., N].
        dy: [..., N], in x's dtype; the gradient of the forward's result.
        up: optional [..., N], in x's dtype.

    Returns:
        dx: [..., 2 · N], in x's dtype.
        dup: with up, [..., N], in x's dtype.
    """
    if up is None:
        return ops.act_and_mul_backward(x, dy, activation)
    return ops.act_and_mul_backward_with_up(x, dy, up, activation)


def ada_layer_norm(x: Tensor, scale: Tensor, shift: Tensor, eps: float = 1e-05) -> Tensor:
    """scale · layer_norm(x) + shift.

    The factor is scale itself, not 1 + scale.

    Args:
        x: [..., N], in float32, float16 or bfloat16.
        scale: broadcasts to x, in x's dtype or float32; as [B, 1, N] does to [B, T, N].
        shift: broadcasts to x, in x's dtype or float32.
        eps: 0 or more.

    Returns:
        out: [..., N], in x's dtype.
    """
    return ops.ada_layer_norm(x, scale, shift, eps)


@shipped
@dataclass(frozen=True)
class AdaLayerNormFwdOp(OpObject):
    """ada_layer_norm, with its options fixed. It may be committed to M (the number of rows), N and dtype."""

    _: KW_ONLY
    M: int | None = None
    N: int | None = None
    dtype: torch.dtype | None = None
    eps: float = 1e-05

    def forward(self, x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
        """The arguments and results are those of ada_layer_norm."""
        return ops.ada_layer_norm._through(self, x, scale, shift, self.eps)

    __call__ = forward


def ada_layer_norm_backward(x: Tensor, dy: Tensor, scale: Tensor, eps: float = 1e-05) -> tuple[Tensor, Tensor]:
    """The gradients of ada_layer_norm, with scale's for each element of x.

    Where scale was broadcast, add up dscale. Shift's gradient is dy, added up likewise. For ada_layer_norm_zero, give
    gate · scale as the scale.

    Args:
        x: [..., N], in float32, float16 or bfloat16.
        dy: [..., N], in x's dtype; the gradient of the forward's result.
        scale: broadcasts to x, in x's dtype or float32; as [B, 1, N] does to [B, T, N].
        eps: 0 or more.

    Returns:
        dx: [..., N], in x's dtype.
        dscale: [..., N], in float32.
    """
    return ops.ada_layer_norm_backward(x, dy, scale, eps)


def ada_layer_norm_zero(x: Tensor, scale: Tensor, shift: Tensor, gate: Tensor, eps: float = 1e-05) -> Tensor:
    """gate · (scale · layer_norm(x) + shift).

    The factor is scale itself, not 1 + scale.

    Args:
        x: [..., N], in float32, float16 or bfloat16.
        scale: broadcasts to x, in x's dtype or float32; as [B, 1, N] does to [B, T, N].
        shift: broadcasts to x, in x's dtype or float32.
        gate: broadcasts to x, in x's dtype or float32.
        eps: 0 or more.

    Returns:
        out: [..., N], in x's dtype.
    """
    return ops.ada_layer_norm_zero(x, scale, shift, gate, eps)


@shipped
@dataclass(frozen=True)
class AdaLayerNormZeroFwdOp(OpObject):
    """ada_layer_norm_zero, with its options fixed. It may be committed to M (the number of rows), N and dtype."""

    _: KW_ONLY
    M: int | None = None
    N: int | None = None
    dtype: torch.dtype | None = None
    eps: float = 1e-05

    def forward(self, x: Tensor, scale: Tensor, shift: Tensor, gate: Tensor) -> Tensor:
        """The arguments and results are those of ada_layer_norm_zero."""
        return ops.ada_layer_norm_zero._through(self, x, scale, shift, gate, self.eps)

    __call__ = forward


def attention(
    q: Tensor, k: Tensor, v: Tensor, *, causal: bool = True, scale: float | None = None, window: int | None = None,
    softcap: float | None = None, sinks: Tensor | None = None, lengths: Tensor | None = None,
    page_table: Tensor | None = None, query_starts: Tensor | None = None, key_starts: Tensor | None = None,
    out: Tensor | None = None
) -> Tensor:
    """softmax(q · kᵀ · scale) · v for each head, where the queries are their sequence's last positions.

    A position has the same bits in prefill, in chunks and in decoding, at any batch and page size. A query with no keys
    gives 0. A key that a query doesn't see has no effect on it, even if it is NaN. A length, start or page out of range
    throws on the CPU, and makes the affected results NaN on the GPU.

    Args:
        q: [..., heads, D], in float32, float16 or bfloat16; [batch, queries, heads, D], or [tokens, heads, D] with
            query_starts; D is at most 256.
        k: [batch or pages, keys or page size, kv heads, D], in q's dtype; in pages with page_table; the heads are a
            multiple of the kv heads.
        v: [batch or pages, keys or page size, kv heads, D], in q's dtype.
        scale: by default 1 / √D.
        window: how many keys a query sees, with its own; it needs causal.
        softcap: c turns a score s into c · tanh(s / c).
        sinks: optional [heads], in q's dtype or float32; one more score, which has no value.
        lengths: optional [batch], in int32 or int64; each sequence's keys; by default all that it has slots for.
        page_table: optional [batch, pages of a sequence], in int32 or int64; only the pages of keys that are seen are
            read.
        query_starts: optional [batch + 1], in int32 or int64; rising from 0; tokens past the last give 0.
        key_starts: optional [batch], in int32 or int64; the slot of each sequence's first key, as after left padding.
        out: where to write the result.

    Returns:
        out: [..., heads, D], in q's dtype.
    """
    if out is None:
        q, k, v = in_autocast_dtype(q, k, v)
    if out is None:
        return ops.attention(
            q, k, v, causal, scale, window, softcap, sinks, lengths, page_table, query_starts, key_starts
        )
    ops.attention_out(
        q, k, v, causal, scale, window, softcap, sinks, lengths, page_table, query_starts, key_starts, out
    )
    return out


def crop_resize_normalize(
    image: Tensor, boxes: Tensor | Sequence[Sequence[int]], size: tuple[int, int],
    mean: Sequence[float] = (0.0, 0.0, 0.0), stddev: Sequence[float] = (1.0, 1.0, 1.0), *,
    dtype: torch.dtype = torch.float32
) -> Tensor:
    """out[b, c] = (box b of channel c, resized bilinearly − mean[c]) / stddev[c].

    A box must lie inside the image and not be empty.

    Args:
        image: [height, width, 3], in uint8.
        boxes: each one's x, y, width and height, in host memory.
        size: the new height and width.
        mean: in the image's units, 0 to 255.
        stddev: in the same units.
        dtype: the result's.

    Returns:
        out: [boxes, 3, new height, new width], in float32, float16 or bfloat16.
    """
    boxes = boxes_as_tensor(boxes)
    return ops.crop_resize_normalize(image, boxes, size, mean, stddev, dtype)


def cross_entropy(
    logits: Tensor, labels: Tensor, *, ignore_index: int = -100, label_smoothing: float = 0.0,
    reduction: Literal["none", "mean", "sum"] = "mean"
) -> Tensor:
    """−log_softmax(logits)[label] for each row, mixed with the mean over all classes by label_smoothing.

    A row whose label is ignore_index gives 0, and does not count in the mean. Any other label out of range throws on
    the CPU, and gives NaN on the GPU. The mean of no rows is NaN.

    Args:
        logits: [..., classes], in float32, float16 or bfloat16.
        labels: [...], in int64 or int32.
        label_smoothing: from 0 to 1.

    Returns:
        out: a tensor, in float32; of the labels' shape if nothing is reduced, and else of none.
    """
    return ops.cross_entropy(logits, labels, ignore_index, label_smoothing, reduction)


def cross_entropy_backward(
    logits: Tensor, labels: Tensor, dlosses: Tensor, *, ignore_index: int = -100, label_smoothing: float = 0.0
) -> Tensor:
    """The gradient of cross_entropy.

    A row whose label is ignore_index gets zeros. Any other label out of range throws on the CPU, and gives NaN on the
    GPU.

    Args:
        logits: [..., classes], in float32, float16 or bfloat16.
        labels: [...], in int64 or int32.
        dlosses: [...], in float32; the gradient of each row's loss; for a mean, the result's over the rows that count.
        label_smoothing: from 0 to 1.

    Returns:
        dlogits: [..., classes], in logits's dtype.
    """
    return ops.cross_entropy_backward(logits, labels, dlosses, ignore_index, label_smoothing)


def cross_entropy_chunk_backward(
    logits: Tensor, logsumexps: Tensor, labels: Tensor, dlosses: Tensor, first_class: int, classes: int, *,
    ignore_index: int = -100, label_smoothing: float = 0.0, dtype: torch.dtype = torch.float32
) -> Tensor:
    """The gradient of cross_entropy for a run of the classes, given each row's logsumexp over all of them.

    A row whose label is ignore_index gets zeros. Any other label out of range throws on the CPU, and gives NaN on the
    GPU.

    Args:
        logits: [..., N], in float32; those of N classes, from first_class on.
        logsumexps: [...], in float32.
        labels: [...], in int64.
        dlosses: [...], in float32; the gradient of each row's loss; for a mean, the result's over the rows that count.
        first_class: 0 or more.
        classes: 1 or more; how many there are in all.
        label_smoothing: from 0 to 1.
        dtype: float32 or bfloat16.

    Returns:
        dlogits: [..., N], in float32 or bfloat16.
    """
    return ops.cross_entropy_chunk_backward(
        logits, logsumexps, labels, dlosses, first_class, classes, ignore_index, label_smoothing, dtype
    )


def cumprod(
    x: Tensor, dim: int = -1, *, exclusive: bool = False, reverse: bool = False, segment_ids: Tensor | None = None,
    dtype: torch.dtype | None = None, out: Tensor | None = None
) -> Tensor:
    """out[i] = x[0] · … · x[i], along dim.

    Floats are multiplied in f32 with the exponent apart, so a result is right whenever it is in range. Zero times
    infinity is NaN. Integers are multiplied in out's dtype, and wrap around in that. From Python it is int64 by
    default. The accuracy bound grows by length · 2⁻²³ · scale.

    Args:
        x: [..., N], in float32, float16, bfloat16, int32 or int64.
        dim: the dimension that the shapes show last.
        exclusive: leaves each element out of its own result.
        reverse: starts from the end.
        segment_ids: optional [N], in int32 or int64; wherever they change, the scan starts anew.
        dtype: any x is converted to this first, and the result has it too; int32 wraps around.
        out: where to write the result; it may be exactly x.

    Returns:
        out: [..., N], in x's dtype or int64 for int32.
    """
    if dtype is not None or out is not None:
        x, out = scan_operands("cumprod", x, dtype, out)
    if out is None:
        return ops.cumprod(x, dim, exclusive, reverse, segment_ids)
    ops.cumprod_out(x, dim, exclusive, reverse, segment_ids, out)
    return out


@shipped
@dataclass(frozen=True)
class CumprodFwdOp(OpObject):
    """cumprod, with its options fixed. It may be committed to M (the number of rows), N and dtype."""

    _: KW_ONLY
    M: int | None = None
    N: int | None = None
    dtype: torch.dtype | None = None
    dim: int = -1
    exclusive: bool = False
    reverse: bool = False

    def forward(
        self, x: Tensor, *, segment_ids: Tensor | None = None, dtype: torch.dtype | None = None,
        out: Tensor | None = None
    ) -> Tensor:
        """The arguments and results are those of cumprod."""
        if dtype is not None or out is not None:
            x, out = scan_operands(type(self).__name__, x, dtype, out)
        if out is None:
            return ops.cumprod._through(self, x, self.dim, self.exclusive, self.reverse, segment_ids)
        ops.cumprod_out._through(self, x, self.dim, self.exclusive, self.reverse, segment_ids, out)
        return out

    __call__ = forward


def cumprod_backward(
    x: Tensor, dy: Tensor, *, exclusive: bool = False, reverse: bool = False, segment_ids: Tensor | None = None
) -> Tensor:
    """The gradient of cumprod along the last dimension.

    It divides by nothing, so zeros are right. The exponent is carried apart, as in cumprod. The gradient of cumsum is
    cumsum, in the other direction.

    Args:
        x: [..., N], in float32.
        dy: [..., N], in x's dtype; the gradient of the forward's result.
        exclusive: leaves each element out of its own result.
        reverse: starts from the end.
        segment_ids: optional [N], in int32 or int64; wherever they change, the scan starts anew.

    Returns:
        dx: [..., N], in x's dtype.
    """
    return ops.cumprod_backward(x, dy, exclusive, reverse, segment_ids)


def cumsum(
    x: Tensor, dim: int = -1, *, exclusive: bool = False, reverse: bool = False, segment_ids: Tensor | None = None,
    dtype: torch.dtype | None = None, out: Tensor | None = None
) -> Tensor:
    """out[i] = x[0] + … + x[i], along dim.

    Floats are summed in f32, and only stored values are rounded. Integers are summed in out's dtype, and wrap around in
    that. From Python it is int64 by default. Sums that cancel can miss the accuracy bound.

    Args:
        x: [..., N], in float32, float16, bfloat16, int32 or int64.
        dim: the dimension that the shapes show last.
        exclusive: leaves each element out of its own result.
        reverse: starts from the end.
        segment_ids: optional [N], in int32 or int64; wherever they change, the scan starts anew.
        dtype: any x is converted to this first, and the result has it too; int32 wraps around.
        out: where to write the result; it may be exactly x.

    Returns:
        out: [..., N], in x's dtype or int64 for int32.
    """
    if dtype is not None or out is not None:
        x, out = scan_operands("cumsum", x, dtype, out)
    if out is None:
        return ops.cumsum(x, dim, exclusive, reverse, segment_ids)
    ops.cumsum_out(x, dim, exclusive, reverse, segment_ids, out)
    return out


@shipped
@dataclass(frozen=True)
class CumsumFwdOp(OpObject):
    """cumsum, with its options fixed. It may be committed to M (the number of rows), N and dtype."""

    _: KW_ONLY
    M: int | None = None
    N: int | None = None
    dtype: torch.dtype | None = None
    dim: int = -1
    exclusive: bool = False
    reverse: bool = False

    def forward(
        self, x: Tensor, *, segment_ids: Tensor | None = None, dtype: torch.dtype | None = None,
        out: Tensor | None = None
    ) -> Tensor:
        """The arguments and results are those of cumsum."""
        if dtype is not None or out is not None:
            x, out = scan_operands(type(self).__name__, x, dtype, out)
        if out is None:
            return ops.cumsum._through(self, x, self.dim, self.exclusive, self.reverse, segment_ids)
        ops.cumsum_out._through(self, x, self.dim, self.exclusive, self.reverse, segment_ids, out)
        return out

    __call__ = forward


def dequantize(
    codes: Tensor, scales: Tensor, format: Literal["fp8_block", "fp8_row", "int4", "mxfp4"] = "fp8_block",
    zeros: Tensor | None = None, *, dtype: torch.dtype = torch.float32
) -> Tensor:
    """the weights that codes and scales stand for.

    The shapes and dtypes are those of a QuantizedWeight. Each weight is worked out in f32, and rounded once.

    Args:
        codes: a tensor, in uint8, int32 or float8_e4m3fn.
        scales: a tensor, in float32, float16, bfloat16 or uint8.
        zeros: optional a tensor, in uint8.
        dtype: float32, float16 or bfloat16.

    Returns:
        out: a tensor, in float32, float16 or bfloat16; [n, k] or [experts, n, k].
    """
    return ops.dequantize(codes, scales, format, zeros, dtype)


def fused_add_layer_norm(
    x: Tensor, residual: Tensor, weight: Tensor, bias: Tensor, eps: float = 1e-05, *, inplace: bool = False
) -> tuple[Tensor, Tensor]:
    """residual_out = x + residual, and y = layer_norm(residual_out, weight, bias).

    The statistics come from the sum as it is stored, after rounding.

    Args:
        x: [..., N], in float32, float16 or bfloat16.
        residual: [..., N], in x's dtype or float32.
        weight: [N], in x's dtype or float32.
        bias: [N], in x's dtype or float32.
        eps: 0 or more.
        inplace: writes the results over x and residual.

    Returns:
        y: [..., N], in x's dtype.
        residual_out: [..., N], in residual's dtype.
    """
    if not inplace:
        return ops.fused_add_layer_norm(x, residual, weight, bias, eps)
    ops.fused_add_layer_norm_(x, residual, weight, bias, eps)
    return x, residual


@shipped
@dataclass(frozen=True)
class FusedAddLayerNormFwdOp(OpObject):
    """fused_add_layer_norm, with its options fixed. It may be committed to M (the number of rows), N and dtype."""

    _: KW_ONLY
    M: int | None = None
    N: int | None = None
    dtype: torch.dtype | None = None
    eps: float = 1e-05

    def forward(
        self, x: Tensor, residual: Tensor, weight: Tensor, bias: Tensor, *, inplace: bool = False
    ) -> tuple[Tensor, Tensor]:
        """The arguments and results are those of fused_add_layer_norm."""
        if not inplace:
            return ops.fused_add_layer_norm._through(self, x, residual, weight, bias, self.eps)
        ops.fused_add_layer_norm_._through(self, x, residual, weight, bias, self.eps)
        return x, residual

    __call__ = forward


def fused_add_rms_norm(
    x: Tensor, residual: Tensor, weight: Tensor, eps: float = 1e-06, *, weight_offset: float = 0.0,
    inplace: bool = False
) -> tuple[Tensor, Tensor]:
    """residual_out = x + residual, and y = rms_norm(residual_out, weight).

    The statistics come from the sum as it is stored, after rounding.

    Args:
        x: [..., N], in float32, float16 or bfloat16.
        residual: [..., N], in x's dtype or float32.
        weight: [N], in x's dtype or float32.
        eps: 0 or more.
        weight_offset: 1 for Gemma.
        inplace: writes the results over x and residual.

    Returns:
        y: [..., N], in x's dtype.
        residual_out: [..., N], in residual's dtype.
    """
    if not inplace:
        return ops.fused_add_rms_norm(x, residual, weight, eps, weight_offset)
    ops.fused_add_rms_norm_(x, residual, weight, eps, weight_offset)
    return x, residual


@shipped
@dataclass(frozen=True)
class FusedAddRMSNormFwdOp(OpObject):
    """fused_add_rms_norm, with its options fixed. It may be committed to M (the number of rows), N and dtype."""

    _: KW_ONLY
    M: int | None = None
    N: int | None = None
    dtype: torch.dtype | None = None
    eps: float = 1e-06
    weight_offset: float = 0.0

    def forward(self, x: Tensor, residual: Tensor, weight: Tensor, *, inplace: bool = False) -> tuple[Tensor, Tensor]:
        """The arguments and results are those of fused_add_rms_norm."""
        if not inplace:
            return ops.fused_add_rms_norm._through(self, x, residual, weight, self.eps, self.weight_offset)
        ops.fused_add_rms_norm_._through(self, x, residual, weight, self.eps, self.weight_offset)
        return x, residual

    __call__ = forward


def fused_experts(
    hidden: Tensor, topk_weights: Tensor, topk_ids: Tensor, w_gate_up: Tensor | QuantizedWeight,
    w_down: Tensor | QuantizedWeight, *,
    activation: Literal["silu", "gelu", "gelu_tanh", "relu", "relu2", "gpt_oss"] = "silu",
    expert_map: Tensor | None = None, routed_scaling_factor: float = 1.0, shared_output: Tensor | None = None,
    bias_gate_up: Tensor | None = None, bias_down: Tensor | None = None, gated: bool = True, interleaved: bool = False,
    limit: float | None = None, quantize_input: bool = False
) -> Tensor:
    """down(activation(gate(h)) · up(h)) for each of a token's experts, combined as in moe_unpermute.

    Without `gated` there is no gate: it is down(activation(up(h))). An id of −1, or of an expert held elsewhere, adds
    nothing, so with a map the result is this rank's partial sum. Any other id out of range throws on the CPU, and makes
    its token NaN on the GPU.

    Args:
        hidden: [tokens, hidden size], in float32, float16 or bfloat16.
        topk_weights: [tokens, top_k], in float32.
        topk_ids: [tokens, top_k], in int32 or int64.
        w_gate_up: [local experts, n, hidden size], in hidden's dtype, or a QuantizedWeight; for up to 1024 experts; n
            is twice the ffn size, gate rows first, or once without `gated`.
        w_down: [local experts, hidden size, ffn size], in hidden's dtype, or a QuantizedWeight.
        activation: relu2 is the square of relu, and gpt_oss gives (up + 1) · gate · σ(1.702 · gate); a kernel file may
            give any other.
        expert_map: optional [experts], in int32; each expert's place in the weights, or −1.
        shared_output: optional [tokens, hidden size], in hidden's dtype; added unscaled.
        bias_gate_up: optional [local experts, n], in hidden's dtype.
        bias_down: optional [local experts, hidden size], in hidden's dtype.
        interleaved: gate and up rows alternate, and so do their biases.
        limit: 0 or more; before the activation, the gate is held to at most this, and up to ± this; by default 7 for
            gpt_oss, and otherwise none.
        quantize_input: for fp8 weights: the rows become e4m3 first, with a scale for each 128 columns.

    Returns:
        out: [tokens, hidden size], in hidden's dtype.
    """
    hidden, w_gate_up, w_down, shared_output, bias_gate_up, bias_down = alike_under_autocast(
        hidden, w_gate_up, w_down, shared_output, bias_gate_up, bias_down
    )
    w_gate_up, w_gate_up_format, w_gate_up_scales, w_gate_up_zeros = weight_parts(w_gate_up)
    w_down, w_down_format, w_down_scales, w_down_zeros = weight_parts(w_down)
    return ops.fused_experts(
        hidden, topk_weights, topk_ids, w_gate_up, w_down, activation, expert_map, routed_scaling_factor, shared_output,
        bias_gate_up, bias_down, gated, interleaved, limit, quantize_input, w_gate_up_format, w_gate_up_scales,
        w_gate_up_zeros, w_down_format, w_down_scales, w_down_zeros
    )


@shipped
@dataclass(frozen=True)
class FusedExpertsFwdOp(OpObject):
    """fused_experts, with its options fixed. It may be committed to num_tokens, top_k, hidden_size, ffn_size and
    dtype."""

    _: KW_ONLY
    num_tokens: int | None = None
    top_k: int | None = None
    hidden_size: int | None = None
    ffn_size: int | None = None
    dtype: torch.dtype | None = None
    activation: Literal["silu", "gelu", "gelu_tanh", "relu", "relu2", "gpt_oss"] = "silu"
    routed_scaling_factor: float = 1.0
    gated: bool = True
    interleaved: bool = False
    limit: float | None = None
    quantize_input: bool = False

    def forward(
        self, hidden: Tensor, topk_weights: Tensor, topk_ids: Tensor, w_gate_up: Tensor | QuantizedWeight,
        w_down: Tensor | QuantizedWeight, *, expert_map: Tensor | None = None, shared_output: Tensor | None = None,
        bias_gate_up: Tensor | None = None, bias_down: Tensor | None = None
    ) -> Tensor:
        """The arguments and results are those of fused_experts."""
        hidden, w_gate_up, w_down, shared_output, bias_gate_up, bias_down = alike_under_autocast(
            hidden, w_gate_up, w_down, shared_output, bias_gate_up, bias_down
        )
        w_gate_up, w_gate_up_format, w_gate_up_scales, w_gate_up_zeros = weight_parts(w_gate_up)
        w_down, w_down_format, w_down_scales, w_down_zeros = weight_parts(w_down)
        return ops.fused_experts._through(
            self, hidden, topk_weights, topk_ids, w_gate_up, w_down, self.activation, expert_map,
            self.routed_scaling_factor, shared_output, bias_gate_up, bias_down, self.gated, self.interleaved,
            self.limit, self.quantize_input, w_gate_up_format, w_gate_up_scales, w_gate_up_zeros, w_down_format,
            w_down_scales, w_down_zeros
        )

    __call__ = forward


def fused_moe(
    hidden: Tensor, logits: Tensor, w_gate_up: Tensor | QuantizedWeight, w_down: Tensor | QuantizedWeight, top_k: int,
    *, scoring_func: Literal["softmax", "sigmoid"] = "softmax", renormalize: bool = False,
    correction_bias: Tensor | None = None, num_groups: int = 1, top_groups: int = 1,
    activation: Literal["silu", "gelu", "gelu_tanh", "relu", "relu2", "gpt_oss"] = "silu",
    expert_map: Tensor | None = None, routed_scaling_factor: float = 1.0, shared_output: Tensor | None = None,
    bias_gate_up: Tensor | None = None, bias_down: Tensor | None = None, gated: bool = True, interleaved: bool = False,
    limit: float | None = None, quantize_input: bool = False
) -> Tensor:
    """fused_topk, and then fused_experts.

    The edge cases are those of both. Nothing waits for the device, so a CUDA graph of it replays with new logits.

    Args:
        hidden: [tokens, hidden size], in float32, float16 or bfloat16.
        logits: [tokens, experts], in float32, float16 or bfloat16; of up to 1024 experts.
        w_gate_up: [local experts, n, hidden size], in hidden's dtype, or a QuantizedWeight; for up to 1024 experts; n
            is twice the ffn size, gate rows first, or once without `gated`.
        w_down: [local experts, hidden size, ffn size], in hidden's dtype, or a QuantizedWeight.
        top_k: from 1 to 32.
        renormalize: divides the weights by the winners' sum.
        correction_bias: optional [experts], in float32; added to the scores to choose, but not to weigh.
        num_groups: the experts form this many equal runs.
        top_groups: only this many runs, the best, can be chosen from.
        activation: relu2 is the square of relu, and gpt_oss gives (up + 1) · gate · σ(1.702 · gate); a kernel file may
            give any other.
        expert_map: optional [experts], in int32; each expert's place in the weights, or −1.
        shared_output: optional [tokens, hidden size], in hidden's dtype; added unscaled.
        bias_gate_up: optional [local experts, n], in hidden's dtype.
        bias_down: optional [local experts, hidden size], in hidden's dtype.
        interleaved: gate and up rows alternate, and so do their biases.
        limit: 0 or more; before the activation, the gate is held to at most this, and up to ± this; by default 7 for
            gpt_oss, and otherwise none.
        quantize_input: for fp8 weights: the rows become e4m3 first, with a scale for each 128 columns.

    Returns:
        out: [tokens, hidden size], in hidden's dtype.
    """
    hidden, w_gate_up, w_down, shared_output, bias_gate_up, bias_down = alike_under_autocast(
        hidden, w_gate_up, w_down, shared_output, bias_gate_up, bias_down
    )
    w_gate_up, w_gate_up_format, w_gate_up_scales, w_gate_up_zeros = weight_parts(w_gate_up)
    w_down, w_down_format, w_down_scales, w_down_zeros = weight_parts(w_down)
    return ops.fused_moe(
        hidden, logits, w_gate_up, w_down, top_k, scoring_func, renormalize, correction_bias, num_groups, top_groups,
        activation, expert_map, routed_scaling_factor, shared_output, bias_gate_up, bias_down, gated, interleaved,
        limit, quantize_input, w_gate_up_format, w_gate_up_scales, w_gate_up_zeros, w_down_format, w_down_scales,
        w_down_zeros
    )


@shipped
@dataclass(frozen=True)
class FusedMoeFwdOp(OpObject):
    """fused_moe, with its options fixed. It may be committed to num_tokens, num_experts, hidden_size, ffn_size and
    dtype."""

    top_k: int
    _: KW_ONLY
    num_tokens: int | None = None
    num_experts: int | None = None
    hidden_size: int | None = None
    ffn_size: int | None = None
    dtype: torch.dtype | None = None
    scoring_func: Literal["softmax", "sigmoid"] = "softmax"
    renormalize: bool = False
    num_groups: int = 1
    top_groups: int = 1
    activation: Literal["silu", "gelu", "gelu_tanh", "relu", "relu2", "gpt_oss"] = "silu"
    routed_scaling_factor: float = 1.0
    gated: bool = True
    interleaved: bool = False
    limit: float | None = None
    quantize_input: bool = False

    def forward(
        self, hidden: Tensor, logits: Tensor, w_gate_up: Tensor | QuantizedWeight, w_down: Tensor | QuantizedWeight, *,
        correction_bias: Tensor | None = None, expert_map: Tensor | None = None, shared_output: Tensor | None = None,
        bias_gate_up: Tensor | None = None, bias_down: Tensor | None = None
    ) -> Tensor:
        """The arguments and results are those of fused_moe."""
        hidden, w_gate_up, w_down, shared_output, bias_gate_up, bias_down = alike_under_autocast(
            hidden, w_gate_up, w_down, shared_output, bias_gate_up, bias_down
        )
        w_gate_up, w_gate_up_format, w_gate_up_scales, w_gate_up_zeros = weight_parts(w_gate_up)
        w_down, w_down_format, w_down_scales, w_down_zeros = weight_parts(w_down)
        return ops.fused_moe._through(
            self, hidden, logits, w_gate_up, w_down, self.top_k, self.scoring_func, self.renormalize, correction_bias,
            self.num_groups, self.top_groups, self.activation, expert_map, self.routed_scaling_factor, shared_output,
            bias_gate_up, bias_down, self.gated, self.interleaved, self.limit, self.quantize_input, w_gate_up_format,
            w_gate_up_scales, w_gate_up_zeros, w_down_format, w_down_scales, w_down_zeros
        )

    __call__ = forward


def fused_topk(
    logits: Tensor, top_k: int, *, scoring_func: Literal["softmax", "sigmoid"] = "softmax", renormalize: bool = False,
    correction_bias: Tensor | None = None, num_groups: int = 1, top_groups: int = 1
) -> tuple[Tensor, Tensor]:
    """Each token's top_k experts, best first, and their softmax or sigmoid scores.

    A tie goes to the lower id. A NaN logit makes all of its token's weights NaN, with distinct ids in range. Where the
    winners' sum is 0, renormalised weights are 1 / top_k. A group scores as its best expert, or with a bias as the sum
    of its two best.

    Args:
        logits: [tokens, experts], in float32, float16 or bfloat16; of up to 1024 experts.
        top_k: from 1 to 32.
        renormalize: divides the weights by the winners' sum.
        correction_bias: optional [experts], in float32; added to the scores to choose, but not to weigh.
        num_groups: the experts form this many equal runs.
        top_groups: only this many runs, the best, can be chosen from.

    Returns:
        weights: [tokens, top_k], in float32.
        ids: [tokens, top_k], in int32.
    """
    return ops.fused_topk(logits, top_k, scoring_func, renormalize, correction_bias, num_groups, top_groups)


@shipped
@dataclass(frozen=True)
class FusedTopKOp(OpObject):
    """fused_topk, with its options fixed. It may be committed to num_tokens, num_experts and dtype."""

    top_k: int
    _: KW_ONLY
    num_tokens: int | None = None
    num_experts: int | None = None
    dtype: torch.dtype | None = None
    scoring_func: Literal["softmax", "sigmoid"] = "softmax"
    renormalize: bool = False
    num_groups: int = 1
    top_groups: int = 1

    def forward(self, logits: Tensor, *, correction_bias: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The arguments and results are those of fused_topk."""
        return ops.fused_topk._through(
            self, logits, self.top_k, self.scoring_func, self.renormalize, correction_bias, self.num_groups,
            self.top_groups
        )

    __call__ = forward


def fused_topk_backward(
    logits: Tensor, weights: Tensor, ids: Tensor, dweights: Tensor, *,
    scoring_func: Literal["softmax", "sigmoid"] = "softmax", renormalize: bool = False
) -> Tensor:
    """The gradient of fused_topk's weights.

    The choice itself has none, and so neither has a correction bias. An id out of range throws on the CPU, and makes
    its token NaN on the GPU.

    Args:
        logits: [tokens, experts], in float32, float16 or bfloat16; of up to 1024 experts.
        weights: [tokens, top_k], in float32; as fused_topk gave them, like the ids.
        ids: [tokens, top_k], in int32.
        dweights: [tokens, top_k], in float32.
        renormalize: divides the weights by the winners' sum.

    Returns:
        dlogits: [tokens, experts], in logits's dtype.
    """
    return ops.fused_topk_backward(logits, weights, ids, dweights, scoring_func, renormalize)


def gated_rms_norm(x: Tensor, gate: Tensor, weight: Tensor, eps: float = 1e-06, *, gate_first: bool = False) -> Tensor:
    """rms_norm(x, weight) · silu(gate), or with gate_first rms_norm(x · silu(gate), weight).

    Qwen3-Next has the first form, and Mamba 2 the second.

    Args:
        x: [..., N], in float32, float16 or bfloat16.
        gate: [..., N], in x's dtype.
        weight: [N], in x's dtype or float32.
        eps: 0 or more.

    Returns:
        out: [..., N], in x's dtype.
    """
    return ops.gated_rms_norm(x, gate, weight, eps, gate_first)


def gated_rms_norm_backward(
    x: Tensor, dy: Tensor, gate: Tensor, weight: Tensor, eps: float = 1e-06, *, gate_first: bool = False
) -> tuple[Tensor, Tensor, Tensor]:
    """The gradients of gated_rms_norm.

    The rows are added up in an order that only their number decides.

    Args:
        x: [..., N], in float32, float16 or bfloat16.
        dy: [..., N], in x's dtype; the gradient of the forward's result.
        gate: [..., N], in x's dtype.
        weight: [N], in x's dtype or float32.
        eps: 0 or more.

    Returns:
        dx: [..., N], in x's dtype.
        dgate: [..., N], in x's dtype.
        dweight: [N], in float32.
    """
    return ops.gated_rms_norm_backward(x, dy, gate, weight, eps, gate_first)


def gelu_and_mul(
    x: Tensor, up: Tensor | Literal['none', 'tanh'] | None = None, approximate: Literal['none', 'tanh'] = 'none'
) -> Tensor:
    """gelu(x[..., :N]) · x[..., N:], or gelu(x) · up.

    Large inputs of either sign stay finite.

    Args:
        x: [..., 2 · N], in float32, float16 or bfloat16; with up, it is the gate alone: [..., N].
        up: optional [..., N], in x's dtype; without it, approximate may stand here.

    Returns:
        out: [..., N], in x's dtype.
    """
    if isinstance(up, str):
        approximate = up
        up = None
    return ops.gelu_and_mul(x, approximate, up)


def group_norm(
    x: Tensor, groups: int, weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-05, *,
    activation: Literal['silu', 'relu'] | None = None
) -> Tensor:
    """activation(layer_norm over each group of channels · weight + bias), with a weight and a bias for each channel.

    The bits are the same in any memory format. From Python, channels-last x gives a channels-last result.

    Args:
        x: a tensor, in float32, float16 or bfloat16; [batch, C, ...].
        groups: 1 or more; it divides C.
        weight: optional [C], in x's dtype or float32.
        bias: optional [C], in x's dtype or float32.
        eps: 0 or more.

    Returns:
        out: a tensor, in x's dtype; of x's shape.
    """
    return ops.group_norm(x, groups, weight, bias, eps, activation)


def group_norm_backward(
    x: Tensor, dy: Tensor, channels: int, weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-05,
    *, activation: Literal['silu', 'relu'] | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """The gradients of group_norm, with each group as a row.

    The images are added up in an order that only their number decides.

    Args:
        x: [batch, groups, size of a group], in float32, float16 or bfloat16; a row holds the channels of its group, one
            after another.
        dy: [batch, groups, size of a group], in x's dtype; the gradient of the forward's result.
        channels: 0 or more.
        weight: optional [channels], in x's dtype or float32.
        bias: optional [channels], in x's dtype or float32.
        eps: 0 or more.

    Returns:
        dx: [batch, groups, size of a group], in x's dtype.
        dweight: [channels], in float32.
        dbias: [channels], in float32.
    """
    return ops.group_norm_backward(x, dy, channels, weight, bias, eps, activation)


def layer_norm(
    x: Tensor, weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-05, *,
    out: Tensor | None = None
) -> Tensor:
    """(x − mean(x)) / sqrt(var(x) + eps) · weight + bias, over the last dimension.

    The variance is the biased one. A constant row is normalised to 0.

    Args:
        x: [..., N], in float32, float16 or bfloat16.
        weight: optional [N], in x's dtype or float32.
        bias: optional [N], in x's dtype or float32.
        eps: 0 or more.
        out: where to write the result; it may be exactly x.

    Returns:
        out: [..., N], in x's dtype.
    """
    if out is None:
        return ops.layer_norm(x, weight, bias, eps)
    ops.layer_norm_out(x, weight, bias, eps, out)
    return out


@shipped
@dataclass(frozen=True)
class LayerNormFwdOp(OpObject):
    """layer_norm, with its options fixed. It may be committed to M (the number of rows), N and dtype."""

    _: KW_ONLY
    M: int | None = None
    N: int | None = None
    dtype: torch.dtype | None = None
    eps: float = 1e-05

    def forward(
        self, x: Tensor, weight: Tensor | None = None, bias: Tensor | None = None, *, out: Tensor | None = None
    ) -> Tensor:
        """The arguments and results are those of layer_norm."""
        if out is None:
            return ops.layer_norm._through(self, x, weight, bias, self.eps)
        ops.layer_norm_out._through(self, x, weight, bias, self.eps, out)
        return out

    __call__ = forward


def layer_norm_backward(
    x: Tensor, dy: Tensor, weight: Tensor | None = None, eps: float = 1e-05, *, dresidual: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """The gradients of layer_norm and of fused_add_layer_norm.

    The rows are added up in an order that only their number decides.

    Args:
        x: [..., N], in float32, float16 or bfloat16.
        dy: [..., N], in x's dtype; the gradient of the forward's result.
        weight: optional [N], in x's dtype or float32.
        eps: 0 or more.
        dresidual: optional [..., N], in x's dtype; added to dx; after a fused add, x is residual_out and this its
            gradient.

    Returns:
        dx: [..., N], in x's dtype.
        dweight: [N], in float32.
        dbias: [N], in float32.
    """
    return ops.layer_norm_backward(x, dy, weight, eps, dresidual)


def linear(
    x: Tensor, weight: Tensor | QuantizedWeight, bias: Tensor | None = None, *,
    activation: Literal['silu', 'gelu', 'gelu_tanh', 'relu', 'relu2', 'gpt_oss'] | None = None, gated: bool = False,
    residual: Tensor | None = None, out_dtype: torch.dtype | None = None, out: Tensor | None = None,
    quantize_input: bool = False
) -> Tensor:
    """activation(x · weightᵀ + bias) + residual.

    With `gated`, the first half of the weight's rows are gates and the second ups, and the result is activation(gate) ·
    up + residual. A row's bits don't depend on the other rows. The weight is read where it lies, and may be transposed.

    Args:
        x: [..., k], in float32, float16 or bfloat16.
        weight: [n, k], in x's dtype, or a QuantizedWeight.
        bias: optional [n], in x's dtype.
        activation: as for fused_experts.
        residual: optional [..., width], in x's dtype or float32.
        out_dtype: x's dtype, or float32.
        out: where to write the result; it may be exactly residual.
        quantize_input: for fp8 weights: the rows become e4m3 first, with a scale for each 128 columns.

    Returns:
        out: [..., width], in x's dtype or float32; the width is n, or half of it with `gated`.
    """
    if out is None:
        x, weight, bias = in_autocast_dtype(x, weight, bias)
    check_out_dtype("linear", x, out_dtype, out)
    weight, weight_format, weight_scales, weight_zeros = weight_parts(weight)
    if out is None:
        return ops.linear(
            x, weight, bias, activation, gated, residual, out_dtype, quantize_input, weight_format, weight_scales,
            weight_zeros
        )
    ops.linear_out(
        x, weight, bias, activation, gated, residual, out_dtype, out, quantize_input, weight_format, weight_scales,
        weight_zeros
    )
    return out


def log_softmax(x: Tensor) -> Tensor:
    """x − log(Σ exp(x)), over the last dimension.

    A row of only −∞, or with +∞ or NaN, gives NaN.

    Args:
        x: [..., N], in float32, float16 or bfloat16.

    Returns:
        out: [..., N], in x's dtype.
    """
    return ops.log_softmax(x)


def log_softmax_backward(x: Tensor, dy: Tensor) -> Tensor:
    """The gradient of log_softmax, from its input x.

    The result would not do: in half precision, it has too few digits for exp.

    Args:
        x: [..., N], in float32, float16 or bfloat16.
        dy: [..., N], in x's dtype; the gradient of the forward's result.

    Returns:
        dx: [..., N], in x's dtype.
    """
    return ops.log_softmax_backward(x, dy)


def moe_grouped_gemm(
    rows: Tensor, weights: Tensor | QuantizedWeight, true_sizes: Tensor, true_offsets: Tensor, *,
    quantize_input: bool = False
) -> Tensor:
    """out[r] = rows[r] · weights[e]ᵀ, for each row r of expert e.

    Rows in no group are zero. Groups that overlap or leave the rows throw on the CPU. The GPU gives NaN in rows that
    two groups share; and if a group leaves the rows, in its own and those in no group.

    Args:
        rows: [rows, k], in float32, float16 or bfloat16.
        weights: [experts, n, k], in rows's dtype, or a QuantizedWeight; of up to 1024 experts.
        true_sizes: [experts], in int32; how many rows each expert has.
        true_offsets: [experts], in int32; where they start.
        quantize_input: for fp8 weights: the rows become e4m3 first, with a scale for each 128 columns.

    Returns:
        out: [rows, n], in rows's dtype.
    """
    rows, weights = alike_under_autocast(rows, weights)
    weights, weights_format, weights_scales, weights_zeros = weight_parts(weights)
    return ops.moe_grouped_gemm(
        rows, weights, true_sizes, true_offsets, quantize_input, weights_format, weights_scales, weights_zeros
    )


@shipped
@dataclass(frozen=True)
class MoeGroupedGemmNopadFwdOp(OpObject):
    """moe_grouped_gemm, with its options fixed. It may be committed to num_rows, num_experts, n, k and dtype."""

    _: KW_ONLY
    num_rows: int | None = None
    num_experts: int | None = None
    n: int | None = None
    k: int | None = None
    dtype: torch.dtype | None = None
    quantize_input: bool = False

    def forward(
        self, rows: Tensor, weights: Tensor | QuantizedWeight, true_sizes: Tensor, true_offsets: Tensor
    ) -> Tensor:
        """The arguments and results are those of moe_grouped_gemm."""
        rows, weights = alike_under_autocast(rows, weights)
        weights, weights_format, weights_scales, weights_zeros = weight_parts(weights)
        return ops.moe_grouped_gemm._through(
            self, rows, weights, true_sizes, true_offsets, self.quantize_input, weights_format, weights_scales,
            weights_zeros
        )

    __call__ = forward


class Permutation(NamedTuple):
    """What moe_permute_nopad returns."""

    perm_h: Tensor
    """[tokens · top_k, hidden size], in hidden's dtype; unused last rows are zero."""
    true_offsets: Tensor
    """[local experts], in int32; where each expert's rows start."""
    true_sizes: Tensor
    """[local experts], in int32; how many rows each expert has."""
    expert_first_token_offset: Tensor
    """[local experts + 1], in int64; the starts, and then the total."""
    fwd_idx: Tensor
    """[tokens · top_k], in int32; the row of pair t · top_k + k, or −1 if it was skipped."""


def moe_permute_nopad(
    hidden: Tensor, topk_ids: Tensor, num_experts: int, *, expert_map: Tensor | None = None,
    num_local_experts: int | None = None
) -> Permutation:
    """Each token's row once for each of its experts, grouped by local expert and otherwise in order.

    An id of −1, or of an expert held elsewhere, is skipped. Any other id out of range throws on the CPU. On the GPU its
    fwd_idx is −2, of which moe_unpermute makes NaN.

    Args:
        hidden: [tokens, hidden size], in float32, float16 or bfloat16.
        topk_ids: [tokens, top_k], in int32 or int64.
        num_experts: 1 or more; without an expert_map, all are local; up to 1024 may be.
        expert_map: optional [experts], in int32; each expert's local id, or −1.
        num_local_experts: give it with a map, or that is read back, which waits for a GPU and can't be compiled or
            captured.

    Returns:
        perm_h: [tokens · top_k, hidden size], in hidden's dtype; unused last rows are zero.
        true_offsets: [local experts], in int32; where each expert's rows start.
        true_sizes: [local experts], in int32; how many rows each expert has.
        expert_first_token_offset: [local experts + 1], in int64; the starts, and then the total.
        fwd_idx: [tokens · top_k], in int32; the row of pair t · top_k + k, or −1 if it was skipped.
    """
    local_experts = count_local_experts(num_experts, expert_map, num_local_experts)
    return Permutation(*ops.moe_permute_nopad(hidden, topk_ids, num_experts, expert_map, local_experts))


@shipped
@dataclass(frozen=True)
class MoePermuteNopadFwdOp(OpObject):
    """moe_permute_nopad, with its options fixed. It may be committed to num_tokens, top_k, hidden_size and dtype."""

    num_experts: int
    _: KW_ONLY
    num_tokens: int | None = None
    top_k: int | None = None
    hidden_size: int | None = None
    dtype: torch.dtype | None = None

    def forward(
        self, hidden: Tensor, topk_ids: Tensor, *, expert_map: Tensor | None = None,
        num_local_experts: int | None = None
    ) -> Permutation:
        """The arguments and results are those of moe_permute_nopad."""
        local_experts = count_local_experts(self.num_experts, expert_map, num_local_experts)
        return Permutation(*ops.moe_permute_nopad._through(
            self, hidden, topk_ids, self.num_experts, expert_map, local_experts
        ))

    __call__ = forward


def moe_unpermute(
    rows: Tensor, fwd_idx: Tensor, weights: Tensor, *, routed_scaling_factor: float = 1.0,
    shared_output: Tensor | None = None
) -> Tensor:
    """out[t] = routed_scaling_factor · Σₖ weights[t, k] · rows[fwd_idx[t · top_k + k]] + shared_output[t].

    The sum goes in ascending k. An index of −1 is not read and adds nothing. Any other index out of range throws on the
    CPU, and makes its token NaN on the GPU.

    Args:
        rows: [rows, hidden size], in float32, float16 or bfloat16.
        fwd_idx: [tokens · top_k], in int32.
        weights: [tokens, top_k], in float32.
        shared_output: optional [tokens, hidden size], in rows's dtype; added unscaled.

    Returns:
        out: [tokens, hidden size], in rows's dtype.
    """
    return ops.moe_unpermute(rows, fwd_idx, weights, routed_scaling_factor, shared_output)


@shipped
@dataclass(frozen=True)
class MoeUnpermuteFwdOp(OpObject):
    """moe_unpermute, with its options fixed. It may be committed to num_tokens, top_k, hidden_size and dtype."""

    _: KW_ONLY
    num_tokens: int | None = None
    top_k: int | None = None
    hidden_size: int | None = None
    dtype: torch.dtype | None = None
    routed_scaling_factor: float = 1.0

    def forward(self, rows: Tensor, fwd_idx: Tensor, weights: Tensor, *, shared_output: Tensor | None = None) -> Tensor:
        """The arguments and results are those of moe_unpermute."""
        return ops.moe_unpermute._through(self, rows, fwd_idx, weights, self.routed_scaling_factor, shared_output)

    __call__ = forward


def moe_unpermute_backward(
    rows: Tensor, dy: Tensor, fwd_idx: Tensor, weights: Tensor, pairs: Tensor, starts: Tensor, *,
    routed_scaling_factor: float = 1.0
) -> tuple[Tensor, Tensor]:
    """The gradients of moe_unpermute's rows and weights.

    A row that several pairs use adds their gradients in the order of `pairs`, and one that none uses gets zeros. An
    index out of range throws on the CPU. It makes what it affects NaN on the GPU, as does a pair that is listed under
    another row than its own on both. The gradient of moe_permute_nopad is moe_unpermute, with weights of 1.

    Args:
        rows: [rows, hidden size], in float32, float16 or bfloat16.
        dy: [tokens, hidden size], in rows's dtype; the gradient of the forward's result.
        fwd_idx: [tokens · top_k], in int32.
        weights: [tokens, top_k], in float32.
        pairs: [tokens · top_k], in int64; the order that sorts fwd_idx.
        starts: [rows + 1], in int64; where each row's pairs start in that order.

    Returns:
        drows: [rows, hidden size], in rows's dtype.
        dweights: [tokens, top_k], in float32.
    """
    return ops.moe_unpermute_backward(rows, dy, fwd_idx, weights, pairs, starts, routed_scaling_factor)


def quantize_fp8(x: Tensor, block: int = 128) -> tuple[Tensor, Tensor]:
    """x as fp8 values, and for each block of a row a scale to multiply them by.

    A block's scale is its largest magnitude / 448, but at least 2⁻¹²⁶. A block of zeros gets 1. A row's last block may
    be shorter.

    Args:
        x: [..., N], in float32, float16 or bfloat16.
        block: 1 or more.

    Returns:
        values: [..., N], in float8_e4m3fn.
        scales: [..., ⌈N / block⌉], in float32.
    """
    return ops.quantize_fp8(x, block)


def reduce(
    x: Tensor, op: Literal["sum", "mean", "max", "min", "argmax", "logsumexp"], dim: int | None = None, *,
    keepdim: bool = False
) -> Tensor:
    """The sum, mean, max, min, argmax or logsumexp of x, along dim or over all of it.

    NaN spreads, and is the argmax. That is the first of equals, and over all of x it counts in row-major order. The
    max, min and argmax of nothing are refused. Sums that cancel can miss the accuracy bound.

    Args:
        x: a tensor, in float32, float16 or bfloat16.
        keepdim: leaves what is reduced as dimensions of 1.

    Returns:
        out: a tensor, in x's dtype or int64; x's shape without what is reduced; integers are for argmax.
    """
    return ops.reduce(x, op, dim, keepdim)


def reduce_backward(x: Tensor, dy: Tensor, op: Literal["max", "min", "logsumexp"]) -> Tensor:
    """The gradient of reduce's max, min or logsumexp along the last dimension.

    Equal extremes share it evenly, as with torch's amax.

    Args:
        x: [..., N], in float32, float16 or bfloat16.
        dy: [...], in x's dtype; the gradient of the forward's result.

    Returns:
        dx: [..., N], in x's dtype.
    """
    return ops.reduce_backward(x, dy, op)


def rms_norm(
    x: Tensor, weight: Tensor | None = None, eps: float = 1e-06, *, weight_offset: float = 0.0,
    out: Tensor | None = None
) -> Tensor:
    """x / sqrt(mean(x²) + eps) · (weight_offset + weight), over the last dimension.

    Without a weight the factor is 1, whatever the offset.

    Args:
        x: [..., N], in float32, float16 or bfloat16.
        weight: optional [N], in x's dtype or float32.
        eps: 0 or more.
        weight_offset: 1 for Gemma.
        out: where to write the result; it may be exactly x.

    Returns:
        out: [..., N], in x's dtype.
    """
    if out is None:
        return ops.rms_norm(x, weight, eps, weight_offset)
    ops.rms_norm_out(x, weight, eps, weight_offset, out)
    return out


@shipped
@dataclass(frozen=True)
class RMSNormFwdOp(OpObject):
    """rms_norm, with its options fixed. It may be committed to M (the number of rows), N and dtype."""

    _: KW_ONLY
    M: int | None = None
    N: int | None = None
    dtype: torch.dtype | None = None
    eps: float = 1e-06
    weight_offset: float = 0.0

    def forward(self, x: Tensor, weight: Tensor | None = None, *, out: Tensor | None = None) -> Tensor:
        """The arguments and results are those of rms_norm."""
        if out is None:
            return ops.rms_norm._through(self, x, weight, self.eps, self.weight_offset)
        ops.rms_norm_out._through(self, x, weight, self.eps, self.weight_offset, out)
        return out

    __call__ = forward


def rms_norm_backward(
    x: Tensor, dy: Tensor, weight: Tensor | None = None, eps: float = 1e-06, *, weight_offset: float = 0.0,
    dresidual: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """The gradients of rms_norm and of fused_add_rms_norm.

    The rows are added up in an order that only their number decides.

    Args:
        x: [..., N], in float32, float16 or bfloat16.
        dy: [..., N], in x's dtype; the gradient of the forward's result.
        weight: optional [N], in x's dtype or float32.
        eps: 0 or more.
        weight_offset: 1 for Gemma.
        dresidual: optional [..., N], in x's dtype; added to dx; after a fused add, x is residual_out and this its
            gradient.

    Returns:
        dx: [..., N], in x's dtype.
        dweight: [N], in float32.
    """
    return ops.rms_norm_backward(x, dy, weight, eps, weight_offset, dresidual)


@overload
def rms_norm_fp8(x: Tensor, weight: Tensor, eps: float = 1e-06, *, residual: None = None) -> tuple[Tensor, Tensor]: ...
@overload
def rms_norm_fp8(
    x: Tensor, weight: Tensor, eps: float = 1e-06, *, residual: Tensor
) -> tuple[Tensor, Tensor, Tensor]: ...
def rms_norm_fp8(
    x: Tensor, weight: Tensor, eps: float = 1e-06, *, residual: Tensor | None = None
) -> tuple[Tensor, ...]:
    """rms_norm(x, weight) as fp8 values, and a scale for each row to multiply them by.

    With a residual, residual_out = x + residual is normalised instead. A row's scale is its largest magnitude / 448,
    but at least 2⁻¹²⁶. A row of zeros gets zeros and a scale of 1.

    Args:
        x: [..., N], in float32, float16 or bfloat16.
        weight: [N], in x's dtype or float32.
        eps: 0 or more.
        residual: optional [..., N], in x's dtype.

    Returns:
        values: [..., N], in float8_e4m3fn.
        scales: [..., 1], in float32.
        residual_out: with residual, [..., N], in x's dtype.
    """
    if residual is None:
        return ops.rms_norm_fp8(x, weight, eps)
    return ops.fused_add_rms_norm_fp8(x, weight, eps, residual)


def rope(
    x: Tensor, positions: Tensor, table: Tensor, *, interleaved: bool = False, norm_weight: Tensor | None = None,
    eps: float = 1e-06, out: Tensor | None = None
) -> Tensor:
    """Turns the first rotary_dim columns of each head by its position's angles, after an RMS norm if there is a weight.

    A position outside the table throws on the CPU, and makes its token NaN on the GPU.

    Args:
        x: [..., heads, D], in float32, float16 or bfloat16; D is at most 4096.
        positions: [...], in int64 or int32.
        table: [length, 2 · rotary_dim / 2], in float32; from rope_table.
        interleaved: pairs neighbours, and not the two halves.
        norm_weight: optional [D], in x's dtype or float32.
        eps: 0 or more.
        out: where to write the result; it may be exactly x.

    Returns:
        out: [..., heads, D], in x's dtype.
    """
    positions = for_each_row(x, positions, 2)
    if out is None:
        return ops.rope(x, positions, table, interleaved, norm_weight, eps)
    ops.rope_out(x, positions, table, interleaved, norm_weight, eps, out)
    return out


def rope_and_cache(
    qkv: Tensor, positions: Tensor, table: Tensor, slots: Tensor, k_cache: Tensor, v_cache: Tensor, *,
    interleaved: bool = False, q_norm_weight: Tensor | None = None, k_norm_weight: Tensor | None = None,
    eps: float = 1e-06, round_norm: bool = False
) -> Tensor:
    """rope on the q and k of each packed row, with k and v written to the row's slot in paged caches.

    A slot is page · page size + place. A slot of −1 caches nothing, and no other may be given twice. A slot or position
    out of range throws on the CPU. On the GPU it makes q NaN, and k too where it has a slot.

    Args:
        qkv: [..., (heads + 2 · kv heads) · D], in float32, float16 or bfloat16.
        positions: [...], in int64 or int32.
        table: [length, 2 · rotary_dim / 2], in float32; from rope_table.
        slots: [...], in int64 or int32.
        k_cache: [pages, page size, kv heads, D], in qkv's dtype.
        v_cache: [pages, page size, kv heads, D], in qkv's dtype.
        interleaved: pairs neighbours, and not the two halves.
        q_norm_weight: optional [D], in qkv's dtype or float32.
        k_norm_weight: optional [D], in qkv's dtype or float32; with both, they have one dtype.
        eps: 0 or more.
        round_norm: rounds each normalised head to qkv's dtype, as rms_norm and then rope would.

    Returns:
        q: [..., heads, D], in qkv's dtype.
    """
    positions = for_each_row(qkv, positions)
    return ops.rope_and_cache(
        qkv, positions, table, slots, k_cache, v_cache, interleaved, q_norm_weight, k_norm_weight, eps, round_norm
    )


def rope_backward(dy: Tensor, positions: Tensor, table: Tensor, *, interleaved: bool = False) -> Tensor:
    """The gradient of rope without a norm: it turns each head back.

    With a norm, rms_norm_backward follows.

    Args:
        dy: [..., heads, D], in float32, float16 or bfloat16; the gradient of the forward's result.
        positions: [...], in int64 or int32.
        table: [length, 2 · rotary_dim / 2], in float32; from rope_table.
        interleaved: pairs neighbours, and not the two halves.

    Returns:
        dx: [..., heads, D], in dy's dtype.
    """
    positions = for_each_row(dy, positions, 2)
    return ops.rope_backward(dy, positions, table, interleaved)


def rope_table(
    length: int, rotary_dim: int, base: float = 10000.0, *, frequencies: Tensor | None = None, scale: float = 1.0,
    device: torch.device | str | None = None
) -> Tensor:
    """Row p holds scale · cos(p · f) for each frequency f, and then scale · sin(p · f).

    Frequency i is base^(−2i / rotary_dim). The angles are not rounded to f32, so late positions are as right as early
    ones.

    Args:
        frequencies: optional [rotary_dim / 2], in float32; in place of the base's, as for Llama 3 and YaRN.
        device: by default that of the frequencies, or else torch's.

    Returns:
        table: [length, 2 · rotary_dim / 2], in float32.
    """
    table, frequencies = rope_table_operands(length, rotary_dim, frequencies, device)
    ops.rope_table(table, frequencies, base, scale)
    return table


def sample(
    logits: Tensor, seeds: Tensor | int, offsets: Tensor | int, *, temperature: float | Tensor = 1.0,
    top_k: int | Tensor = 0, top_p: float | Tensor = 1.0, min_p: float | Tensor = 0.0
) -> Tensor:
    """A token drawn from softmax(logits / temperature), after the filters top_k, top_p and min_p in that order.

    A tie at a filter's cut goes to the lower id, and a token of probability 0 is never drawn. The draw depends only on
    the row's logits, options, seed and offset. A row with NaN, or of only −∞, gives −1. A row's own option out of range
    throws on the CPU, and gives −1 on the GPU.

    Args:
        logits: [..., vocabulary], in float32, float16 or bfloat16.
        seeds: [...], in int64; the keys of Philox.
        offsets: [...], in int64; its counters; give a sequence a new one for each token.
        temperature: 0 or more, where 0 takes the greatest logit; like the next three, it may be a tensor with a value
            for each row.
        top_k: 0 or more; keeps this many tokens, or all for 0.
        top_p: from 0 to 1; keeps the fewest that have this much probability.
        min_p: from 0 to 1; keeps those with this share of the best one's.

    Returns:
        ids: [...], in int64.
    """
    seeds, offsets = for_each_row(logits, seeds), for_each_row(logits, offsets)
    temperature, temperatures = option_or_rows(logits, temperature, 1.0)
    top_k, top_ks = option_or_rows(logits, top_k, 0)
    top_p, top_ps = option_or_rows(logits, top_p, 1.0)
    min_p, min_ps = option_or_rows(logits, min_p, 0.0)
    return ops.sample(logits, seeds, offsets, temperature, top_k, top_p, min_p, temperatures, top_ks, top_ps, min_ps)


def silu_and_mul(x: Tensor, up: Tensor | None = None) -> Tensor:
    """silu(x[..., :N]) · x[..., N:], or silu(x) · up.

    Large inputs of either sign stay finite.

    Args:
        x: [..., 2 · N], in float32, float16 or bfloat16; with up, it is the gate alone: [..., N].
        up: optional [..., N], in x's dtype.

    Returns:
        out: [..., N], in x's dtype.
    """
    return ops.silu_and_mul(x, up)


def softmax(x: Tensor) -> Tensor:
    """exp(x) / Σ exp(x), over the last dimension.

    −∞ gives 0. A row of only −∞, or with +∞ or NaN, gives NaN.

    Args:
        x: [..., N], in float32, float16 or bfloat16.

    Returns:
        out: [..., N], in x's dtype.
    """
    return ops.softmax(x)


def softmax_backward(y: Tensor, dy: Tensor) -> Tensor:
    """The gradient of softmax, from its result y.

    Args:
        y: [..., N], in float32, float16 or bfloat16.
        dy: [..., N], in y's dtype; the gradient of the forward's result.

    Returns:
        dx: [..., N], in y's dtype.
    """
    return ops.softmax_backward(y, dy)
