"""Running sums and products."""

from torch import Tensor

from . import _ops


def cumsum(
    x: Tensor,
    dim: int = -1,
    *,
    exclusive: bool = False,
    reverse: bool = False,
    segment_ids: Tensor | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """out[i] = x[0] + … + x[i] along dim, in x's dtype: a float one, int32 or int64. Floats are summed in float32.

    `exclusive` leaves x[i] out, and `reverse` starts from the end. The sum starts anew wherever `segment_ids`, which
    has an integer for each position, changes. `out` may be x itself.
    """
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
    out: Tensor | None = None,
) -> Tensor:
    """out[i] = x[0] · … · x[i] along dim, with the options of cumsum. A zero stays zero, even past an overflow."""
    if out is None:
        return _ops.cumprod(x, dim, exclusive, reverse, segment_ids)
    _ops.cumprod_out(x, dim, exclusive, reverse, segment_ids, out)
    return out
