"""A patched model follows a function that is replaced under it, as fake quantisers and faster attentions do."""

import functools
import pkgutil

import pytest
import torch
import torch.nn.functional as F
from dispatched import our_ops_in
from models import MOE, SIZES, distance, patched_beside_original, prompt_on, random_model, shaken
from torch import nn

import lanefuse as lf

pytestmark = pytest.mark.usefixtures("no_grad")
either_way = pytest.mark.parametrize("compiles", [False, True], ids=["eager", "compiled"])

SDPA = "torch.nn.functional.scaled_dot_product_attention"


def follow_with(step, name, monkeypatch):
    own = pkgutil.resolve_name(name)
    monkeypatch.setattr(name, lambda *args, **keywords: step(own(*args, **keywords)))


def halved(x):
    return x / 2 if x.is_floating_point() else x


@either_way
@pytest.mark.parametrize(
    ("make", "op", "name"),
    [
        (lambda: nn.Linear(8, 8), "linear", "torch.nn.functional.linear"),
        (lambda: nn.LayerNorm(8), "layer_norm", "torch.nn.functional.layer_norm"),
        (lambda: nn.LayerNorm(8), "layer_norm", "torch.layer_norm"),
        (lambda: nn.RMSNorm(8), "rms_norm", "torch.rms_norm"),
        (lambda: nn.GroupNorm(2, 8), "group_norm", "torch.group_norm"),
    ],
)
def test_a_layer_follows_and_is_ours_again_afterwards(device, monkeypatch, make, op, name, compiles):
    torch.compiler.reset()
    module, x = shaken(make()).to(device), torch.randn(3, 8, device=device)
    expected = module(x)
    lf.patch(module)
    call = torch.compile(module, fullgraph=True, backend="aot_eager") if compiles else module
    assert set(our_ops_in(lambda: call(x))) == {op}
    with monkeypatch.context() as replacing:
        follow_with(torch.relu, name, replacing)  # A compiled graph calls a function by its name, and so runs it twice.
        torch.testing.assert_close(call(x), expected.relu())
    assert set(our_ops_in(lambda: call(x))) == {op}


@pytest.mark.parametrize("kind", ["llama", "qwen3_moe"])
@pytest.mark.parametrize(
    "name",
    [
        SDPA,
        "torch._C._nn.silu",
        "torch.cat",
        "torch.Tensor.mean",
        "torch.Tensor.pow",
        "torch.Tensor.__mul__",
        "torch.Tensor.__add__",
        "torch.Tensor.__neg__",
        "torch.Tensor.__getitem__",
    ],
)
def test_a_model_follows(device, monkeypatch, kind, name):
    model = random_model(kind, SIZES | MOE, device)
    (model, original), prompt = patched_beside_original(model, strict=False), prompt_on(device)
    before = model(prompt).logits
    with monkeypatch.context() as replacing:
        follow_with(halved, name, replacing)
        got, expected = model(prompt).logits, original(prompt).logits
    assert distance(got, expected) < 2e-5 < 1e-3 < distance(before, expected)
    assert torch.equal(model(prompt).logits, before)


def test_attention_follows_a_helper_of_transformers(device, monkeypatch):
    model, original = patched_beside_original(random_model("llama", SIZES, device), strict=False)
    prompt = prompt_on(device)
    mask = (torch.arange(9, device=device) >= torch.tensor([[0], [4]], device=device)).long()
    before = model(prompt, mask).logits[0]
    follow_with(halved, "transformers.integrations.sdpa_attention.repeat_kv", monkeypatch)
    got, expected = (each(prompt, mask).logits[0] for each in (model, original))
    assert distance(got, expected) < 2e-5 < 1e-3 < distance(before, expected)


def test_rope_follows_its_function(device, monkeypatch):
    model, original = patched_beside_original(random_model("llama", SIZES, device), strict=False)
    prompt = prompt_on(device)
    before = model(prompt).logits
    with monkeypatch.context() as replacing:
        replacing.setattr(f"{type(model).__module__}.apply_rotary_pos_emb", lambda q, k, cos, sin: (q, k))
        got, expected = model(prompt).logits, original(prompt).logits
    assert distance(got, expected) < 2e-5 < 1e-3 < distance(before, expected)
    assert torch.equal(model(prompt).logits, before)


@either_way
def test_attention_that_was_replaced_before_the_first_call_runs(device, monkeypatch, compiles):
    torch.compiler.reset()
    model, original = patched_beside_original(random_model("llama", SIZES, device), strict=False)
    call, prompt = torch.compile(model, fullgraph=True, backend="aot_eager") if compiles else model, prompt_on(device)
    follow_with(halved, SDPA, monkeypatch)
    assert distance(call(prompt).logits, original(prompt).logits) < 2e-5


@pytest.mark.parametrize("wrap", [functools.partial, torch.compiler.disable])
@pytest.mark.parametrize("name", [SDPA, "torch.rsqrt"])
def test_a_replacement_is_followed_inside_a_librarys_wrapper(device, monkeypatch, name, wrap):
    model, original = patched_beside_original(random_model("llama", SIZES, device), strict=False)
    prompt, own, factor = prompt_on(device), pkgutil.resolve_name(name), 1
    monkeypatch.setattr(name, wrap(lambda *args, **keywords: own(*args, **keywords) * factor))
    before = model(prompt).logits
    factor = 2
    got, expected = model(prompt).logits, original(prompt).logits
    assert distance(got, expected) < 2e-5 < 1e-3 < distance(before, expected)


def test_attention_follows_torchs_own_function_under_a_decorator(device, monkeypatch):
    model, original = patched_beside_original(random_model("llama", SIZES, device), strict=False)
    monkeypatch.setattr(SDPA, torch.no_grad()(F.scaled_dot_product_attention))
    prompt = prompt_on(device)
    with torch.enable_grad():
        for each in (model, original):
            each(prompt).logits.sum().backward()
    assert [each.model.layers[0].self_attn.q_proj.weight.grad for each in (model, original)] == [None, None]


def test_the_report_and_strict_name_an_attention_that_is_replaced(device, monkeypatch):
    model, original = patched_beside_original(random_model("llama", SIZES, device))
    follow_with(halved, SDPA, monkeypatch)
    reason = f"LlamaAttention runs a replacement of {SDPA}"
    assert lf.patch(original).skipped["model.layers.0.self_attn"] == reason
    with pytest.raises(RuntimeError, match=reason):
        model(prompt_on(device))


@pytest.mark.parametrize(("owner", "name", "kind"), [(F, "linear", nn.Linear), (torch, "layer_norm", nn.LayerNorm)])
def test_a_replacement_that_records_sees_each_call_and_no_probe(device, monkeypatch, owner, name, kind):
    layer, x, own, seen = kind(8, 8).to(device), torch.randn(3, 8, device=device), getattr(owner, name), []
    lf.patch(layer)
    layer(x)
    monkeypatch.setattr(owner, name, lambda x, *rest: seen.append(id(x)) or own(x, *rest))
    layer(x)
    assert seen == [id(x)]
