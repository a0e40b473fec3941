"""The gradients of attention, by torch: from its own attention where that can say the call, and else in chunks."""

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from .._generated import ops
from .._gradients import Gradients, differentiate

_SCORES_AT_ONCE = 1 << 24


class _Options(NamedTuple):
    causal: bool
    scale: float
    window: int | None
    softcap: float | None
    sinks: Tensor | None

    def first_key_of(self, position: int) -> int:
        return 0 if self.window is None else max(0, position + 1 - self.window)


def _by_torch(q: Tensor, k: Tensor, v: Tensor, options: _Options) -> Tensor:
    q, k, v = (each.transpose(1, 2) for each in (q, k, v))
    flags: Any = dict(is_causal=options.causal, scale=options.scale, enable_gqa=q.shape[1] != k.shape[1])
    return F.scaled_dot_product_attention(q, k, v, **flags).transpose(1, 2)


def _written_out(q: Tensor, k: Tensor, v: Tensor, options: _Options, sinks: Tensor | None = None) -> Tensor:
    """The queries are the last positions, and each sees some key."""
    queries, keys = q.shape[1], k.shape[1]
    scores = torch.einsum("btghd,bsgd->bghts", q.unflatten(2, (k.shape[2], -1)), k) * options.scale
    if options.softcap is not None:
        scores = options.softcap * torch.tanh(scores / options.softcap)
    if options.causal:
        back = torch.arange(keys - queries, keys, device=q.device)[:, None] - torch.arange(keys, device=q.device)
        scores = scores.masked_fill((back < 0) | (back >= (options.window or keys)), -torch.inf)
    if sinks is not None:
        scores = torch.cat([scores, sinks.view(k.shape[2], -1, 1, 1).expand(*scores.shape[:-1], 1)], -1)
    return torch.einsum("bghts,bsgd->btghd", scores.softmax(-1)[..., :keys], v).flatten(2, 3)


def _of_dense(grad: Tensor, q: Tensor, k: Tensor, v: Tensor, options: _Options) -> dict[str, Tensor]:
    """For sequences of one length."""
    queries, keys = q.shape[1], k.shape[1]
    has_plain_mask = not options.causal or (queries == keys and options.first_key_of(keys - 1) == 0)
    is_empty = q.numel() == 0 or keys == 0
    if has_plain_mask and options.softcap is None and options.sinks is None and options.scale > 0 and not is_empty:
        return differentiate(lambda q, k, v: _by_torch(q, k, v, options), grad, q=q, k=k, v=v)

    wholes = dict(q=q, k=k, v=v) | ({} if options.sinks is None else {"sinks": options.sinks})
    totals = {name: each.new_zeros(each.shape, dtype=torch.float32) for name, each in wholes.items()}
    step = max(1, _SCORES_AT_ONCE // max(1, q.shape[0] * q.shape[2] * keys))
    for start in () if is_empty else range(max(0, queries - keys) if options.causal else 0, queries, step):
        stop = min(start + step, queries)
        seen = slice(options.first_key_of(keys - queries + start), keys - queries + stop if options.causal else keys)
        places: dict[str, Any] = dict(q=(slice(None), slice(start, stop)), k=(slice(None), seen), sinks=...)
        places["v"] = places["k"]
        parts = {name: each[places[name]].float() for name, each in wholes.items()}
        found = differentiate(lambda **all: _written_out(**all, options=options), grad[places["q"]].float(), **parts)
        for name, each in found.items():
            totals[name][places[name]] += each
    return totals


@torch.library.custom_op("lanefuse::_attention_gradients", mutates_args=())
def _attention_gradients(
    grad: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    causal: bool,
    scale: float | None,
    window: int | None,
    softcap: float | None,
    sinks: Tensor | None,
    lengths: Tensor | None,
    page_table: Tensor | None,
    query_starts: Tensor | None,
    key_starts: Tensor | None,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Those of q, k, v and the sinks. With lengths, pages or starts, it waits for a GPU to read them."""
    options = _Options(causal, max(1, q.shape[-1]) ** -0.5 if scale is None else scale, window, softcap, sinks)
    dsinks = q.new_zeros(q.shape[-2], dtype=torch.float32)
    if lengths is None and page_table is None and query_starts is None and key_starts is None:
        found = _of_dense(grad, q, k, v, options)
        dq, dk, dv = (found[name].to(q.dtype).contiguous() for name in "qkv")
        return dq, dk, dv, found.get("sinks", dsinks)

    batch, page_size = len(k if page_table is None else page_table), k.shape[1]
    slots = page_size * (1 if page_table is None else page_table.shape[1])
    firsts = [0] * batch if key_starts is None else key_starts.tolist()
    counts = [slots - first for first in firsts] if lengths is None else lengths.tolist()
    bounds = None if query_starts is None else query_starts.tolist()
    # Sequences may share a page, so the keys' gradients are added up.
    dq, dk, dv = q.new_zeros(q.shape), *(k.new_zeros(k.shape, dtype=torch.float32) for _ in range(2))
    for index, (first, count) in enumerate(zip(firsts, counts, strict=True)):
        own: Any = index if bounds is None else slice(bounds[index], bounds[index + 1])
        if len(q[own]) == 0:
            continue
        if first + options.first_key_of(count - len(q[own])) < 0 or not 0 <= count <= slots - first:
            dq[own] = torch.nan  # As the forward's result was, on a GPU.
            continue
        seen = torch.arange(first + options.first_key_of(count - len(q[own])), first + count, device=q.device)
        pages = torch.full_like(seen, index) if page_table is None else page_table[index, seen // page_size].long()
        if page_table is not None and bool(((pages < 0) | (pages >= len(k))).any()):
            dq[own] = torch.nan
            continue
        place = pages, seen % page_size
        found = _of_dense(grad[own][None], q[own][None], k[place][None], v[place][None], options)
        dq[own] = found["q"][0]
        dk.index_put_(place, found["k"][0].float(), accumulate=True)
        dv.index_put_(place, found["v"][0].float(), accumulate=True)
        dsinks += found.get("sinks", 0)
    return dq, dk.to(k.dtype), dv.to(v.dtype), dsinks


@_attention_gradients.register_fake
def _(grad: Tensor, q: Tensor, k: Tensor, v: Tensor, *_: object) -> tuple[Tensor, ...]:
    return *(each.new_empty(each.shape) for each in (q, k, v)), q.new_empty(q.shape[-2], dtype=torch.float32)


@ops.attention.register_backward
def _(grad: Tensor, **given: Any) -> Gradients:
    return dict(zip(("q", "k", "v", "sinks"), _attention_gradients(grad, *given.values()), strict=True))
