"""Serves a call of one of transformers' attention functions with our op."""

import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.compiler import is_dynamo_compiling

from .._arguments import MOST_HEAD_SIZE, in_autocast_dtype
from .._generated.api import attention
from .._gradients import Gradients, differentiate, register_backward
from .calls import check_plain
from .formula import Unfit
from .masks import KeyRanges, read_mask

AttentionFunction = Callable[..., tuple[Tensor, Tensor | None]]
OwnAttention = Callable[[Tensor, Any], tuple[Tensor, Tensor | None]]
"""The model's own, from queries and their mask."""
_UNDERSTOOD = {"module", "query", "key", "value", "attention_mask", "dropout", "scaling", "is_causal", "kwargs"}


def further_options(function: AttentionFunction) -> tuple[str, ...]:
    """Those that it names and we don't know. It is also passed a model's other arguments, and ignores them."""
    return tuple(name for name in inspect.signature(function).parameters if name not in _UNDERSTOOD)


def refuse_options(names: tuple[str, ...], options: dict[str, Any]) -> None:
    for name in names:
        if options.get(name) is not None and options[name] is not False:
            raise Unfit(f"is given {name}")


def is_causal(module: nn.Module, query: Tensor, options: dict[str, Any]) -> bool:
    """Whether the absence of a mask stands for a causal one, which starts at the first key."""
    asked = options.get("is_causal")
    return bool(query.shape[2] > 1 and (getattr(module, "is_causal", True) if asked is None else asked))


def _positions_in_a_window(query: Tensor, key: Tensor, options: dict[str, Any]) -> Tensor | None:
    """The queries', where the cache may have dropped keys."""
    positions = options.get("position_ids")
    if not options.get("sliding_window") or query.shape[2] == key.shape[2] or type(positions) is not Tensor:
        return None
    has_shape = positions.shape in ((1, query.shape[2]), (len(query), query.shape[2]))
    return positions if has_shape and positions.dtype is torch.int64 and positions.device == query.device else None


def _attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    own: OwnAttention,
    positions: Tensor | None,
    **options: Any,
) -> Tensor:
    ranges, padding = None, None
    if mask is not None:
        ranges, padding = read_mask(mask, (*query.shape[:3], key.shape[2]))
    elif positions is not None and query.shape[2] == 1:
        ranges = KeyRanges(True, key.shape[2], None, None)
    if ranges is not None:
        if positions is not None and ranges.causal:
            ranges = ranges.counted_from(positions[:, 0], query.shape[2], key)
        options |= ranges._asdict()
    try:
        out = attention(query.transpose(1, 2), key.transpose(1, 2), value.transpose(1, 2), **options)
    except ValueError as error:  # An op refuses before it writes.
        raise Unfit(f"is given what we refuse: {error}") from error
    if mask is None or padding is None:
        return out
    # No real token sees right padding, but its own results must stay what they were.
    first = query.shape[2] - padding.shape[1]
    theirs = own(query[:, :, first:], mask[:, :, first:])[0].to(out.dtype)
    return out.slice_scatter(torch.where(padding[:, :, None, None], theirs, out[:, first:]), 1, first)


def _by_torch(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, scale: float | None) -> Tensor:
    return nn.functional.scaled_dot_product_attention(query, key, value, mask, scale=scale, enable_gqa=True).transpose(
        1, 2
    )


@torch.library.custom_op("lanefuse::_masked_attention", mutates_args=())
def _attend_when_run(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor, scale: float | None, blame: str
) -> Tensor:
    """For a compiled graph, which knows its mask only when it runs. With someone to blame, it doesn't fall back."""

    def own(query: Tensor, mask: Tensor) -> tuple[Tensor, None]:
        return _by_torch(query, key, value, mask, scale), None

    try:
        return _attend(query, key, value, mask, own, None, scale=scale)
    except Unfit as reason:
        if blame:
            raise RuntimeError(f"{blame} {reason}") from None
    return _by_torch(query, key, value, mask, scale).contiguous()


_attend_when_run.register_fake(lambda query, *_: query.new_empty(query.transpose(1, 2).shape))


def _backward(grad: Tensor, query: Tensor, key: Tensor, value: Tensor, mask: Tensor, scale: float | None) -> Gradients:
    return differentiate(
        lambda **all: _by_torch(**all, mask=mask, scale=scale), grad, query=query, key=key, value=value
    )


register_backward(_attend_when_run, "lanefuse::attention", _backward)


def serve(
    module: nn.Module,
    tensors: tuple[Tensor, Tensor, Tensor],
    mask: Tensor | None,
    options: dict[str, Any],
    own: OwnAttention,
    *,
    softcap: float | None = None,
    sinks: Tensor | None = None,
    blame: str = "",
) -> Tensor:
    """From [B, heads, T, D] to [B, T, heads, D]. Raises Unfit, before it computes anything, if our op can't."""
    if not all(isinstance(each, Tensor) and each.dim() == 4 for each in (*tensors, *([] if mask is None else [mask]))):
        raise Unfit("is given other than tensors of four dimensions")
    check_plain((*tensors, mask, sinks))
    query, key, value = tensors
    if mask is not None and mask.requires_grad and torch.is_grad_enabled():
        raise Unfit("is given a mask that needs gradients")
    if options.get("dropout"):
        raise Unfit("has dropout")
    if torch.float64 in (query.dtype, key.dtype, value.dtype):
        raise Unfit("is given float64")
    query, key, value = in_autocast_dtype(*tensors)
    if (
        query.shape[3] > MOST_HEAD_SIZE
        or value.shape != key.shape
        or query.shape[0] != key.shape[0]
        or key.shape[2] == 0
    ):
        raise Unfit(f"is given shapes {list(query.shape)}, {list(key.shape)} and {list(value.shape)}")
    scale = options.get("scaling")
    if scale is not None and not isinstance(scale, int | float):
        raise Unfit(f"is given a {type(scale).__name__} as its scale")
    if mask is not None and is_dynamo_compiling():
        if softcap is not None or sinks is not None:
            raise Unfit("is compiled with a mask, and a soft cap or sinks")
        attended: Tensor = _attend_when_run(query, key, value, mask, scale, blame)
        return attended
    causal = mask is None and is_causal(module, query, options)
    if causal and key.shape[2] < query.shape[2]:
        raise Unfit("is given fewer keys than causal queries")
    if causal:  # The rest is an empty static cache.
        key, value = key[:, :, : query.shape[2]], value[:, :, : query.shape[2]]
    positions = _positions_in_a_window(query, key, options)
    return _attend(query, key, value, mask, own, positions, causal=causal, scale=scale, softcap=softcap, sinks=sinks)
