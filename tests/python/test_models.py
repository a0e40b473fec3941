"""patch(), on small random models."""

import copy

import pytest
import torch
import transformers
from torch import nn
from transformers.models.llama.modeling_llama import LlamaRMSNorm
from transformers.models.t5.modeling_t5 import T5LayerNorm

import lanefuse as lf

SIZES = dict(
    vocab_size=99,
    hidden_size=64,
    intermediate_size=96,
    num_hidden_layers=2,
    num_attention_heads=4,
    num_key_value_heads=2,
    head_dim=16,
    pad_token_id=0,
)
MOE = dict(SIZES, moe_intermediate_size=32, num_experts=6, num_experts_per_tok=2)
MODELS = {
    "gpt2": (dict(vocab_size=99, n_embd=64, n_layer=2, n_head=4, bos_token_id=1, eos_token_id=1), "5 LayerNorm"),
    "llama": (SIZES, "5 LlamaRMSNorm"),
    "gemma": (SIZES, "5 GemmaRMSNorm"),
    "qwen3_moe": (MOE, "9 Qwen3MoeRMSNorm\nswapped 2 Qwen3MoeExperts"),
}


def random_model(kind, sizes, device, dtype=torch.float32, **options):
    config = transformers.AutoConfig.for_model(kind, **sizes)
    model = transformers.AutoModelForCausalLM.from_config(config, **options).eval()
    with torch.no_grad():
        for parameter in model.parameters():  # Norms start as the identity, and experts as next to nothing.
            parameter.add_(torch.randn_like(parameter) * (0.3 if parameter.dim() == 1 else 0.1))
    return model.to(device, dtype)


def distance(a, b):
    return (torch.dist(a.double(), b.double()) / b.double().norm()).item()


@pytest.mark.parametrize("kind", MODELS)
def test_a_patched_model_agrees(device, kind):
    model = random_model(kind, MODELS[kind][0], device)
    original = copy.deepcopy(model)
    parameters = dict(model.named_parameters())
    assert str(lf.patch(model)) == f"swapped {MODELS[kind][1]}"
    assert str(lf.patch(model)) == "swapped nothing"
    assert all(parameters[name] is parameter for name, parameter in model.named_parameters())
    assert model.state_dict().keys() == original.state_dict().keys()

    prompt = torch.randint(2, 99, (3, 30), device=device)
    exact = original(prompt).logits
    logits = model(prompt).logits
    assert distance(logits, exact) < 2e-5
    with pytest.raises(RuntimeError, match="inference op"):
        logits.sum().backward()
    greedy = dict(max_new_tokens=8, do_sample=False, attention_mask=torch.ones_like(prompt))
    assert torch.equal(model.generate(prompt, **greedy), original.generate(prompt, **greedy))

    # In half precision the two round at different places, so each is compared with float32.
    with torch.inference_mode():
        errors = [distance(each.bfloat16()(prompt).logits, exact) for each in (model, original)]
    assert errors[0] < 1.5 * errors[1]


def test_a_patched_model_compiles_whole(device):
    model = random_model("qwen3_moe", MOE, device)
    lf.patch(model)
    prompt = torch.randint(2, 99, (2, 9), device=device)
    with torch.no_grad():
        compiled = torch.compile(model, fullgraph=True, backend="aot_eager")(prompt, use_cache=False).logits
        assert distance(compiled, model(prompt).logits) < 2e-5


def test_a_float_residual_in_a_half_model_keeps_its_dtypes(device):
    norms = nn.ModuleList([T5LayerNorm(8), LlamaRMSNorm(8), nn.LayerNorm(8)]).to(device, torch.float16)
    originals = list(norms)
    assert len(lf.patch(norms).swapped) == 3
    x = torch.randn(4, 8, device=device)
    assert [norm(x).dtype for norm in norms] == [torch.float16, torch.float32, torch.float32]
    for ours, theirs in zip(norms, originals, strict=True):
        assert distance(ours(x), copy.deepcopy(theirs).float()(x)) < 1e-3


def test_experts_are_found_inside_a_wrapper(cpu):
    models = nn.ModuleDict(dict(a=random_model("qwen3_moe", MOE, cpu), b=random_model("qwen3_moe", MOE, cpu).double()))
    report = lf.patch(models)
    assert report.swapped["a.model.layers.0.mlp.experts"] == "Qwen3MoeExperts"
    assert report.skipped["b.model.layers.0.mlp.experts"] == "Qwen3MoeExperts is in torch.float64"


def test_transformers_can_ask_for_our_experts(device):
    import lanefuse.transformers  # noqa: F401

    model = random_model("qwen3_moe", MOE, device, experts_implementation="lanefuse")
    prompt = torch.randint(2, 99, (2, 9), device=device)
    ours = model(prompt).logits
    with pytest.raises(RuntimeError, match="lanefuse::fused_experts is an inference op"):
        ours.sum().backward()
    model.set_experts_implementation("eager")
    assert distance(ours, model(prompt).logits) < 2e-5


def test_experts_that_we_cannot_run_are_left_or_refused(cpu):
    model = random_model("qwen3_moe", dict(MOE, hidden_act="relu"), cpu)
    report = lf.patch(model)
    assert report.skipped["model.layers.0.mlp.experts"] == "Qwen3MoeExperts has the activation ReLU"
    model.set_experts_implementation("lanefuse")
    with pytest.raises(ValueError, match="can't run this model: Qwen3MoeExperts has the activation ReLU"):
        model(torch.ones(1, 2, dtype=torch.long))


class ChannelsFirstLayerNorm(nn.LayerNorm):
    def forward(self, x):
        return super().forward(x.movedim(1, -1)).movedim(-1, 1)


class CentredRMSNorm(nn.RMSNorm):
    def forward(self, x):
        return super().forward(x - x.mean(-1, keepdim=True))


class GatedRMSNorm(nn.RMSNorm):
    def forward(self, x, gate=None):
        return super().forward(x if gate is None else x * gate)


def test_only_plain_norms_are_swapped(cpu):
    shared, hooked = nn.RMSNorm(8, 0.1), nn.LayerNorm(8)
    hooked.register_forward_hook(lambda *_: None)
    buffered = nn.RMSNorm(8, 0.1, elementwise_affine=False)
    del buffered.weight
    buffered.register_buffer("weight", torch.ones(8), persistent=False)
    plain = dict(
        a=shared, b=shared, e=nn.RMSNorm(8), c=nn.LayerNorm(8, bias=False), d=nn.LayerNorm(8, elementwise_affine=False)
    )
    others = dict(
        hooked=hooked,
        buffered=buffered,
        two_dimensions=nn.LayerNorm((4, 8)),
        doubles=nn.LayerNorm(8).double(),
        channels_first=ChannelsFirstLayerNorm(8),
        centred=CentredRMSNorm(8, 0.1),
        gated=GatedRMSNorm(8, 0.1),
    )
    model = nn.ModuleDict(plain | others)
    report = lf.patch(model)
    assert (report.swapped.keys(), report.skipped.keys()) == (plain.keys(), others.keys())
    assert model["a"] is model["b"]
    x = torch.randn(4, 8)
    for name, module in plain.items():
        assert model[name] is not module
        assert distance(model[name](x), module(x)) < 2e-5
