"""The attention function and the mask function of attn_implementation="lanefuse"."""

import functools
import sys
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import eager_mask, sdpa_mask

from .attention import AttentionFunction, further_options, is_causal, refuse_options, serve
from .formula import Unfit

# The source file of the models; whether their attention is SDPA's; whether the arguments of the attention function
# say all that it computes; and those arguments that we don't know. The compiler takes only a plain tuple.
_Support = tuple[str, bool, bool, tuple[str, ...]]


def _models_in(file: str) -> list[type[PreTrainedModel]]:
    """There are none unless they look up their attention by name."""
    names = vars(sys.modules[file]) if file in sys.modules else {}
    classes = [each for each in names.values() if isinstance(each, type) and each.__module__ == file]
    return [each for each in classes if issubclass(each, PreTrainedModel) and "ALL_ATTENTION_FUNCTIONS" in names]


@functools.cache
def _find_support(kind: type, config: type) -> _Support:
    files = (each.__module__.replace("configuration_", "modeling_") for each in kind.__mro__)
    file = next((each for each in files if _models_in(each)), "")
    models = [each for each in _models_in(file) if each.config_class is config] or _models_in(file)
    eager = getattr(sys.modules.get(file), "eager_attention_forward", sdpa_attention_forward)
    unknown = {"cache", "output_attentions", *further_options(sdpa_attention_forward), *further_options(eager)}
    return (
        file,
        bool(models) and all(each._supports_sdpa for each in models),
        bool(models) and all(each._supports_sdpa or each._supports_flash_attn for each in models),
        tuple(sorted(unknown - {"softcap", "s_aux"})),
    )


@torch.compiler.assume_constant_result  # type: ignore[misc]
def _support(kind: type, config: type) -> _Support:
    """For the class of a module or of a config."""
    return _find_support(kind, config)


def make_mask(*, config: Any = None, **options: Any) -> Any:
    _, has_sdpa, _, _ = _support(type(config), type(config))
    if not has_sdpa:  # A model that adds its mask to the scores itself would silently misread a boolean one.
        return eager_mask(config=config, **options)
    # So no mask always means that the queries are the last positions. Some models drop the first queries.
    if options["q_length"] != options["kv_length"] and options["q_length"] != 1:
        options["allow_is_causal_skip"] = False
    return sdpa_mask(config=config, **options)


def _causal_mask(query: Tensor, key: Tensor) -> Tensor:
    queries, keys = query.shape[2], key.shape[2]
    return query.new_ones(1, 1, queries, keys, dtype=torch.bool).tril(keys - queries)


def attend(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, attention_mask: Tensor | None, **options: Any
) -> tuple[Tensor, Tensor | None]:
    file, has_sdpa, has_kernels, unknown = _support(type(module), type(getattr(module, "config", None)))
    if options.get("block_indices") is not None:  # Such a model makes its mask only for transformers' own names.
        raise ValueError(f'attn_implementation="lanefuse" can\'t run the sparse attention of {type(module).__name__}')
    implies_mask = attention_mask is None and has_sdpa and is_causal(module, query, options)
    if implies_mask and query.shape[2] != key.shape[2]:
        attention_mask = _causal_mask(query, key)
    softcap, sinks = options.get("softcap"), options.get("s_aux")

    def own(query: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor | None]:
        eager: AttentionFunction | None = getattr(sys.modules.get(file), "eager_attention_forward", None)
        needs_eager = not has_sdpa or softcap is not None or sinks is not None or options.get("output_attentions")
        if eager is None and sinks is not None:
            raise ValueError(f'attn_implementation="lanefuse" has nothing to fall back on for {type(module).__name__}')
        if eager is None or not needs_eager:
            return sdpa_attention_forward(module, query, key, value, mask, **options)
        if implies_mask:
            mask = _causal_mask(query, key)
        if mask is not None and mask.dtype is torch.bool:
            mask = torch.where(mask, query.new_zeros(()), torch.finfo(query.dtype).min)
        return eager(module, query, key, value, mask, **options)

    try:
        refuse_options(unknown, options)
        if has_kernels:
            return serve(module, (query, key, value), attention_mask, options, own, softcap=softcap, sinks=sinks), None
    except Unfit:
        pass
    return own(query, attention_mask)
