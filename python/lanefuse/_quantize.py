"""Makes quantised weights, by rounding to nearest."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ._arguments import FLOATS
from ._quantized import Format, QuantizedWeight

_FP8_BLOCK = 128
_WEIGHTS_AT_ONCE = 1 << 24  # It bounds the copies in float32.
_E2M1_SIZES = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6], dtype=torch.float32, device="cpu")


def _scales_for(largest: Tensor, top_level: float, dtype: torch.dtype) -> Tensor:
    """Rounded up, so that no weight is cut off. An exact product decides, since a GPU's quotient may be an ulp off."""
    scales = (largest.double() / top_level).to(dtype)
    scales = torch.where(scales.double() * top_level < largest, scales.nextafter(scales.new_tensor(torch.inf)), scales)
    return scales.masked_fill(largest == 0, torch.finfo(dtype).tiny)


def _to_fp8(weight: Tensor, height: int, width: int) -> tuple[Tensor, Tensor]:
    rows, depth = weight.shape
    blocks = F.pad(weight.float(), (0, -depth % width, 0, -rows % height))
    blocks = blocks.view(len(blocks) // height, height, blocks.shape[1] // width, width)
    scales = _scales_for(blocks.abs().amax((1, 3), keepdim=True), 448, torch.float32)
    codes = (blocks / scales).flatten(2).flatten(0, 1)[:rows, :depth]
    return codes.to(torch.float8_e4m3fn).contiguous(), scales[:, 0, :, 0]


def _packed(codes: Tensor) -> Tensor:
    codes = codes.flatten(1).to(torch.uint8)
    return codes[:, 0::2] | codes[:, 1::2] << 4


def _to_int4(groups: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    scales = _scales_for(groups.abs().amax(-1), 7.5, dtype)
    return _packed((groups / scales[..., None]).round().clamp(-8, 7) + 8).view(torch.int32), scales


def _to_mxfp4(groups: Tensor) -> tuple[Tensor, Tensor]:
    fraction, exponent = groups.abs().amax(-1).frexp()
    powers = (exponent - 3 + (fraction > 0.75)).clamp(-127, 125)  # The least that brings the largest to 6 or less.
    powers = powers.masked_fill(fraction == 0, -127)
    levels = groups.double().ldexp(-powers[..., None].double()).float()
    midpoints = ((_E2M1_SIZES[1:] + _E2M1_SIZES[:-1]) / 2).to(groups.device)
    lower, upper = (torch.bucketize(levels.abs(), midpoints, right=side) for side in (False, True))
    sizes = torch.where(lower % 2 == 0, lower, upper)  # A tie goes to the even code.
    return _packed(sizes + 8 * levels.signbit()), (powers + 127).to(torch.uint8)


def _encode(weight: Tensor, format: Format, group: int) -> tuple[Tensor, Tensor]:
    if not weight.isfinite().all():
        raise ValueError(f"quantize: weight must be finite, but has {weight[~weight.isfinite()][0].item()}")
    if format == "fp8_block":
        return _to_fp8(weight, _FP8_BLOCK, _FP8_BLOCK)
    if format == "fp8_row":
        return _to_fp8(weight, 1, weight.shape[1])
    groups = weight.float().contiguous().unflatten(1, (-1, group))
    return _to_int4(groups, weight.dtype) if format == "int4" else _to_mxfp4(groups)


def _check(weight: Tensor, format: str, group: int) -> None:
    if not isinstance(weight, Tensor):
        raise ValueError(f"quantize: weight must be a tensor, but is of type {type(weight).__name__}")
    if weight.dtype not in FLOATS:
        raise ValueError(f"quantize: weight must be in float32, float16 or bfloat16, but is in {weight.dtype}")
    if weight.dim() < 2 or weight.numel() == 0:
        raise ValueError(
            f"quantize: weight must have shape [..., N, K] and some elements, but has {list(weight.shape)}"
        )
    if format not in ("fp8_block", "fp8_row", "int4", "mxfp4"):
        raise ValueError(f"quantize: format must be 'fp8_block', 'fp8_row', 'int4' or 'mxfp4', but is {format!r}")
    allowed = {"int4": (32, 64, 128), "mxfp4": (32,)}.get(format)
    if allowed and (not isinstance(group, int) or group not in allowed):
        raise ValueError(f"quantize: group must be {' or '.join(map(str, allowed))} for {format}, but is {group!r}")
    if allowed and weight.shape[-1] % group:
        raise ValueError(f"quantize: weight's K must be a multiple of the group {group}, but is {weight.shape[-1]}")


def quantize(weight: Tensor, format: Format, group: int = 32) -> QuantizedWeight:
    """Rounds each of the weights [..., N, K] to the nearest that its block's scale allows.

    That scale is the least with which no weight is cut off. int4 has one for each `group` of 32, 64 or 128 weights,
    in their own dtype. The blocks of the other formats are fixed.
    """
    _check(weight, format, group)
    rows = max(1, _WEIGHTS_AT_ONCE // weight.shape[-1] // _FP8_BLOCK) * _FP8_BLOCK
    matrices = weight.detach().reshape(-1, *weight.shape[-2:])
    pieces = [_encode(piece, format, group) for matrix in matrices for piece in matrix.split(rows)]
    codes, scales = (torch.cat(parts) for parts in zip(*pieces, strict=True))
    leading = weight.shape[:-2]
    return QuantizedWeight(format, codes.view(*leading, -1, codes.shape[1]), scales.view(*leading, -1, scales.shape[1]))
