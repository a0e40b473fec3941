"""A tiny checkpoint of each family that Decoder reads, saved by transformers, with the RoPE of the real one."""

import json
import zlib

import torch
import transformers
from safetensors.torch import load_file, save_file

SIZES = dict(
    vocab_size=203,
    hidden_size=128,
    intermediate_size=96,
    num_hidden_layers=2,
    num_attention_heads=4,
    num_key_value_heads=2,
    max_position_embeddings=32768,
    bos_token_id=None,
    eos_token_id=None,
)
LLAMA3 = dict(rope_type="llama3", factor=8.0, low_freq_factor=1.0, high_freq_factor=4.0, rope_theta=5e5)
QWEN_YARN = dict(rope_type="yarn", factor=4.0, original_max_position_embeddings=32768, rope_theta=1e6)
FAMILIES = {
    "llama": dict(head_dim=64, rope_parameters=LLAMA3 | dict(original_max_position_embeddings=8192)),
    "qwen2": dict(use_sliding_window=True, sliding_window=40, max_window_layers=1, tie_word_embeddings=True),
    "qwen3": dict(rope_parameters=QWEN_YARN, max_position_embeddings=131072),
    "qwen3_moe": dict(
        head_dim=128, num_experts=8, num_experts_per_tok=3, moe_intermediate_size=64, norm_topk_prob=True
    ),
    "granitemoe": dict(
        num_local_experts=6,
        num_experts_per_tok=2,
        embedding_multiplier=12.0,
        attention_multiplier=0.125,
        residual_multiplier=0.22,
        logits_scaling=6.0,
        tie_word_embeddings=True,
    ),
    "gpt_oss": dict(num_local_experts=8, sliding_window=32, max_position_embeddings=131072, swiglu_limit=1.5),
}


def integers(name, shape, count):
    """The same on every machine, as torch's normal numbers are not."""
    return torch.randint(count, shape, generator=torch.Generator().manual_seed(zlib.crc32(name.encode())))


def _drawn(name, shape):
    return (integers(name, shape, 255) - 127) / 512 + ("norm" in name)


def edit_tensors(folder, edit):
    """`edit` changes the dict in place."""
    path = folder / "model.safetensors"
    tensors = {name: each.clone() for name, each in load_file(path).items()}
    edit(tensors)
    save_file({name: each.contiguous() for name, each in tensors.items()}, path, {"format": "pt"})


def edit_config(folder, file="config.json", **changes):
    path = folder / file
    path.write_text(json.dumps(json.loads(path.read_text("utf-8")) | changes), "utf-8")


def save_tiny(family, folder, **options):
    config = transformers.AutoConfig.for_model(family, **json.loads(json.dumps(SIZES | FAMILIES[family] | options)))
    transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(folder)
    edit_tensors(folder, lambda all: all.update({name: _drawn(name, all[name].shape).bfloat16() for name in all}))
    return folder


def prompts_of(*lengths):
    return [integers(f"prompt {at}", [length], SIZES["vocab_size"]).tolist() for at, length in enumerate(lengths)]


def in_transformers(folder, **options):
    # Or on a GPU, it would download kernels.
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, use_kernels=False, **options)
    if model.config.model_type == "gpt_oss":  # transformers 5.17 takes 7, whatever the config says.
        for layer in model.model.layers:
            layer.mlp.experts.limit = model.config.swiglu_limit
    return model


def reference_logits(folder, ids):
    model = in_transformers(folder, dtype=torch.float32)
    with torch.no_grad():
        return model(ids).logits


def worst_row(ours, exact):
    return ((ours.cpu().double() - exact.double()).norm(dim=-1) / exact.double().norm(dim=-1)).max().item()
