"""Norms and activations, all over the last dimension. x is float32, float16 or bfloat16."""

from typing import Literal, overload

from torch import Tensor

from . import _ops


def rms_norm(
    x: Tensor,
    weight: Tensor | None = None,
    eps: float = 1e-6,
    *,
    weight_offset: float = 0.0,
    out: Tensor | None = None,
) -> Tensor:
    """x / sqrt(mean(x²) + eps) · (weight_offset + weight).

    The weight is [N], in x's dtype or float32; without one the last factor is 1. Gemma's offset is 1.
    `out` may be x itself.
    """
    if out is None:
        return _ops.rms_norm(x, weight, eps, weight_offset)
    _ops.rms_norm_out(x, weight, eps, weight_offset, out)
    return out


def layer_norm(
    x: Tensor, weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-5, *, out: Tensor | None = None
) -> Tensor:
    """(x − mean(x)) / sqrt(var(x) + eps) · weight + bias, with the biased variance.

    The weight and bias are [N], in x's dtype or float32. `out` may be x itself.
    """
    if out is None:
        return _ops.layer_norm(x, weight, bias, eps)
    _ops.layer_norm_out(x, weight, bias, eps, out)
    return out


def fused_add_rms_norm(
    x: Tensor, residual: Tensor, weight: Tensor, eps: float = 1e-6, *, weight_offset: float = 0.0, inplace: bool = False
) -> tuple[Tensor, Tensor]:
    """(rms_norm(r, weight), r), where r is x + residual, rounded.

    `inplace` writes the two over x and residual.
    """
    if not inplace:
        return _ops.fused_add_rms_norm(x, residual, weight, eps, weight_offset)
    _ops.fused_add_rms_norm_(x, residual, weight, eps, weight_offset)
    return x, residual


def fused_add_layer_norm(
    x: Tensor, residual: Tensor, weight: Tensor, bias: Tensor, eps: float = 1e-5, *, inplace: bool = False
) -> tuple[Tensor, Tensor]:
    """(layer_norm(r, weight, bias), r), where r is x + residual, rounded.

    `inplace` writes the two over x and residual.
    """
    if not inplace:
        return _ops.fused_add_layer_norm(x, residual, weight, bias, eps)
    _ops.fused_add_layer_norm_(x, residual, weight, bias, eps)
    return x, residual


def ada_layer_norm(x: Tensor, scale: Tensor, shift: Tensor, eps: float = 1e-5) -> Tensor:
    """scale · layer_norm(x) + shift. The factor is not 1 + scale. The operands broadcast to x."""
    return _ops.ada_layer_norm(x, scale, shift, eps)


def ada_layer_norm_zero(x: Tensor, scale: Tensor, shift: Tensor, gate: Tensor, eps: float = 1e-5) -> Tensor:
    """gate · (scale · layer_norm(x) + shift). The operands broadcast to x."""
    return _ops.ada_layer_norm_zero(x, scale, shift, gate, eps)


@overload
def rms_norm_fp8(x: Tensor, weight: Tensor, eps: float = ..., *, residual: None = ...) -> tuple[Tensor, Tensor]: ...
@overload
def rms_norm_fp8(x: Tensor, weight: Tensor, eps: float = ..., *, residual: Tensor) -> tuple[Tensor, Tensor, Tensor]: ...
def rms_norm_fp8(x: Tensor, weight: Tensor, eps: float = 1e-6, *, residual: Tensor | None = None) -> tuple[Tensor, ...]:
    """(values, scales), with values · scales ≈ rms_norm(x, weight).

    The values are float8_e4m3fn. The scales are float32 [..., 1]: each row's largest magnitude / 448, or 1 for zeros.
    With a residual, r = x + residual is normalised instead, and returned too.
    """
    if residual is None:
        return _ops.rms_norm_fp8(x, weight, eps)
    return _ops.fused_add_rms_norm_fp8(x, weight, eps, residual)


def softmax(x: Tensor) -> Tensor:
    """exp(x) / Σ exp(x). −inf gives 0, and a row of nothing else NaN."""
    return _ops.softmax(x)


def silu_and_mul(x: Tensor) -> Tensor:
    """silu(x[..., :N]) · x[..., N:], for x of shape [..., 2N]."""
    return _ops.silu_and_mul(x)


def gelu_and_mul(x: Tensor, approximate: Literal["none", "tanh"] = "none") -> Tensor:
    """gelu(x[..., :N]) · x[..., N:], for x of shape [..., 2N]."""
    return _ops.gelu_and_mul(x, approximate)
