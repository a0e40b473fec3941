"""patch(): whatever worked on a model before works afterwards."""

import collections
import copy
import gc
import inspect
import io
import pickle
import subprocess
import sys
import weakref

import pytest
import torch
import transformers
from dispatched import our_ops_in
from models import MOE, SIZES, distance, patched_beside_original, prompt_on, random_model, shaken
from torch import nn
from transformers.models.gemma.modeling_gemma import GemmaRMSNorm
from transformers.models.llama.modeling_llama import LlamaRMSNorm
from transformers.models.t5.modeling_t5 import T5LayerNorm

import lanefuse as lf

MODELS = {
    "gpt2": (
        dict(vocab_size=99, n_embd=64, n_layer=2, n_head=4, bos_token_id=1, eos_token_id=1),
        {"LayerNorm": 5, "GPT2Attention": 2, "Conv1D": 8, "Linear": 1},
    ),
    "llama": (SIZES, {"LlamaRMSNorm": 5, "LlamaAttention": 2, "Linear": 15, "LlamaMLP": 2, "LlamaRotaryEmbedding": 1}),
    "gemma": (SIZES, {"GemmaRMSNorm": 5, "GemmaAttention": 2, "Linear": 15, "GemmaMLP": 2, "GemmaRotaryEmbedding": 1}),
    "qwen3_moe": (
        MOE,
        {"Qwen3MoeRMSNorm": 9, "Qwen3MoeAttention": 2, "Qwen3MoeExperts": 2, "Linear": 9}
        | {"Qwen3MoeTopKRouter": 2, "Qwen3MoeRotaryEmbedding": 1},
    ),
    "gpt_oss": (
        dict(SIZES, num_local_experts=4),
        {"GptOssRMSNorm": 5, "GptOssExperts": 2, "Linear": 9} | {"GptOssTopKRouter": 2, "GptOssRotaryEmbedding": 1},
    ),
}
NORMS = [nn.LayerNorm, nn.RMSNorm, LlamaRMSNorm, GemmaRMSNorm, T5LayerNorm]
FLOATS = [torch.float32, torch.float16, torch.bfloat16]

pytestmark = pytest.mark.usefixtures("no_grad")


@pytest.mark.parametrize("kind", MODELS)
def test_a_patched_model_agrees(device, kind):
    model = random_model(kind, MODELS[kind][0], device)
    original = copy.deepcopy(model)
    modules, parameters = list(model.modules()), list(model.parameters())
    report = lf.patch(model, strict=True)
    assert collections.Counter(report.swapped.values()) == MODELS[kind][1]
    assert list(report.skipped) == [f"model.layers.{i}.self_attn" for i in range(2) if kind == "gpt_oss"]  # No SDPA.
    assert lf.patch(model, strict=True).swapped == {}
    assert list(map(id, [*model.modules(), *model.parameters()])) == list(map(id, modules + parameters))
    assert list(map(type, model.modules())) == list(map(type, original.modules()))
    assert (repr(model), model.state_dict().keys()) == (repr(original), original.state_dict().keys())

    prompt = prompt_on(device, 30)
    exact = original(prompt).logits
    assert distance(model(prompt).logits, exact) < 2e-5
    # A router is two ops, and a rotary embedding two in each layer.
    ops = sum(2 if "Router" in each else 4 if "Rotary" in each else 1 for each in report.swapped.values())
    assert len(our_ops_in(lambda: model(prompt))) == ops
    greedy = dict(max_new_tokens=8, do_sample=False, attention_mask=torch.ones_like(prompt))
    assert torch.equal(model.generate(prompt, **greedy), original.generate(prompt, **greedy))

    # In half precision the two round at different places, so each is compared with float32.
    with torch.inference_mode():
        errors = [distance(each.bfloat16()(prompt).logits, exact) for each in (model, original)]
    assert errors[0] < 1.5 * errors[1]


def test_unpatch_leaves_no_trace(device):
    model = random_model("qwen3_moe", MOE, device)
    prompt = prompt_on(device)
    logits = model(prompt).logits
    attributes = [set(vars(module)) for module in model.modules()]
    swapped = lf.patch(model).swapped
    kept = model.model.norm.forward
    lf.unpatch(model)
    assert [set(vars(module)) for module in model.modules()] == attributes
    assert torch.equal(model(prompt).logits, logits)
    assert our_ops_in(lambda: kept(torch.ones(64, device=device))) == []
    assert lf.patch(model).swapped == swapped


def test_torchscript_works_after_an_unpatch(device):
    model, original = patched_beside_original(shaken(nn.Sequential(nn.LayerNorm(8))).to(device))
    lf.unpatch(model)
    x = torch.randn(3, 8, device=device)
    assert torch.equal(torch.jit.script(model)(x), original(x))


def test_the_interface_stays(device):
    norm, x, seen = shaken(LlamaRMSNorm(8, 0.5)).to(device), torch.randn(3, 8, device=device), []
    signature, expected = inspect.signature(norm.forward), norm(2 * x) + 1
    norm.register_forward_pre_hook(lambda _, args, kw: ((), {"hidden_states": 2 * args[0]}), with_kwargs=True)
    handle = norm.register_forward_hook(lambda module, _, out: seen.append(module) or out + 1)
    lf.patch(norm, strict=True)
    assert (inspect.signature(norm.forward), norm.variance_epsilon, seen) == (signature, 0.5, [])
    assert distance(norm(x), expected) < 2e-6
    handle.remove()
    assert distance(norm(x), expected - 1) < 2e-6
    assert seen == [norm]

    lf.patch(norm)
    with pytest.raises(TypeError, match="unexpected keyword argument 'x'"):
        norm.forward(x=x)


def test_later_changes_are_followed(device, monkeypatch):
    norm, original = patched_beside_original(LlamaRMSNorm(8).to(device))
    x = torch.randn(3, 8, device=device)
    norm(x)
    weight = nn.Parameter(torch.randn(8, device=device))
    for each in (norm, original):
        each.variance_epsilon, each.weight = 3.0, weight
    assert distance(norm(x), original(x)) < 2e-6

    lf.patch(norm)
    monkeypatch.setattr(LlamaRMSNorm, "forward", lambda self, hidden_states: -hidden_states)
    assert torch.equal(norm(x), -x)


@pytest.mark.parametrize("kind", ["qwen3_next", "gemma"])
def test_a_model_patched_on_meta_is_initialised_as_before(device, kind):
    config = transformers.AutoConfig.for_model(kind, **MOE, shared_expert_intermediate_size=32)
    with torch.device("meta"):
        model = transformers.AutoModelForCausalLM.from_config(config)
        assert "model.norm" in lf.patch(model, strict=True).swapped
    model.to_empty(device=device)
    model.init_weights()
    assert distance(model.model.norm(torch.full((2, 64), 3.0, device=device)), torch.ones(2, 64, device=device)) < 2e-6


@pytest.mark.parametrize("kind", NORMS)
@pytest.mark.filterwarnings("ignore:Mismatch dtype")
def test_mixed_dtypes_and_autocast_give_what_they_gave(device, kind):
    for weight_dtype in FLOATS:
        norm, original = patched_beside_original(shaken(kind(64)).to(device, weight_dtype))
        for dtype, casts in ((dtype, casts) for dtype in FLOATS for casts in (False, True)):
            x = torch.randn(2, 3, 64, device=device).to(dtype)
            with torch.autocast(device, torch.bfloat16, casts):
                try:
                    expected = original(x)
                except RuntimeError:
                    with pytest.raises(RuntimeError, match="strict.* raises RuntimeError on a probe"):
                        norm(x)
                    continue
                got = norm(x)
            assert got.dtype == expected.dtype
            assert distance(got, expected) < 2 * max(torch.finfo(each).eps for each in (dtype, weight_dtype)) + 2e-6


def test_a_half_moe_with_float_norms_runs_under_autocast(device):
    model = random_model("mixtral", dict(SIZES, num_local_experts=4, num_experts_per_tok=4), device)
    prompt = prompt_on(device)
    exact = model(prompt).logits
    for module in model.bfloat16().modules():
        if "Norm" in type(module).__name__:
            module.float()
    model.set_experts_implementation("eager")
    model, original = patched_beside_original(model)
    with torch.autocast(device, torch.bfloat16):
        ours, theirs = model(prompt).logits, original(prompt).logits
    assert ours.dtype == theirs.dtype
    assert distance(ours, exact) < 1.5 * distance(theirs, exact)


@pytest.mark.parametrize("kind", NORMS)
def test_the_result_is_laid_out_as_before(device, kind):
    norm, original = patched_beside_original(shaken(kind(8)).to(device))
    x = torch.randn(2, 3, 5, 16, device=device)
    for view in (x[..., :8], x[..., ::2].transpose(1, 2), torch.randn(2, 8, 5, device=device).mT):
        assert norm(view).stride() == original(view).stride()
        assert distance(norm(view), original(view)) < 2e-6


class Marked(torch.Tensor):
    pass


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (lambda norm, x: norm.double()(x.double()), "is given torch.float64"),
        (lambda norm, x: norm(x.as_subclass(Marked)), "is given a Marked"),
        (lambda norm, x: norm(x[:, :1]), r"has weight of shape \[8\], for rows of 1"),
        (lambda norm, x: norm(x[(None,) * 7]), "is given 9 dimensions"),
        (lambda norm, x: torch.vmap(norm)(x), "is called under"),
        (lambda norm, x: torch.func.jvp(norm, (x,), (x.flip(0),))[1], "is called under"),
    ],
)
def test_other_calls_run_the_modules_own_code_unless_strict(device, call, reason):
    norm, original = patched_beside_original(shaken(LlamaRMSNorm(8)).to(device), strict=False)
    x = torch.randn(3, 8, device=device)
    got, expected = call(norm, x), call(original, x)
    assert (type(got), got.requires_grad) == (type(expected), expected.requires_grad)
    assert torch.equal(got, expected)
    lf.patch(norm, strict=True)
    with pytest.raises(RuntimeError, match=f"LlamaRMSNorm {reason}"):
        call(norm, x)


def test_a_call_that_failed_fails_alike(device):
    norm, _ = patched_beside_original(nn.LayerNorm(8, elementwise_affine=False), strict=False)
    with pytest.raises(RuntimeError, match=r"normalized_shape=\[8\]"):
        norm(torch.ones(2, 7, device=device))
    with pytest.raises(TypeError, match="must be Tensor, not NoneType"):
        norm(None)


def test_gradients_are_those_of_the_unpatched_model(device):
    model = random_model("qwen3_moe", MOE, device, experts_implementation="eager").train()
    prompt = prompt_on(device)
    with torch.enable_grad():
        for each in (pair := patched_beside_original(model)):
            each(prompt, labels=prompt).loss.backward()
    for ours, theirs in zip(*(each.parameters() for each in pair), strict=True):
        assert distance(ours.grad, theirs.grad) < 2e-5


def test_no_other_model_changes(device):
    model = random_model("qwen3_moe", MOE, device)
    sibling = type(model)(model.config).to(device)
    assert sibling.config is model.config
    classes = {type(module): dict(vars(type(module))) for module in model.modules()}
    config = copy.deepcopy(vars(model.config))
    lf.patch(model)
    assert vars(model.config) == config
    assert all(dict(vars(kind)) == members for kind, members in classes.items())
    assert our_ops_in(lambda: sibling(prompt_on(device))) == []


def test_a_patch_that_fails_changes_nothing(cpu, monkeypatch):
    model = nn.Sequential(nn.LayerNorm(8), nn.LayerNorm(8), nn.LayerNorm(8))
    for norm in model:
        norm.weight.data = torch.frombuffer(bytearray(33), dtype=torch.float32, offset=1)
    before = [(set(vars(norm)), norm.weight.data_ptr()) for norm in model]
    memory = [torch.empty(8)]

    def copy_of_the_first_only(weight):
        if not memory:
            raise torch.OutOfMemoryError
        return memory.pop()

    monkeypatch.setattr("lanefuse._models.calls.aligned_copy", copy_of_the_first_only)
    with pytest.raises(torch.OutOfMemoryError):
        lf.patch(model)
    assert [(set(vars(norm)), norm.weight.data_ptr()) for norm in model] == before


def test_a_patch_draws_no_random_numbers(cpu):
    model = nn.Sequential(nn.LayerNorm(11), nn.Dropout(0.3), nn.RReLU())
    state = torch.get_rng_state()
    assert list(lf.patch(model).swapped) == ["0"]
    assert torch.equal(torch.get_rng_state(), state)


def replicated(norm):
    """As DataParallel does for each GPU."""
    replica = norm._replicate_for_data_parallel()
    replica.weight = norm.weight.clone()
    return replica


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x)), replicated])
def test_a_copy_is_patched_and_uses_its_own_state(device, duplicate):
    norm, original = patched_beside_original(shaken(LlamaRMSNorm(8)).to(device))
    twin, x = duplicate(norm), torch.randn(3, 8, device=device)
    twin.variance_epsilon = original.variance_epsilon = 2.0
    assert distance(twin(x), original(x)) < 2e-6 < distance(norm(x), original(x))
    lf.unpatch(norm)
    assert our_ops_in(lambda: twin(x)) == ["rms_norm"]


def test_a_pickled_model_runs_in_another_process(device, tmp_path):
    model, original = patched_beside_original(random_model("qwen3_moe", MOE, device))
    prompt = prompt_on(device)
    torch.save((model, prompt, original(prompt).logits), tmp_path / "model.pt")
    script = """
import sys, torch
model, prompt, expected = torch.load(sys.argv[1], weights_only=False)
with torch.no_grad(), torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
    assert torch.dist(model(prompt).logits, expected) < 2e-5 * expected.norm()
assert any(event.name == "lanefuse::fused_experts" for event in profile.events())
"""
    subprocess.run([sys.executable, "-c", script, tmp_path / "model.pt"], check=True, timeout=300)


def test_a_deleted_model_is_freed_at_once_but_a_kept_forward_works(device):
    original = shaken(nn.Sequential(LlamaRMSNorm(8, 0.123), nn.LayerNorm(8))).to(device)
    model, x = copy.deepcopy(original), torch.randn(3, 8, device=device)
    lf.patch(nn.LayerNorm(8))  # Its imports leave cycles that hold the caller's frames.
    gc.disable()
    try:
        lf.patch(model, strict=True)
        model(x)
        weight, kept = weakref.ref(model[0].weight), model[1].forward
        del model
        assert weight() is None
    finally:
        gc.enable()
    assert distance(kept(x), original[1](x)) < 2e-6


def test_a_patched_model_compiles_whole_with_our_ops(device):
    model, original = patched_beside_original(random_model("qwen3_moe", MOE, device))
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    prompt = prompt_on(device)
    assert distance(compiled(prompt, use_cache=False).logits, original(prompt).logits) < 2e-5
    assert set(our_ops_in(lambda: compiled(prompt, use_cache=False))) == {
        "rms_norm",
        "fused_topk",
        "fused_experts",
        "linear",
        "attention",
        "_masked_attention",
    }


def test_layers_share_compiled_code_that_follows_their_state(device):
    layers = shaken(nn.ModuleList(nn.Sequential(LlamaRMSNorm(8), nn.LayerNorm(8)) for _ in range(3))).to(device)
    layers, originals = patched_beside_original(layers, strict=False)
    run = torch.compile(lambda layer, x: layer(x), fullgraph=True, dynamic=True, backend="aot_eager")
    for rows, (layer, original) in enumerate(zip(layers, originals, strict=True), 3):
        x = torch.randn(rows, 8, device=device)
        with torch.compiler.set_stance("default" if layer is layers[0] else "fail_on_recompile"):
            assert distance(run(layer, x), original(x)) < 2e-6
    layer[0].variance_epsilon = original[0].variance_epsilon = 9.0
    layer[1].eps = original[1].eps = 5.0
    assert distance(run(layer, x), original(x)) < 2e-6
    assert our_ops_in(lambda: run(layer, x)) == ["rms_norm", "layer_norm"]
    assert distance(run(layer.double(), x.double()), original.double()(x.double())) < 2e-6
    with torch.enable_grad():
        for out in (run(layer, x.double()), original(x.double())):
            out.square().sum().backward()
    assert distance(layer[0].weight.grad, original[0].weight.grad) < 2e-6


def saved_and_loaded_trace(model, x):
    file = io.BytesIO()
    torch.jit.save(torch.jit.trace(model, x), file)
    return torch.jit.load(io.BytesIO(file.getvalue()))


@pytest.mark.parametrize(
    "trace",
    [
        lambda model, x: torch.fx.symbolic_trace(model),
        lambda model, x: torch.fx.experimental.proxy_tensor.make_fx(model)(x),
        lambda model, x: torch.export.export(model, (x,)).module(),
        lambda model, x: torch.export.export(model, (x,), strict=True).module(),
        saved_and_loaded_trace,
    ],
    ids=["fx", "make_fx", "export", "strict_export", "jit_trace"],
)
def test_a_traced_graph_is_the_unpatched_one(device, trace):
    model = shaken(nn.Sequential(LlamaRMSNorm(8), nn.LayerNorm(8))).to(device)
    model, original = patched_beside_original(model, strict=False)
    x, other = torch.randn(2, 3, 8, device=device)
    ours, theirs = trace(model, x), trace(original, x)
    assert ours.code == theirs.code
    assert distance(ours(other), original(other)) < 2e-6


def test_the_first_call_may_be_captured_in_a_cuda_graph(gpu):
    model, original = patched_beside_original(shaken(nn.Sequential(LlamaRMSNorm(40), nn.LayerNorm(40))).to(gpu))
    x = torch.zeros(3, 40, device=gpu)
    original(x)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = model(x)
    x.normal_()
    graph.replay()
    assert distance(out, original(x)) < 2e-6


def test_refuses_what_is_no_module():
    for function in (lf.patch, lf.unpatch):
        with pytest.raises(ValueError, match="patch: model must be a torch.nn.Module, but is of type str"):
            function("gpt2")
