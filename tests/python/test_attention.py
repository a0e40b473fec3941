"""attention from Python, and in transformers. The C++ tests hold the op to float64 and to its order."""

import copy
import pickle
import subprocess
import sys

import pytest
import torch
import transformers
from cases import matching_of
from dispatched import our_ops_in
from models import SIZES, distance, from_transformers, patched_beside_original, prompt_on, random_model, shaken

import lanefuse as lf
import lanefuse.transformers

pytestmark = pytest.mark.usefixtures("no_grad")

WINDOW = dict(SIZES, sliding_window=5)
MODELS = {
    "gpt2": dict(vocab_size=99, n_embd=64, n_layer=2, n_head=4, bos_token_id=1, eos_token_id=1),
    "llama": SIZES,
    "mistral": WINDOW,
    "gemma2": dict(WINDOW, attn_logit_softcapping=0.5),
    "gpt_oss": dict(WINDOW, num_local_experts=4),
}
WITH_SDPA = ["gpt2", "llama", "mistral"]


def attentions_in(call):
    return our_ops_in(call).count("attention")


def padded(device, *rows):
    mask = torch.tensor([[int(each) for each in row] for row in rows], device=device)
    return dict(input_ids=prompt_on(device, 12), attention_mask=mask)


def left_padded(device):
    return padded(device, "000000011111", "111111111111")


def with_ours_beside_eager(kind, sizes, device):
    model = random_model(kind, sizes, device, attn_implementation="lanefuse")
    eager = random_model(kind, sizes, device, attn_implementation="eager")
    eager.load_state_dict(model.state_dict())
    return model, eager


def generated_logits(model, inputs, **options):
    greedy = dict(max_new_tokens=6, min_new_tokens=6, do_sample=False, pad_token_id=0)
    return torch.stack(
        model.generate(**inputs, **greedy, **options, output_logits=True, return_dict_in_generate=True).logits
    )


def test_decoding_from_pages_has_the_bits_of_prefill_on_a_matching_cpu(device):
    q, k, v = (torch.randn(1, 640, heads, 64, dtype=torch.bfloat16) for heads in (4, 2, 2))
    with matching_of(device):
        whole = lf.attention(q, k, v)
    order = torch.randperm(40)
    pages = [each.view(40, 16, 2, 64)[order].to(device) for each in (k, v)]
    lengths = torch.tensor([1, 16, 17, 513, 640])
    out = torch.empty(5, 1, 4, 64, dtype=torch.bfloat16, device=device)
    table = order.argsort().expand(5, -1).to(device)
    assert (
        lf.attention(q[0, lengths - 1, None].to(device), *pages, lengths=lengths.to(device), page_table=table, out=out)
        is out
    )
    assert torch.equal(out[:, 0].cpu(), whole[0, lengths - 1])


def test_a_cuda_graph_follows_new_lengths(gpu):
    q, k, v = (torch.randn(2, tokens, 2, 64, device=gpu).half() for tokens in (1, 2000, 2000))
    lengths, graph = torch.tensor([5, 5], device=gpu), torch.cuda.CUDAGraph()
    lf.attention(q, k, v, lengths=lengths)
    with torch.cuda.graph(graph):
        out = lf.attention(q, k, v, lengths=lengths)
    for new in ([2000, 0], [513, 1999]):
        lengths.copy_(torch.tensor(new))
        graph.replay()
        assert torch.equal(out, lf.attention(q, k, v, lengths=lengths))


@pytest.mark.parametrize("kind", MODELS)
def test_the_implementation_agrees_with_eager(device, kind):
    model, eager = with_ours_beside_eager(kind, MODELS[kind], device)
    for inputs in (left_padded(device), dict(input_ids=prompt_on(device, 12))):
        real = inputs.setdefault("attention_mask", torch.ones_like(inputs["input_ids"])).bool()
        assert distance(model(**inputs).logits[real], eager(**inputs).logits[real]) < 2e-5
        expected = generated_logits(eager, inputs)
        for cache in ({}, dict(cache_implementation="static", disable_compile=True)):
            assert distance(generated_logits(model, inputs, **cache), expected) < 2e-5
            assert attentions_in(lambda: generated_logits(model, inputs, **cache)) == 2 * 6  # noqa: B023


@pytest.mark.parametrize("kind", MODELS)
def test_the_implementation_falls_back(device, kind):
    model, eager = with_ours_beside_eager(kind, MODELS[kind], device)
    prompt = prompt_on(device)
    with_a_hole = dict(input_ids=prompt, attention_mask=torch.tensor([[1, 1, 0, *[1] * 6]] * 2, device=device))
    assert attentions_in(lambda: model(**with_a_hole)) == 0
    assert distance(model(**with_a_hole).logits, eager(**with_a_hole).logits) < 2e-5
    with torch.enable_grad():
        for each in (model, eager):
            each(prompt, labels=prompt).loss.backward()
    assert distance(*(each.get_input_embeddings().weight.grad for each in (model, eager))) < 2e-5


def test_the_implementation_gives_attention_weights_when_asked(device):
    prompt = prompt_on(device)
    models = with_ours_beside_eager("llama", SIZES, device)
    assert distance(*(each(prompt, output_attentions=True).attentions[1] for each in models)) < 2e-5


def test_a_subclass_from_another_file_is_served(device):
    model, eager = with_ours_beside_eager("gemma2", MODELS["gemma2"], device)

    class OwnAttention(from_transformers("gemma2", "Gemma2Attention")):
        pass

    model.model.layers[0].self_attn.__class__ = OwnAttention
    prompt = prompt_on(device)
    assert attentions_in(lambda: model(prompt)) == 2
    assert distance(model(prompt).logits, eager(prompt).logits) < 2e-5


def test_without_a_mask_the_queries_are_the_last_positions(device):
    module = random_model("llama", SIZES, device, attn_implementation="lanefuse").model.layers[0].self_attn
    attend = transformers.AttentionInterface()["lanefuse"]
    query, key, value = (torch.randn(1, heads, 12, 16, device=device) for heads in (4, 2, 2))
    whole, _ = attend(module, query, key, value, None)
    assert torch.equal(attend(module, query[:, :, 8:], key, value, None)[0], whole[:, 8:])
    with pytest.raises(ValueError, match="can't run the sparse attention of LlamaAttention"):
        attend(module, query, key, value, None, block_indices=torch.zeros(1, device=device))


def test_a_float_mask_that_hides_a_whole_sequence_falls_back(device):
    model, eager = with_ours_beside_eager("gpt_oss", MODELS["gpt_oss"], device)
    inputs = left_padded(device)
    inputs["attention_mask"][0] = 0
    assert attentions_in(lambda: model(**inputs)) == 0
    assert distance(model(**inputs).logits, eager(**inputs).logits) < 2e-5


def test_a_model_with_attention_of_its_own_gets_the_mask_that_it_expects(device):
    model, eager = with_ours_beside_eager("bloom", dict(vocab_size=99, hidden_size=64, n_layer=2, n_head=4), device)
    prompt = prompt_on(device)
    assert torch.equal(model(prompt).logits, eager(prompt).logits)


@pytest.mark.parametrize("kind", WITH_SDPA)
def test_patch_serves_padding_windows_and_caches(device, kind):
    model, original = patched_beside_original(random_model(kind, MODELS[kind], device))
    inputs = left_padded(device)
    assert distance(model(**inputs).logits, original(**inputs).logits) < 2e-5
    assert attentions_in(lambda: original(**inputs)) == 0
    for cache in ({}, dict(cache_implementation="static", disable_compile=True)):
        assert distance(generated_logits(model, inputs, **cache), generated_logits(original, inputs)) < 2e-5


@pytest.mark.parametrize(
    "rows",
    [("111000000000", "111111111111"), ("001111111100", "000001111110"), ("100000000000", "111111111000")],
    ids=["right", "both-ends", "all-rows"],
)
@pytest.mark.parametrize("kind", MODELS)
def test_right_padding_keeps_its_results_and_changes_no_others(device, kind, rows):
    if kind in WITH_SDPA:
        model, original = patched_beside_original(random_model(kind, MODELS[kind], device))
    else:
        model, original = with_ours_beside_eager(kind, MODELS[kind], device)
    inputs = padded(device, *rows)
    real = inputs["attention_mask"].bool()
    inputs["position_ids"] = (real.cumsum(1) - 1).clamp(min=0)
    is_no_left_padding = real.cumsum(1) > 0
    assert attentions_in(lambda: model(**inputs)) == 2
    with torch.enable_grad():
        ours, theirs = (each(**inputs).logits for each in (model, original))
        for logits in (ours, theirs):
            logits[is_no_left_padding].square().sum().backward()
    assert distance(ours[is_no_left_padding], theirs[is_no_left_padding]) < 2e-5
    assert distance(*(each.get_input_embeddings().weight.grad for each in (model, original))) < 2e-5
    for ids, kept, logits in zip(inputs["input_ids"], real, ours, strict=True) if kind in ("llama", "mistral") else ():
        assert torch.equal(model(ids[None, kept]).logits[0], logits[kept])


def test_patch_serves_an_encoder_with_right_padding(device):
    config = transformers.AutoConfig.for_model("bert", **SIZES)
    model, original = patched_beside_original(shaken(transformers.AutoModel.from_config(config)).to(device))
    inputs = {name: each.flip(1) for name, each in left_padded(device).items()}
    assert attentions_in(lambda: model(**inputs)) == 2
    assert distance(model(**inputs).last_hidden_state, original(**inputs).last_hidden_state) < 2e-5


def test_a_patched_models_logits_depend_on_neither_padding_nor_the_cache(device):
    model = random_model("llama", SIZES, device, torch.bfloat16)
    lf.patch(model, strict=True)
    inputs = left_padded(device)
    in_a_batch = model(**inputs, position_ids=(inputs["attention_mask"].cumsum(1) - 1).clamp(min=0)).logits[0, 7:]
    alone = inputs["input_ids"][:1, 7:]
    assert torch.equal(model(alone).logits[0], in_a_batch)
    decoded = generated_logits(model, dict(input_ids=alone))[:, 0]
    tokens = decoded.index_fill(1, torch.tensor([model.config.eos_token_id], device=device), -torch.inf).argmax(1)
    assert torch.equal(model(torch.cat([alone[0], tokens[:-1]])[None]).logits[0, 4:].float(), decoded)


@pytest.mark.parametrize("cache", ["DynamicCache", "StaticCache"])
@pytest.mark.parametrize("padding", [0, 130])
def test_a_cache_that_drops_keys_changes_no_bit(device, cache, padding):
    model = random_model("mistral", dict(SIZES, sliding_window=100), device)
    lf.patch(model, strict=True)
    ids = prompt_on(device, 200)
    mask = torch.arange(200, device=device) >= torch.tensor([[0], [padding]], device=device)
    positions = (mask.cumsum(1) - 1).clamp(min=0)
    whole = model(ids, attention_mask=mask, position_ids=positions).logits
    past = getattr(transformers, cache)(config=model.config, **dict(max_cache_len=200) if "Static" in cache else {})
    for start, stop in ((0, 150), (150, 151), (151, 199), (199, 200)):
        inputs = dict(attention_mask=mask[:, :stop], position_ids=positions[:, start:stop], past_key_values=past)
        assert torch.equal(model(ids[:, start:stop], **inputs).logits[:, -1], whole[:, stop - 1])


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_a_mask_that_is_changed_in_place_is_read_again(device, mode):
    model, original = patched_beside_original(random_model("llama", SIZES, device), strict=False)
    prompt = prompt_on(device)
    with mode():
        mask = torch.ones(1, 1, 9, 9, dtype=torch.bool, device=device).tril()
        for change, served in (
            (lambda: None, 2),
            (lambda: mask.data.triu_(-2), 2),
            (lambda: mask[..., 0].fill_(True), 0),
        ):
            change()
            assert attentions_in(lambda: model(prompt, attention_mask=mask)) == served
            assert distance(*(each(prompt, attention_mask=mask).logits for each in (model, original))) < 2e-5


def test_a_strict_patch_names_what_it_cannot_serve(device):
    model = random_model("llama", dict(SIZES, attention_dropout=0.5), device)
    lf.patch(model, strict=True)
    with pytest.raises(RuntimeError, match=r"patch\(strict=True\): LlamaAttention is given a mask that is more than"):
        model(**padded(device, "110111111111", "111111111111"))
    with pytest.raises(RuntimeError, match="LlamaAttention has dropout"):
        model.train()(prompt_on(device))


def test_patch_leaves_eager_attention(device):
    report = lf.patch(random_model("llama", SIZES, device, attn_implementation="eager"))
    reason = report.skipped["model.layers.0.self_attn"]
    assert reason == "LlamaAttention has attn_implementation='eager', where patch takes only \"sdpa\""


def test_a_compiled_model_reads_its_mask_when_it_runs(device):
    model, original = patched_beside_original(random_model("llama", dict(SIZES, num_hidden_layers=1), device), False)
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    for row, served in (("000000011111", 1), ("111110000000", 1), ("110111111111", 0)):
        inputs = padded(device, row, "111111111111")
        assert distance(compiled(**inputs).logits, original(**inputs).logits) < 2e-5
        assert attentions_in(lambda: compiled(**inputs)) == served  # noqa: B023


def test_the_implementation_compiles(device):
    model, eager = with_ours_beside_eager("llama", dict(SIZES, num_hidden_layers=1), device)
    compiled, prompt = torch.compile(model, fullgraph=True, backend="aot_eager"), prompt_on(device)
    assert distance(compiled(prompt).logits, eager(prompt).logits) < 2e-5
    assert attentions_in(lambda: compiled(prompt)) == 1


def test_copies_stay_patched_in_other_processes_too(cpu):
    model = random_model("llama", SIZES, cpu)
    lf.patch(model)
    assert attentions_in(lambda: copy.deepcopy(model)(prompt_on(cpu))) == 2
    program = """
import pickle, sys, torch
model = pickle.load(sys.stdin.buffer)
with torch.no_grad(), torch.profiler.profile() as profile:
    model(torch.ones(1, 3, dtype=torch.int64))
assert "lanefuse::attention" in [event.name for event in profile.events()]
"""
    subprocess.run([sys.executable, "-c", program], input=pickle.dumps(model), check=True, timeout=600)
