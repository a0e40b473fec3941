"""patch() on a tiny random model of every causal architecture in transformers."""

import copy
import dataclasses

import pytest
import torch
import transformers
from dispatched import our_ops_in
from models import distance, shaken
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

import lanefuse as lf
import lanefuse.transformers

# Each setting that a config has is replaced. The names are the many spellings of a few sizes.
TINY = {
    name: value
    for value, names in (
        (64, "hidden_size d_model n_embd emb_dim embed_dim embedding_size embedding_dim word_embed_proj_dim lru_width"),
        (64, "input_embedding_size output_embedding_size d_embed dim_model attention_hidden_size mamba_d_ssm"),
        (
            48,
            "intermediate_size ffn_dim ffn_hidden_size decoder_ffn_dim encoder_ffn_dim d_ff dff n_inner d_inner dim_ff",
        ),
        (48, "intermediate_size_mlp dense_intermediate_size prefix_dense_intermediate_size feed_forward_size"),
        (32, "moe_intermediate_size shared_expert_intermediate_size shared_intermediate_size expert_ffn_hidden_size"),
        (32, "moe_shared_expert_intermediate_size q_lora_rank kv_lora_rank o_lora_rank"),
        (4, "num_attention_heads n_head n_heads num_heads decoder_attention_heads encoder_attention_heads"),
        (4, "num_key_value_heads num_kv_heads linear_num_key_heads linear_num_value_heads index_n_heads"),
        (
            16,
            "head_dim d_head dim_head kv_channels v_head_dim linear_key_head_dim linear_value_head_dim index_head_dim",
        ),
        (16, "global_head_dim qk_head_dim mamba_d_head mamba_head_dim hidden_size_per_layer_input"),
        (8, "qk_rope_head_dim qk_nope_head_dim rotary_dim mamba_n_heads mamba_num_heads"),
        (8, "num_experts num_local_experts n_routed_experts moe_num_experts"),
        (8, "mamba_d_state ssm_state_size state_size mamba_chunk_size chunk_size"),
        (2, "num_experts_per_tok num_experts_per_token moe_k moe_topk top_k_experts"),
        (1, "n_group topk_group n_groups mamba_n_groups first_k_dense_replace num_dense_layers"),
        (4, "num_hidden_layers n_layer n_layers num_layers decoder_layers encoder_layers"),
        (128, "vocab_size vocab_size_per_layer_input"),
    )
    for name in names.split()
}
MAY_BE_UNSET = ("head_dim", "num_key_value_heads", "n_routed_experts", "num_experts_per_tok", "moe_intermediate_size")
MOST_PARAMETERS = 40_000_000
WITH_GATED_NORMS = ("qwen3_next", "mamba2", "bamba", "falcon_h1", "zamba2", "nemotron_h")
# Their attention has a bias, or heads of 512.
WITH_OTHER_ATTENTION = ("blt", "doge", "gemma4", "inkling")
# They pick a class by the implementation's name, so transformers refuses any but its own.
WITH_CLASSES_OF_ATTENTION = ("git", "gpt_neo")
# What padding attends to reaches their real tokens, and in that eager differs from SDPA.
LEAKING_PADDING = ("blt", "recurrent_gemma")

# What an architecture needs besides, since its defaults don't run or its sizes depend on each other.
ROPE = dict(rope_type="default", rope_theta=1e4)
SPECIAL = {
    "blt": dict(encoder_hash_byte_group_vocab=64),
    "blt_local_encoder": dict(hidden_size_global=64),
    "blt_local_decoder": dict(hidden_size_global=64),
    "cohere_compass_text": dict(rope_parameters=dict(full_attention=dict(ROPE, mrope_section=[2, 2, 4]))),
    "dbrx": dict(attn_config=dict(kv_n_heads=4, rope_theta=1e4, clip_qkv=8.0), ffn_config=dict(ffn_hidden_size=64)),
    # It divides its scales by this. Shaken at the default, even torch's f32 logits are 0.3% from float64.
    "dory": dict(initializer_range=1.0),
    "dots1": dict(n_shared_experts=1),
    "falcon_h1": dict(mamba_d_head=8, mamba_rms_norm=True),
    "gemma3n_text": dict(num_kv_shared_layers=0),
    "gpt_neo": dict(attention_types=[[["global", "local"], 2]]),
    "kolibri1_1": dict(index_num_heads=1),
    "lfm2_moe": dict(layer_types=["conv", "full_attention"] * 2),
    "mamba2": dict(num_heads=8),
    "mimo_v2_flash": dict(num_key_value_heads=2, head_dim=24),
    "qwen4_exp_text": dict(
        indexer_n_heads=4, indexer_kv_heads=1, indexer_head_dim=16, indexer_budget=8, indexer_compress_ratio=2
    ),
    "reformer": dict(is_decoder=True, axial_pos_embds=False),
    "xmod": dict(default_language="en_XX"),
    "zamba": dict(attention_hidden_size=128, attention_head_dim=32),
    "zaya": dict(num_experts_per_tok=1),
}


def tiny_settings(config):
    """Only what differs from the defaults, so that the config derives the rest anew."""
    settings = {}
    for field in dataclasses.fields(config):
        name, value = field.name, vars(config).get(field.name)
        if isinstance(value, transformers.PreTrainedConfig):
            settings[name] = type(value)(**tiny_settings(value))
        elif name in TINY and (isinstance(value, int) or (value is None and name in MAY_BE_UNSET)):
            settings[name] = TINY[name]
        elif name.endswith(("token_id", "token_index")) and value is not None:
            settings[name] = 1
        elif isinstance(value, list) and len(value) == vars(config).get("num_hidden_layers") and len(value) >= 4:
            kinds = [each for place, each in enumerate(value) if each not in value[:place]]
            settings[name] = (kinds * 4)[:4]  # A setting for each layer.
    if "qk_rope_head_dim" in settings and "head_dim" in settings:
        settings["head_dim"] = settings["qk_rope_head_dim"]
    return settings | SPECIAL.get(config.model_type, {})


def tiny_model(kind, device, **options):
    default = transformers.AutoConfig.for_model(kind)
    config = type(default)(**tiny_settings(default))
    with torch.device("meta"):
        size = transformers.AutoModelForCausalLM.from_config(copy.deepcopy(config)).num_parameters()
    if size > MOST_PARAMETERS:
        raise ValueError(f"it still has {size} parameters")
    return shaken(transformers.AutoModelForCausalLM.from_config(config, dtype=torch.float32, **options)).to(device)


@pytest.mark.full
@pytest.mark.parametrize("kind", MODEL_FOR_CAUSAL_LM_MAPPING_NAMES)
def test_the_logits_stay(device, no_grad, kind):
    prompt = torch.randint(3, 99, (2, 8), device=device)

    def logits():
        torch.manual_seed(0)
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            return model(prompt, use_cache=False).logits

    try:
        model = tiny_model(kind, device)
        expected = logits()
    except Exception as error:  # lanefuse has had no part so far.
        # Else a fault in tiny_model would skip them all.
        if kind in ("gpt2", "llama", "mixtral", "qwen3_moe", *WITH_GATED_NORMS):
            raise
        pytest.skip(f"no tiny {kind} runs unpatched: {type(error).__name__}: {str(error)[:100]}")
    report = lf.patch(model, strict=not kind.startswith(WITH_OTHER_ATTENTION))
    assert distance(logits(), expected) < 1e-4
    assert bool(our_ops_in(logits)) == bool(report.swapped)
    assert report.swapped or report.skipped
    if kind in WITH_GATED_NORMS:
        assert any(each.endswith("RMSNormGated") for each in report.swapped.values())


@pytest.mark.full
@pytest.mark.parametrize("kind", MODEL_FOR_CAUSAL_LM_MAPPING_NAMES)
def test_our_attention_gives_the_same_logits(device, no_grad, kind):
    prompt = torch.randint(3, 99, (2, 8), device=device)
    masks = torch.ones(2, *prompt.shape, dtype=torch.int64, device=device)
    masks[1, 0, :3] = 0

    def logits(implementation):
        torch.manual_seed(0)
        model = tiny_model(kind, device, attn_implementation=implementation)
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            return torch.cat([model(prompt, attention_mask=mask, use_cache=False).logits[mask > 0] for mask in masks])

    try:
        expected = logits("sdpa" if kind in LEAKING_PADDING else "eager")
    except Exception as error:  # lanefuse has had no part so far.
        if kind in ("gpt2", "llama", "gpt_oss"):
            raise
        pytest.skip(f"no tiny {kind} runs with eager attention: {type(error).__name__}: {str(error)[:100]}")
    if kind in WITH_CLASSES_OF_ATTENTION:
        with pytest.raises(KeyError, match="lanefuse"):
            logits("lanefuse")
    else:
        assert distance(logits("lanefuse"), expected) < 1e-4
