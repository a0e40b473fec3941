"""Serves a call of one of transformers' attention functions with our op."""

import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.compiler import is_dynamo_compiling

from .._arguments import in_autocast_dtype
from .._generated.api import attention
from .._gradients import Gradients, differentiate, register_backward
from .calls import check_plain
from .formula import Unfit
from .masks import key_ranges

AttentionFunction = Callable[..., tuple[Tensor, Tensor | None]]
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


def _attend(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, **options: Any) -> Tensor:
    if mask is not None:
        options |= key_ranges(mask, (*query.shape[:3], key.shape[2]))._asdict()
    try:
        return attention(query.transpose(1, 2), key.transpose(1, 2), value.transpose(1, 2), **options)
    except ValueError as error:  # An op refuses before it writes.
        raise Unfit(f"is given what we refuse: {error}") from error


def _by_torch(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, scale: float | None) -> Tensor:
    return nn.functional.scaled_dot_product_attention(query, key, value, mask, scale=scale, enable_gqa=True).transpose(
        1, 2
    )


@torch.library.custom_op("lanefuse::_masked_attention", mutates_args=())
def _attend_when_run(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor, scale: float | None, blame: str
) -> Tensor:
    """For a compiled graph, which knows its mask only when it runs. With someone to blame, it doesn't fall back."""
    try:
        return _attend(query, key, value, mask, scale=scale)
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
    if query.shape[3] > 256 or value.shape != key.shape or query.shape[0] != key.shape[0] or key.shape[2] == 0:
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
    return _attend(query, key, value, mask, causal=causal, scale=scale, softcap=softcap, sinks=sinks)
