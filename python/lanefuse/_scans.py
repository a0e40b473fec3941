"""Running sums and products."""

import torch
from torch import Tensor

from . import _ops


def scan_operands(op: str, x: Tensor, dtype: torch.dtype | None, out: Tensor | None) -> tuple[Tensor, Tensor | None]:
    """The input and the output, if the op's own choice won't do, that give a result in `dtype` or in out's."""
    if dtype is None:
        narrows = getattr(out, "dtype", None) is torch.int32 and getattr(x, "dtype", None) is torch.int64
        return x.int() if narrows else x, out
    if dtype not in (torch.float32, torch.float16, torch.bfloat16, torch.int32, torch.int64):
        raise ValueError(f"{op}: dtype must be torch's float32, float16, bfloat16, int32 or int64, but is {dtype!r}")
    if isinstance(out, Tensor) and out.dtype != dtype:
        raise ValueError(f"{op}: dtype is {dtype}, but out has dtype {out.dtype}")
    if not hasattr(x, "to"):  # The op refuses it.
        return x, out
    if getattr(x, "dtype", None) is not torch.int32 or dtype is not torch.int64:  # The kernel itself widens int32.
        x = x.to(dtype)
    return x, x.new_empty(x.shape) if out is None and dtype is torch.int32 else out


def cumsum(
    x: Tensor,
    dim: int = -1,
    *,
    exclusive: bool = False,
    reverse: bool = False,
    segment_ids: Tensor | None = None,
    dtype: torch.dtype | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """out[i] = x[0] + … + x[i] along dim. Floats keep their dtype and are summed in float32; integers give int64.

    `exclusive` leaves x[i] out, and `reverse` starts from the end. The sum starts anew wherever `segment_ids`, which
    has an integer for each position, changes. x is a float tensor, int32 or int64; with a `dtype`, any x is converted
    to that first, and the result has it too. `out` may be x itself. An int32 `dtype` or `out` wraps around.
    """
    if dtype is not None or out is not None:
        x, out = scan_operands("cumsum", x, dtype, out)
    if out is None:
        return _ops.cumsum(x, dim, exclusive, reverse, segment_ids)
    _ops.cumsum_out(x, dim, exclusive, reverse, segment_ids, out)
    return out


def cumprod(
    x: Tensor,
    dim: int = -1,
    *,
    exclusive: bool = False,
    reverse: bool = False,
    segment_ids: Tensor | None = None,
    dtype: torch.dtype | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """out[i] = x[0] · … · x[i] along dim, with the options of cumsum.

    A result is right wherever it is in range, even if an earlier one was not. 0 times infinity is NaN.
    """
    if dtype is not None or out is not None:
        x, out = scan_operands("cumprod", x, dtype, out)
    if out is None:
        return _ops.cumprod(x, dim, exclusive, reverse, segment_ids)
    _ops.cumprod_out(x, dim, exclusive, reverse, segment_ids, out)
    return out
