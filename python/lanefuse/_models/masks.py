"""Reads a mask of attention as the options of our op."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from .formula import Unfit


class KeyRanges(NamedTuple):
    causal: bool
    window: int | None
    key_starts: Tensor
    lengths: Tensor


def _read(mask: Tensor) -> KeyRanges | None:
    seen = mask if mask.dtype is torch.bool else mask == 0
    if seen is not mask:
        is_hidden = mask <= torch.finfo(mask.dtype).min
        # Where such a mask hides every key, all of them weigh the same.
        if not (seen | is_hidden).all() or is_hidden.flatten(1).all(1).any():
            return None
    queries, keys = seen.shape[2:]
    slots = torch.arange(keys, device=mask.device)
    is_used = seen.any(2, keepdim=True).any(1, keepdim=True)
    ends = torch.where(is_used, slots + 1, 0).amax(-1, keepdim=True)
    starts = torch.where(is_used, slots, ends).amin(-1, keepdim=True)
    ranges = starts.flatten(), (ends - starts).flatten()
    if torch.equal(seen, ((slots >= starts) & (slots < ends)).expand_as(seen)):
        return KeyRanges(False, None, *ranges)
    window = int(seen[:, :, -1].sum(-1).max())
    own = ends + torch.arange(-queries, 0, device=mask.device)[:, None]
    if window > 0 and torch.equal(seen, ((slots <= own) & (slots >= starts.maximum(own - window + 1))).expand_as(seen)):
        return KeyRanges(True, window, *ranges)
    return None


# A model gives one mask to many layers. Each entry has a copy, since a compiled graph or NumPy can write to a tensor
# without changing its version.
_known = WeakIdKeyDictionary()


def key_ranges(mask: Tensor, shape: tuple[int, int, int, int]) -> KeyRanges:
    """For scores of `shape`. A mask of floats must hold only 0 and the least value. Raises Unfit for any other."""
    if mask.dim() != 4 or any(size not in (1, full) for size, full in zip(mask.shape, shape, strict=True)):
        raise Unfit(f"is given a mask of shape {list(mask.shape)}, for scores of shape {list(shape)}")
    if mask.dtype is not torch.bool and not mask.is_floating_point():
        raise Unfit(f"is given a mask of {mask.dtype}")
    if mask.is_cuda and torch.cuda.is_current_stream_capturing():
        raise Unfit("can't read its mask while a CUDA graph is captured")
    before, sizes, ranges = _known.get(mask, (None, None, None))
    if sizes != shape or not torch.equal(before, mask):
        ranges = _read(mask.expand(shape[0], -1, *shape[2:]))
        _known[mask] = mask.clone(), shape, ranges
    if not isinstance(ranges, KeyRanges):
        raise Unfit("is given a mask that is more than causality, a window and left padding")
    return ranges
