"""What config.json says about a model. The families differ only here, and in the names of their tensors."""

import dataclasses
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import torch

from .._arguments import MOST_HEAD_SIZE
from .options import Options
from .rope import Rope, read_rope

Activation = Literal["silu", "gelu", "gelu_tanh"]
_ACTIVATIONS: dict[str, Activation] = {
    "silu": "silu",
    "swish": "silu",
    "gelu": "gelu",
    "gelu_new": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
}
DTYPES = {"float32": torch.float32, "float16": torch.float16, "bfloat16": torch.bfloat16}
_FULL, _SLIDING = "full_attention", "sliding_attention"
# They describe the file, training or another program's way to run the model, and change no logit.
_HARMLESS = (
    *("_*", "*_version", "*_token_id", "unsloth_*", "transformers.js_config", "is_llama_config", "model_name"),
    *("*_dropout", "initializer_range", "pretraining_tp", "router_aux_loss_coef", "gradient_checkpointing"),
    *("use_cache", "output_*", "return_dict", "id2label", "label2id", "chunk_size_feed_forward", "max_sequence_length"),
    *("max_length", "min_length", "do_sample", "temperature", "top_k", "top_p", "typical_p", "*_penalty", "num_beam*"),
)


@dataclasses.dataclass
class Routing:
    experts: int
    top_k: int
    width: int
    renormalize: bool
    dense_layers: frozenset[int] = frozenset()
    gpt_oss_limit: float | None = None
    """With it, the experts are gpt-oss's: biased, interleaved and clamped."""


@dataclasses.dataclass
class Config:
    vocabulary: int
    hidden_size: int
    mlp_width: int
    heads: int
    kv_heads: int
    head_size: int
    windows: list[int | None]
    """For each layer."""
    eps: float
    activation: Activation
    rope: Rope
    is_tied: bool
    dtype: torch.dtype | None
    has_qkv_bias: bool = False
    has_out_bias: bool = False
    has_mlp_bias: bool = False
    has_qk_norm: bool = False
    has_sinks: bool = False
    routing: Routing | None = None
    embedding_factor: float = 1.0
    attention_scale: float | None = None
    residual_factor: float = 1.0
    logits_factor: float = 1.0


def _read_windows(config: Config, options: Options, window: int | None, slides: Callable[[int], bool]) -> None:
    usual = [_SLIDING if window and slides(layer) else _FULL for layer in range(len(config.windows))]
    kinds = options.choices("layer_types", *((_FULL, _SLIDING) if window else (_FULL,)), default=usual)
    config.windows = [window if kind == _SLIDING else None for kind in kinds]


def _qwen_window(options: Options) -> int | None:
    window = options.count("sliding_window", 0)
    return window or None if options.flag("use_sliding_window") else None


def _routing(options: Options, width: int, renormalize: bool = True) -> Routing:
    experts = options.count("num_experts" if "num_experts" in options else "num_local_experts")
    options.only("num_local_experts", experts)
    top_k = options.count("num_experts_per_tok")
    if top_k > experts:
        options.refuse("num_experts_per_tok", f"at most the {experts} experts")
    return Routing(experts, top_k, width, renormalize)


def _llama(config: Config, options: Options) -> None:
    config.has_qkv_bias = config.has_out_bias = options.flag("attention_bias")
    config.has_mlp_bias = options.flag("mlp_bias")


def _qwen2(config: Config, options: Options) -> None:
    config.has_qkv_bias = True
    first = options.count("max_window_layers", 28, least=0)
    _read_windows(config, options, _qwen_window(options), lambda layer: layer >= first)


def _qwen3(config: Config, options: Options) -> None:
    _qwen2(config, options)
    config.has_qkv_bias = config.has_out_bias = options.flag("attention_bias")
    config.has_qk_norm = True
    options.only("use_qk_norm", True)
    options.only("shared_expert_intermediate_size", 0)


def _qwen3_moe(config: Config, options: Options) -> None:
    _qwen3(config, options)
    config.windows = [_qwen_window(options)] * len(config.windows)
    config.routing = _routing(options, options.count("moe_intermediate_size"), options.flag("norm_topk_prob"))
    step = options.count("decoder_sparse_step", 1)
    between = [layer for layer in range(len(config.windows)) if (layer + 1) % step]
    config.routing.dense_layers = frozenset(between + options.integers("mlp_only_layers"))


def _granite_moe(config: Config, options: Options) -> None:
    config.has_qkv_bias = config.has_out_bias = options.flag("attention_bias")
    config.routing = _routing(options, config.mlp_width)
    config.embedding_factor = options.number("embedding_multiplier", 1)
    config.attention_scale = options.number("attention_multiplier", 1)
    config.residual_factor = options.number("residual_multiplier", 1)
    config.logits_factor = 1 / options.number("logits_scaling", 1)


def _gpt_oss(config: Config, options: Options) -> None:
    config.has_qkv_bias = config.has_out_bias = options.flag("attention_bias", True)
    config.has_sinks = True
    _read_windows(config, options, options.count("sliding_window", 128), lambda layer: layer % 2 == 0)
    config.routing = _routing(options, config.mlp_width)
    config.routing.gpt_oss_limit = options.number("swiglu_limit", 7)
    options.only("hidden_act", "silu")
    options.only("swiglu_alpha", 1.702)
    options.only("experts_per_token", config.routing.top_k)
    options.count("initial_context_length", 0)  # RoPE's own options repeat it.


class _Family(NamedTuple):
    """With transformers' defaults, where they differ."""

    architecture: str
    read: Callable[[Config, Options], None]
    context: int
    head_size: int = 0
    eps: float = 1e-6
    rope_base: float = 10000
    rope: dict[str, Any] | None = None


_GPT_OSS_ROPE = {"rope_type": "yarn", "factor": 32, "truncate": False, "original_max_position_embeddings": 4096}
_FAMILIES = {
    "llama": _Family("LlamaForCausalLM", _llama, 2048),
    "qwen2": _Family("Qwen2ForCausalLM", _qwen2, 32768),
    "qwen3": _Family("Qwen3ForCausalLM", _qwen3, 32768, head_size=128),
    "qwen3_moe": _Family("Qwen3MoeForCausalLM", _qwen3_moe, 32768),
    "granitemoe": _Family("GraniteMoeForCausalLM", _granite_moe, 2048),
    "gpt_oss": _Family("GptOssForCausalLM", _gpt_oss, 131072, 64, 1e-5, 150000, _GPT_OSS_ROPE),
}


def _read_heads(options: Options, family: _Family) -> tuple[int, int, int]:
    heads = options.count("num_attention_heads")
    kv_heads = options.count("num_key_value_heads", heads)
    size = options.count("head_dim", family.head_size or options.count("hidden_size") // heads)
    if heads % kv_heads:
        options.refuse("num_key_value_heads", f"a divisor of the {heads} heads")
    if size % 2 or not 0 < size <= MOST_HEAD_SIZE:
        raise ValueError(f"Decoder: head_dim must be even and from 2 to {MOST_HEAD_SIZE}, but is {size}")
    return heads, kv_heads, size


def read_config(options: Options) -> Config:
    """Refuses each option that neither this nor the caller before it has read."""
    family = _FAMILIES[options.choice("model_type", *_FAMILIES)]
    options.only("architectures", [family.architecture])
    options.only("partial_rotary_factor", 1)
    options.only("is_causal", True)
    heads, kv_heads, head_size = _read_heads(options, family)
    scalings = options.inner("rope_scaling"), options.inner("rope_parameters", family.rope)
    base, context = (
        options.number("rope_theta", family.rope_base, 1),
        options.count("max_position_embeddings", family.context),
    )
    dtype = options.choice("dtype", *DTYPES, default=options.choice("torch_dtype", *DTYPES, default=None))
    config = Config(
        vocabulary=options.count("vocab_size"),
        hidden_size=options.count("hidden_size"),
        mlp_width=options.count("intermediate_size"),
        heads=heads,
        kv_heads=kv_heads,
        head_size=head_size,
        windows=[None] * options.count("num_hidden_layers"),
        eps=options.number("rms_norm_eps", family.eps),
        activation=_ACTIVATIONS[options.choice("hidden_act", *_ACTIVATIONS, default="silu")],
        rope=read_rope(scalings[0] if scalings[0].names() else scalings[1], head_size, base, context),
        is_tied=options.flag("tie_word_embeddings"),
        dtype=DTYPES.get(dtype),
    )
    family.read(config, options)
    options.only("layer_types", [_SLIDING if window else _FULL for window in config.windows])
    options.refuse_unread(*_HARMLESS)
    return config
