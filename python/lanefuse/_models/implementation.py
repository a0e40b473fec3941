"""The attention function and the mask function of attn_implementation="lanefuse"."""

import functools
import sys
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import eager_mask, sdpa_mask

from .attention import further_options, is_causal, refuse_options, serve
from .formula import Unfit


class _Support(NamedTuple):
    """What the models of one source file say of their attention."""

    sdpa: bool
    """It is SDPA's, so they take boolean masks, and none for a causal one."""
    kernels: bool
    """The arguments of the attention function say all that it computes."""
    unknown: tuple[str, ...]


@functools.cache
def _find_support(file: str) -> _Support:
    names = vars(sys.modules[file]) if file in sys.modules else {}
    models = [each for each in names.values() if isinstance(each, type) and issubclass(each, PreTrainedModel)]
    models = [each for each in models if each.__module__ == file]
    is_pluggable = bool(models) and "ALL_ATTENTION_FUNCTIONS" in names
    functions = (sdpa_attention_forward, names.get("eager_attention_forward", sdpa_attention_forward))
    unknown = {"cache", "output_attentions", *(name for each in functions for name in further_options(each))}
    return _Support(
        is_pluggable and all(each._supports_sdpa for each in models),
        is_pluggable and all(each._supports_sdpa or each._supports_flash_attn for each in models),
        tuple(sorted(unknown - {"softcap", "s_aux"})),
    )


@torch.compiler.assume_constant_result  # type: ignore[misc]
def _support(file: str) -> tuple[bool, bool, tuple[str, ...]]:
    sdpa, kernels, unknown = _find_support(file)
    return sdpa, kernels, unknown


def make_mask(*args: Any, config: Any = None, **kwargs: Any) -> Any:
    """A model that adds its mask to the scores itself would silently misread a boolean one."""
    takes_sdpa_masks, _, _ = _support(type(config).__module__.replace("configuration_", "modeling_"))
    return (sdpa_mask if takes_sdpa_masks else eager_mask)(*args, config=config, **kwargs)


def attend(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, attention_mask: Tensor | None, **options: Any
) -> tuple[Tensor, Tensor | None]:
    file = type(module).__module__
    has_sdpa, has_kernels, unknown = _support(file)
    softcap, sinks = options.get("softcap"), options.get("s_aux")
    try:
        refuse_options(unknown, options)
        if has_kernels:
            return serve(module, (query, key, value), attention_mask, options, softcap=softcap, sinks=sinks), None
    except Unfit:
        pass
    eager = getattr(sys.modules.get(file), "eager_attention_forward", None)
    needs_eager = not has_sdpa or softcap is not None or sinks is not None or options.get("output_attentions")
    if eager is None and sinks is not None:
        raise ValueError(f'attn_implementation="lanefuse" has nothing to fall back on for {type(module).__name__}')
    if eager is None or not needs_eager:
        return sdpa_attention_forward(module, query, key, value, attention_mask, **options)
    if attention_mask is None and has_sdpa and is_causal(module, query, options):
        attention_mask = query.new_ones(1, 1, query.shape[2], key.shape[2], dtype=torch.bool).tril()
    if attention_mask is not None and attention_mask.dtype is torch.bool:
        attention_mask = torch.where(attention_mask, query.new_zeros(()), torch.finfo(query.dtype).min)
    attended: tuple[Tensor, Tensor | None] = eager(module, query, key, value, attention_mask, **options)
    return attended
