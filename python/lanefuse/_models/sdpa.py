"""Sends the attention of single modules to our op.

A module of transformers looks up its attention function by name, and passes itself to it. So the function that is
registered as "sdpa" is wrapped once, and the wrapper changes nothing for a module that doesn't bear our mark.
"""

import functools
import inspect
import sys
from typing import Any

import torch
from torch import Tensor, nn
from torch.torch_version import TorchVersion

from .attention import AttentionFunction, further_options, refuse_options, serve
from .formula import Unfit
from .plans import options_and_weights
from .side_effects import OutsideWatcher
from .stand_in import Path, Reader

OLDEST_TRANSFORMERS = "5.7"
_MARK = "_lanefuse_attention"


class _Mark:
    def __init__(self, strict: bool) -> None:
        self.strict = strict
        _wrap_sdpa()

    def __reduce__(self) -> tuple[Any, ...]:
        return _Mark, (self.strict,)  # So that a process which loads a pickle gets the wrapper.


class _OwnAttention:
    """Our op stands for transformers' function only while that calls what it was shipped with."""

    def examine(self, reader: Reader, situation: Any) -> tuple[tuple[Path | None, ...], None]:
        from transformers.integrations.sdpa_attention import sdpa_attention_forward

        OutsideWatcher(reader.read, allows_replacements=False).check_value("sdpa", sdpa_attention_forward)
        attend = nn.functional.scaled_dot_product_attention
        if isinstance(attend, functools.partial) or hasattr(attend, "__wrapped__"):
            raise Unfit("runs a wrapper of torch.nn.functional.scaled_dot_product_attention")
        return (), None


_OWN_ATTENTION = _OwnAttention()


def _wrapped(own: AttentionFunction) -> AttentionFunction:
    unknown = (*further_options(own), "softcap", "cache")

    def sdpa(
        module: nn.Module, query: Tensor, key: Tensor, value: Tensor, attention_mask: Any, *args: Any, **kwargs: Any
    ) -> tuple[Tensor, Tensor | None]:
        def by_own(query: Tensor, mask: Any) -> tuple[Tensor, Tensor | None]:
            return own(module, query, key, value, mask, *args, **kwargs)

        mark = getattr(module, _MARK, None)
        if mark is not None:
            blame = f"patch(strict=True): {type(module).__name__}" if mark.strict else ""
            try:
                options_and_weights(_OWN_ATTENTION, module, ())
                refuse_options(unknown, kwargs)
                if args or getattr(attention_mask, "dtype", torch.bool) is not torch.bool:
                    raise Unfit("is given options by position, or a mask that is not boolean")
                return serve(module, (query, key, value), attention_mask, kwargs, by_own, blame=blame), None
            except Unfit as reason:
                if blame:
                    raise RuntimeError(f"{blame} {reason.args[0]}") from None
        return by_own(query, attention_mask)

    return sdpa


def _wrap_sdpa() -> None:
    from transformers import AttentionInterface
    from transformers.integrations.sdpa_attention import sdpa_attention_forward

    if AttentionInterface()["sdpa"] is sdpa_attention_forward:
        AttentionInterface.register("sdpa", _wrapped(sdpa_attention_forward))


def looks_up_attention(module: nn.Module) -> bool:
    code = getattr(inspect.unwrap(getattr(type(module), "forward", None)), "__code__", None)  # type: ignore[arg-type]
    return code is not None and "ALL_ATTENTION_FUNCTIONS" in code.co_names and "transformers" in sys.modules


def obstacle_to_marking(module: nn.Module) -> str | None:
    import transformers

    if TorchVersion(transformers.__version__) < OLDEST_TRANSFORMERS:
        return f"needs transformers {OLDEST_TRANSFORMERS} or later"
    name = getattr(getattr(module, "config", None), "_attn_implementation", None)
    if name != "sdpa":
        return f'has attn_implementation={name!r}, where patch takes only "sdpa"'
    registered = transformers.modeling_utils.ALL_ATTENTION_FUNCTIONS["sdpa"]
    if getattr(registered, "__module__", None) not in (__name__, "transformers.integrations.sdpa_attention"):
        return 'runs a function that was registered over "sdpa"'
    try:
        options_and_weights(_OWN_ATTENTION, module, ())
    except Unfit as reason:
        return str(reason)
    return None


def is_marked(module: nn.Module) -> bool:
    return _MARK in vars(module)


def mark(module: nn.Module, strict: bool) -> None:
    vars(module)[_MARK] = _Mark(strict)


def unmark(module: nn.Module) -> None:
    vars(module).pop(_MARK, None)
