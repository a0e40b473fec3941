"""Reads a mask of attention as the options of our op."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from .formula import Unfit


class KeyRanges(NamedTuple):
    causal: bool
    window: int | None
    key_starts: Tensor | None
    lengths: Tensor | None

    def counted_from(self, first_positions: Tensor, queries: int, key: Tensor) -> "KeyRanges":
        """The order of the sums follows the positions, of which a cache drops those that have left the window."""
        starts = first_positions.new_zeros(len(key)) if self.key_starts is None else self.key_starts
        ends = starts + (key.shape[2] if self.lengths is None else self.lengths)
        is_full = ends - queries + 1 - starts >= (self.window or 0)  # Then no query sees an earlier key.
        starts = torch.where(is_full, starts.minimum(ends - queries - first_positions), starts)
        return self._replace(key_starts=starts, lengths=ends - starts)


class Reading(NamedTuple):
    ranges: KeyRanges
    padding: Tensor | None = None
    """Which of the last queries lie past their sequence's end, as [B, queries]. The ranges don't hold for those."""


def _key_ranges(causal: bool, window: int | None, starts: Tensor, ends: Tensor, keys: int) -> KeyRanges:
    if not starts.any() and (ends == keys).all():  # The backward is then one call for all sequences.
        return KeyRanges(causal, window, None, None)
    return KeyRanges(causal, window, starts.flatten(), (ends - starts).flatten())


def _read(mask: Tensor) -> Reading | None:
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
    is_decoding = queries == 1 and is_used.any()  # That counts as causal, so that it has a window.
    if not is_decoding and torch.equal(seen, ((slots >= starts) & (slots < ends)).expand_as(seen)):
        return Reading(_key_ranges(False, None, starts, ends, keys))
    # A query that is no padding sees its own key last, which tells where the queries end.
    is_any_seen, first_seen = seen[:, :1].view(torch.uint8).max(-1, keepdim=True)
    counts = seen[:, :1].sum(-1, keepdim=True, dtype=torch.int32)
    before_end = torch.arange(-queries, 0, device=mask.device)[:, None]
    padded_ends = (is_any_seen * (first_seen + counts - 1 - before_end)).amax(2, keepdim=True).clamp(max=keys)
    own = padded_ends + before_end
    window = int((is_any_seen * (own + 1 - first_seen)).max())
    expected = (slots <= own.minimum(ends - 1)) & (slots >= starts.maximum(own - window + 1))
    if window == 0 or not torch.equal(seen, expected.expand_as(seen)):
        return None
    padded = int((padded_ends - ends).max())
    ranges = _key_ranges(True, window, starts, padded_ends, keys)
    return Reading(ranges, (own >= ends)[:, 0, -padded:, 0] if padded else None)


# A model gives one mask to many layers. Each entry has a copy, since a compiled graph or NumPy can write to a tensor
# without changing its version.
_known = WeakIdKeyDictionary()


def read_mask(mask: Tensor, shape: tuple[int, int, int, int]) -> Reading:
    """For scores of `shape`. A mask of floats must hold only 0 and the least value. Raises Unfit for any other."""
    if mask.dim() != 4 or any(size not in (1, full) for size, full in zip(mask.shape, shape, strict=True)):
        raise Unfit(f"is given a mask of shape {list(mask.shape)}, for scores of shape {list(shape)}")
    if mask.dtype is not torch.bool and not mask.is_floating_point():
        raise Unfit(f"is given a mask of {mask.dtype}")
    if mask.is_cuda and torch.cuda.is_current_stream_capturing():
        raise Unfit("can't read its mask while a CUDA graph is captured")
    before, sizes, reading = _known.get(mask, (None, None, None))
    if sizes != shape or not torch.equal(before, mask):
        reading = _read(mask.expand(shape[0], -1, *shape[2:]))
        _known[mask] = mask.clone(), shape, reading
    if not isinstance(reading, Reading):
        raise Unfit("is given a mask that is more than causality, a window and padding")
    return reading
