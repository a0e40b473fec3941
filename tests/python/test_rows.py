"""What is special to the ops on logits, RoPE, reductions and group norms, much of it beside transformers."""

import pytest
import torch

import lanefuse as lf


def test_group_norm_keeps_channels_last(device):
    image = torch.randn(2, 8, 5, 7, device=device).to(memory_format=torch.channels_last)
    assert lf.group_norm(image, 2).stride() == image.stride()
    assert torch.equal(lf.group_norm(image, 2), lf.group_norm(image.contiguous(), 2))


@pytest.mark.full
@pytest.mark.parametrize("op", ["mean", "max"])
def test_reduce_of_more_elements_than_int32_counts(device, op):
    x = torch.full((2**31 + 4096,), 2.0, dtype=torch.bfloat16, device=device)
    x[-1] = 2.0**32
    assert lf.reduce(x, op).item() == (4 if op == "mean" else 2**32)


def test_gelus_approximation_may_come_second(device):
    x = torch.randn(3, 8, device=device)
    assert torch.equal(lf.gelu_and_mul(x, "tanh"), lf.gelu_and_mul(*x.chunk(2, -1), "tanh"))


ROPES = {
    "default": {},
    "linear": dict(factor=4.0),
    "llama3": dict(factor=8.0, low_freq_factor=1.0, high_freq_factor=4.0, original_max_position_embeddings=64),
    "yarn": dict(factor=8.0, original_max_position_embeddings=64),
}


@pytest.mark.parametrize("kind", ROPES)
def test_rope_is_llamas(device, kind):
    llama = pytest.importorskip("transformers.models.llama.modeling_llama")
    parameters = dict(rope_type=kind, rope_theta=5e5, **ROPES[kind])
    config = llama.LlamaConfig(
        hidden_size=256, num_attention_heads=4, max_position_embeddings=512, rope_parameters=parameters
    )
    embedding = llama.LlamaRotaryEmbedding(config).to(device)
    q, positions = torch.randn(2, 4, 100, 64, device=device), torch.arange(100, device=device)[None]
    theirs, _ = llama.apply_rotary_pos_emb(q, q, *embedding(q, positions))
    frequencies = None if kind == "default" else embedding.inv_freq
    table = lf.rope_table(100, 64, 5e5, frequencies=frequencies, scale=embedding.attention_scaling, device=device)
    torch.testing.assert_close(lf.rope(q.transpose(1, 2), positions, table).transpose(1, 2), theirs, atol=1e-4, rtol=0)


@pytest.mark.parametrize("model", ["gpt_neox", "glm"])
def test_rope_turns_part_of_a_head_in_halves_or_pairs(device, model):
    module = pytest.importorskip(f"transformers.models.{model}.modeling_{model}")
    q, table = torch.randn(2, 4, 9, 64, device=device), lf.rope_table(9, 16, device=device)
    theirs, _ = module.apply_rotary_pos_emb(q, q, *(half.repeat(1, 2)[None] for half in table.chunk(2, -1)))
    ours = lf.rope(q.transpose(1, 2), torch.arange(9, device=device), table, interleaved=model == "glm")
    torch.testing.assert_close(ours.transpose(1, 2), theirs)


def test_rope_and_cache_writes_its_caches_also_when_compiled(device):
    qkv, table = torch.randn(3, 8 * 16, device=device), lf.rope_table(10, 16, device=device)
    positions, slots = torch.tensor([[9, 0, 4], [5, -1, 2]], device=device)
    q, k, v = qkv.view(3, 8, 16).split([4, 2, 2], 1)
    for call in (lf.rope_and_cache, torch.compile(lf.rope_and_cache, fullgraph=True, backend="aot_eager")):
        keys, values = torch.zeros(2, 4, 2, 16, device=device), torch.zeros(2, 4, 2, 16, device=device)
        assert torch.equal(call(qkv, positions, table, slots, keys, values), lf.rope(q, positions, table))
        assert torch.equal(keys.flatten(0, 1)[[5, 2]], lf.rope(k, positions, table)[::2])
        assert torch.equal(values.flatten(0, 1)[[5, 2]], v[::2])
        assert values.count_nonzero() == v[::2].count_nonzero()


@pytest.mark.parametrize(("top_k", "top_p", "min_p"), [(9, 1.0, 0.0), (0, 0.8, 0.0), (0, 1.0, 0.1), (20, 0.9, 0.05)])
def test_sample_follows_the_filters_of_transformers(device, top_k, top_p, min_p):
    transformers = pytest.importorskip("transformers")
    logits, draws = 2 * torch.randn(1, 300, generator=torch.Generator().manual_seed(1)), 40_000
    scores = transformers.TemperatureLogitsWarper(0.8)(None, logits)
    scores = transformers.TopKLogitsWarper(top_k or 300)(None, scores)
    scores = transformers.MinPLogitsWarper(min_p)(None, transformers.TopPLogitsWarper(top_p)(None, scores))
    expected = draws * scores[0].softmax(-1)
    rows, offsets = logits.to(device).expand(draws, -1), torch.arange(draws, device=device)
    ids = lf.sample(rows, 1234, offsets, temperature=0.8, top_k=top_k, top_p=top_p, min_p=min_p)
    counts = ids.cpu().bincount(minlength=300)
    assert torch.equal(counts > 0, expected > 0)
    assert ((counts - expected).abs() <= 4.5 * expected.sqrt()).all()


def test_sample_takes_a_number_for_all_rows_also_when_compiled(device):
    logits, seeds = torch.randn(3, 5, 48, device=device), torch.arange(5, device=device)
    compiled = torch.compile(lf.sample, fullgraph=True, dynamic=True, backend="aot_eager")
    for offset in (7, 2**40):
        expected = lf.sample(logits, seeds.repeat(3, 1), seeds.new_full((3, 5), offset))
        assert all(torch.equal(call(logits, seeds, offset), expected) for call in (lf.sample, compiled))


def test_errors_name_the_argument(device):
    x = torch.randn(3, 4, device=device)
    wrong = {
        "reduce: op must be 'sum' or": lambda: lf.reduce(x, "prod"),
        "reduce: dim 2 is out of range": lambda: lf.reduce(x, "sum", 2),
        r"sample: seeds must have shape \[3\], but has \[2\]": lambda: lf.sample(x, x[0, :2].long(), 0),
        "sample: seeds must be a tensor": lambda: lf.sample(x, 0.5, 0),
        "cross_entropy: labels must": lambda: lf.cross_entropy(x, x[:, 0]),
        "rope_table: rotary_dim must be an even integer": lambda: lf.rope_table(4, 3),
        r"rope_table: frequencies must have shape \[2\]": lambda: lf.rope_table(4, 4, frequencies=x[0]),
        "group_norm: groups must divide x's 4 channels": lambda: lf.group_norm(x, 3),
        "quantize_fp8: block must be 1 or more": lambda: lf.quantize_fp8(x, 0),
    }
    for text, call in wrong.items():
        with pytest.raises(ValueError, match=text):
            call()
