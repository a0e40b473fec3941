"""The checkpoints that Decoder reads, and those that it refuses."""

import json
import shutil
import subprocess
import sys

import pytest
import torch
import transformers
from safetensors.torch import load_file
from test_quantized import block_fp8, compressed
from tiny_checkpoints import edit_config, edit_tensors, integers, prompts_of, reference_logits, save_tiny, worst_row
from transformers.integrations import mxfp4
from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS

import lanefuse as lf
from lanefuse._decoder.options import Options
from lanefuse._decoder.rope import read_rope

IDS = torch.tensor(prompts_of(45))
Q = "model.layers.1.self_attn.q_proj"


@pytest.fixture
def folder(cpu, tmp_path):
    return save_tiny("llama", tmp_path / "model")


def logits_of(folder, device="cpu", **options):
    return lf.Decoder.from_pretrained(folder, device=device, dtype=torch.float32, **options).logits(IDS)


def refused(folder, message, **options):
    with pytest.raises(ValueError, match=message):
        lf.Decoder.from_pretrained(folder, **options)


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("llama", dict(attention_bias=True, mlp_bias=True, hidden_act="gelu", num_key_value_heads=4)),
        ("llama", dict(hidden_act="gelu_pytorch_tanh", rope_parameters=dict(rope_type="linear", factor=3.0))),
        ("qwen3", dict(use_sliding_window=True, sliding_window=9, layer_types=["sliding_attention", "full_attention"])),
        ("qwen3_moe", dict(norm_topk_prob=False, mlp_only_layers=[1], use_sliding_window=True, sliding_window=9)),
        ("qwen3_moe", dict(decoder_sparse_step=2, attention_bias=True)),
        ("gpt_oss", dict(attention_bias=False, swiglu_limit=7.0)),
    ],
)
def test_options_mean_what_they_do_in_transformers(cpu, tmp_path, family, options):
    save_tiny(family, tmp_path, **options)
    assert worst_row(logits_of(tmp_path), reference_logits(tmp_path, IDS)) < 2e-4


YARN = dict(rope_type="yarn", original_max_position_embeddings=4096, factor=32.0)


@pytest.mark.parametrize(
    "scaling",
    [
        dict(
            rope_type="llama3",
            factor=32.0,
            low_freq_factor=1.0,
            high_freq_factor=4.0,
            original_max_position_embeddings=8192,
        ),
        YARN,
        YARN | dict(truncate=False, beta_fast=16.0, beta_slow=2.0),
        YARN | dict(mscale=1.0, mscale_all_dim=0.707),
        YARN | dict(attention_factor=1.25),
    ],
)
def test_every_frequency_is_that_of_transformers(scaling):
    """A short sequence would hardly show the slow ones."""
    config = transformers.LlamaConfig(rope_parameters=scaling | dict(rope_theta=5e5), max_position_embeddings=131072)
    frequencies, scale = ROPE_INIT_FUNCTIONS[scaling["rope_type"]](config)
    ours = read_rope(Options(scaling, "config.json"), 128, 5e5, 8192)
    torch.testing.assert_close(torch.tensor(ours.frequencies), frequencies, rtol=2e-6, atol=0)
    assert ours.scale == pytest.approx(scale)
    assert ours.context == (131072 if scaling["rope_type"] == "yarn" else 8192)


@pytest.mark.parametrize("family", ["qwen3_moe", "granitemoe"])
@pytest.mark.parametrize("is_original", [True, False])
def test_shards_in_either_layout_of_experts(cpu, tmp_path, family, is_original):
    model = transformers.AutoModelForCausalLM.from_pretrained(save_tiny(family, tmp_path / "one"))
    model.save_pretrained(tmp_path / "many", max_shard_size="200KB", save_original_format=is_original)
    assert torch.equal(logits_of(tmp_path / "many"), logits_of(tmp_path / "one"))
    shard = sorted((tmp_path / "many").glob("*.safetensors"))[1]
    shard.unlink()
    refused(tmp_path / "many", f"has no {shard.name}")


def test_a_config_of_transformers_4_saved_on_windows(folder):
    expected, path = logits_of(folder), folder / "config.json"
    config = json.loads(path.read_text("utf-8"))
    scaling = config.pop("rope_parameters")
    config |= dict(rope_theta=int(scaling.pop("rope_theta")), rope_scaling=scaling, torch_dtype=config.pop("dtype"))
    scaling["type"] = scaling.pop("rope_type")
    edit_tensors(folder, lambda all: all.update({"model.layers.0.self_attn.rotary_emb.inv_freq": torch.ones(32)}))
    for encoding in ("utf-8-sig", "utf-16"):
        path.write_text(
            json.dumps(config | dict(_name_or_path="modèle"), indent=2, ensure_ascii=False), encoding, newline="\r\n"
        )
        assert torch.equal(logits_of(str(folder)), expected)
    assert lf.Decoder.from_pretrained(folder).dtype == torch.bfloat16


def test_a_tied_weight_may_be_saved_under_either_name_or_both(cpu, tmp_path):
    expected = logits_of(save_tiny("qwen2", tmp_path))
    edit_tensors(tmp_path, lambda all: all.update({"lm_head.weight": all["model.embed_tokens.weight"].clone()}))
    assert torch.equal(logits_of(tmp_path), expected)
    edit_tensors(tmp_path, lambda all: all.pop("model.embed_tokens.weight"))
    assert torch.equal(logits_of(tmp_path), expected)


def test_the_checkpoints_stop_tokens_are_the_default(folder):
    free = lf.Decoder.from_pretrained(folder).generate([[1]], 3)[0].ids
    edit_config(folder, eos_token_id=free[0])
    assert lf.Decoder.from_pretrained(folder).generate([[1]], 3)[0].ids == free[:1]
    edit_config(folder, "generation_config.json", eos_token_id=[free[1], 0])
    decoder = lf.Decoder.from_pretrained(folder)
    assert (decoder.generate([[1]], 3)[0].ids, decoder.generate([[1]], 3, stop_ids=[])[0].ids) == (free[:2], free)


def expect_like_its_twin(folder, device, quantization, convert):
    """`convert(name, weight)` gives the tensors to save in its place and what they stand for, or None."""
    twin, packed, exact = shutil.copytree(folder, folder.parent / "twin"), {}, {}
    for name, weight in load_file(twin / "model.safetensors").items():
        tensors, exact[name] = convert(name, weight) or ({name: weight}, weight)
        packed |= tensors
    assert packed.keys() != exact.keys()
    edit_tensors(twin, lambda all: all.update({name: each.float() for name, each in exact.items()}))
    edit_tensors(folder, lambda all: (all.clear(), all.update(packed)))
    edit_config(folder, quantization_config=quantization)
    assert worst_row(logits_of(folder, device), reference_logits(twin, IDS)) < 2e-4
    refused(folder, "quantize must be None for a checkpoint that is quantised already", quantize="int4")


def test_block_fp8_as_qwen3_ships(device, tmp_path):
    def convert(name, weight):
        if name.endswith("proj.weight"):
            codes, scales = block_fp8(weight)
            exact = codes.float() * scales.repeat_interleave(128, 0).repeat_interleave(128, 1)
            return {name: codes, f"{name}_scale_inv": scales}, exact

    folder = save_tiny("qwen3_moe", tmp_path / "model", moe_intermediate_size=128)
    expect_like_its_twin(folder, device, transformers.FineGrainedFP8Config().to_dict() | dict(fmt="e4m3"), convert)


def test_mxfp4_as_gpt_oss_ships(device, tmp_path):
    def convert(name, weight):
        if name.endswith("_proj"):
            shape = len(weight), weight.shape[2], weight.shape[1] // 32
            blocks, scales = integers(name, [*shape, 16], 256).byte(), (121 + integers(name, shape, 3)).byte()
            exact = mxfp4.convert_moe_packed_tensors(blocks, scales, dtype=torch.float32).cpu()
            return {f"{name}_blocks": blocks, f"{name}_scales": scales}, exact

    quantization = dict(quant_method="mxfp4", modules_to_not_convert=["model.layers.*.self_attn", "lm_head"])
    expect_like_its_twin(save_tiny("gpt_oss", tmp_path / "model"), device, quantization, convert)


@pytest.mark.parametrize(
    ("format", "weights"),
    [
        ("pack-quantized", dict(num_bits=4, group_size=32)),
        ("pack-quantized", dict(num_bits=4, group_size=64, symmetric=False)),
        ("float-quantized", dict(num_bits=8, type="float", strategy="channel")),
    ],
)
def test_compressed_tensors(device, tmp_path, format, weights):
    library = pytest.importorskip("compressed_tensors.quantization")

    def convert(name, weight):
        if name.endswith("proj.weight"):
            saved, _, exact = compressed(weight, format, **weights)
            return {name.removesuffix("weight") + part: each for part, each in saved.items()}, exact

    scheme = library.QuantizationScheme(targets=["Linear"], weights=library.QuantizationArgs(**weights))
    settings = dict(format=format, quantization_status="compressed", ignore=["lm_head"])
    quantization = library.QuantizationConfig(config_groups={"group_0": scheme}, **settings).model_dump(mode="json")
    folder = save_tiny("qwen3_moe", tmp_path / "model")
    edit_config(folder, use_qk_norm=True, shared_expert_intermediate_size=0, max_length=4096)  # As some are published.
    expect_like_its_twin(folder, device, quantization | dict(sparsity_config=dict(format="dense")), convert)
    needed = f"{Q}.weight_zero_point" if weights.get("symmetric") is False else f"{Q}.weight_scale"
    edit_tensors(folder, lambda all: all.pop(needed))
    refused(folder, f"{Q}.weight")


@pytest.mark.parametrize("format", ["fp8_row", "int4", "mxfp4"])
def test_quantize_rounds_the_layers_alone(device, tmp_path, format):
    def round_layers(tensors):
        for name, weight in tensors.items():
            rounds = name.endswith("proj.weight")
            tensors[name] = lf.quantize(weight.float(), format).dequantize() if rounds else weight.float()

    ours = logits_of(save_tiny("qwen3_moe", tmp_path), device, quantize=format)
    edit_tensors(tmp_path, round_layers)
    assert worst_row(ours, reference_logits(tmp_path, IDS)) < 2e-4


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_loading_takes_little_more_memory_than_the_weights(cpu):
    script = """
import re, lanefuse, lanefuse._decoder.weights
def peak(): return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
before = peak()
lanefuse.Decoder.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
print(peak() - before)
"""
    grown = int(subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, timeout=900).stdout)
    assert 0.9 < grown / 269e6 < 1.25


INT8 = dict(config_groups=dict(first=dict(weights=dict(type="int", num_bits=8))), quant_method="compressed-tensors")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (dict(model_type="gemma2"), 'model_type in config.json must be "llama" or .*, but is "gemma2"'),
        (dict(architectures=["LlamaForSequenceClassification"]), "architectures .* but is .*SequenceClassification"),
        (dict(hidden_act="mish"), 'hidden_act .* but is "mish"'),
        (dict(rope_scaling=dict(type="dynamic", factor=2)), 'rope_scaling.type .* but is "dynamic"'),
        (dict(rope_parameters=dict(rope_type="longrope")), 'rope_parameters.rope_type .* but is "longrope"'),
        (dict(rope_parameters=dict(mrope_section=[16, 16])), "has rope_parameters.mrope_section = .* not implemented"),
        (dict(rope_parameters=dict(rope_type="yarn")), "rope_parameters.factor .* a number above 0, but is missing"),
        (dict(partial_rotary_factor=0.5), "partial_rotary_factor .* must be 1, but is 0.5"),
        (dict(is_causal=False), "is_causal in config.json must be true, but is false"),
        (dict(rope_interleaved=True), "has rope_interleaved = true, which is not implemented"),
        (dict(attn_logit_softcapping=30), "has attn_logit_softcapping = 30"),
        (dict(sliding_window=8), "has sliding_window = 8"),
        (dict(layer_types=["full_attention", "linear_attention"]), "layer_types .* but is .*linear_attention"),
        (dict(quantization_config=dict(quant_method="awq")), 'quantization_config.quant_method .* but is "awq"'),
        (dict(quantization_config=dict(quant_method="fp8", weight_block_size=[64, 64])), "weight_block_size"),
        (dict(quantization_config=INT8), "config_groups.first.weights.num_bits in config.json must be 4, but is 8"),
        (dict(hidden_size="128"), 'hidden_size in config.json must be an integer of 1 or more, but is "128"'),
        (dict(vocab_size=None), "vocab_size .* but is missing"),
        (dict(num_key_value_heads=3), "a divisor of the 4 heads, but is 3"),
        (dict(head_dim=512), "head_dim must be even and from 2 to 256, but is 512"),
        (dict(num_hidden_layers=1), "has no use for the tensor model.layers.1.input_layernorm.weight, and 8 more"),
        (dict(num_hidden_layers=3), "has no tensor model.layers.2.input_layernorm.weight"),
    ],
)
def test_a_config_is_refused_by_name(folder, changes, message):
    edit_config(folder, **changes)
    refused(folder, message)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda all: all.pop("lm_head.weight"), "has no tensor lm_head.weight"),
        (
            lambda all: all.update({f"{Q}.weight": all[f"{Q}.weight"].T}),
            rf"{Q}.weight .* \[256, 128\], but has \[128, 256\]",
        ),
        (lambda all: all.update({f"{Q}.weight": all[f"{Q}.weight"].to(torch.float8_e4m3fn)}), f"{Q}.weight .*float8"),
        (lambda all: all.update({f"{Q}.bias": torch.ones(256)}), f"no use for the tensor {Q}.bias"),
    ],
)
def test_a_tensor_is_refused_by_name(folder, edit, message):
    edit_tensors(folder, edit)
    refused(folder, message)


def test_a_broken_file_is_refused_by_name(folder):
    weights, config = folder / "model.safetensors", folder / "config.json"
    whole = weights.read_bytes()
    for content in (whole[:-1], whole[:100], b"", b"version https://git-lfs.github.com/spec/v1\n"):
        weights.write_bytes(content)
        refused(folder, f"model.safetensors is cut short or no safetensors file, at {len(content)} bytes")
    weights.unlink()
    refused(folder, "has no model.safetensors")
    config.write_bytes(config.read_bytes()[:-9])
    refused(folder, "config.json of .* is not valid JSON")
    config.write_text("[]")
    refused(folder, "config.json must have an object")
    config.unlink()
    refused(folder, "has no config.json")
    refused(folder / "absent", "absent is no folder")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(dtype=torch.float64), "dtype must be torch.float32 or .*, but is torch.float64"),
        (dict(quantize="q4"), "quantize must be 'fp8_block' or .*, but is 'q4'"),
        (dict(device="meta"), "device must be one that both lanefuse and torch have here .* but is 'meta'"),
        (dict(device="gpu"), "device must be 'cpu', 'cuda' or .*, but is 'gpu'"),
        (dict(device="cuda:99"), "but is 'cuda:99'"),
        (dict(chunk=0), "chunk must be an integer from 1 to .*, but is 0"),
    ],
)
def test_a_wrong_argument_is_refused(folder, options, message):
    refused(folder, f"Decoder.from_pretrained: .*{message}", **options)
