"""Which modules patch() takes, and the reasons that it gives for the others."""

import copy
import functools
import pickle
import random
import time
import types

import pytest
import torch
import torch.nn.functional as F
import transformers
from dispatched import our_ops_in
from models import MOE, SIZES, distance, from_transformers, prompt_on, random_model, shaken
from torch import nn
from transformers.models.nemotron_h.modeling_nemotron_h import NemotronHExperts
from transformers.models.qwen3_moe.modeling_qwen3_moe import Qwen3MoeExperts

import lanefuse as lf

pytestmark = pytest.mark.usefixtures("no_grad")


def norm_with(step, name="OddNorm"):
    """An RMSNorm whose forward is step(self, x, its usual result)."""

    def forward(self, x):
        return step(self, x, nn.RMSNorm.forward(self, x))

    return type(name, (nn.RMSNorm,), {"forward": forward})(8, 0.1)


class Whitening(nn.Module):
    """Nothing in it is named as in a norm."""

    def __init__(self):
        super().__init__()
        self.shift, self.gain, self.floor = nn.Parameter(torch.zeros(8)), nn.Parameter(torch.ones(8)), 0.25

    def forward(self, rows):
        flat = rows.reshape(-1, 8)
        centred = flat - flat.sum(1, keepdim=True) / 8
        spread = (flat.var(1, correction=0, keepdim=True) + self.floor).sqrt()
        return (self.shift + centred / spread * self.gain).view(rows.shape)


class OnePassNorm(nn.Module):
    def forward(self, x):
        variance, mean = torch.var_mean(x, -1, correction=0, keepdim=True)
        return (x - mean) * torch.rsqrt(variance + 1e-5)


class NamingItsClass(nn.LayerNorm):
    def __init__(self):
        super().__init__(8)
        self.label = "wide"

    def forward(self, x):
        return super(NamingItsClass, self).forward(x)  # noqa: UP008


PLAIN = {
    "naming_its_class": NamingItsClass,
    "var_mean": OnePassNorm,
    "without_bias": lambda: nn.LayerNorm(8, bias=False),
    "without_weights": lambda: nn.LayerNorm(8, elementwise_affine=False),
    "default_eps": lambda: nn.RMSNorm(8),
    "other_names": Whitening,
    "cohere": lambda: from_transformers("cohere", "CohereLayerNorm")(8),
    "olmo": lambda: from_transformers("olmo", "OlmoLayerNorm")(8),
    "nemotron": lambda: from_transformers("nemotron", "NemotronLayerNorm1P")(8),
    "deberta": lambda: from_transformers("deberta", "DebertaLayerNorm")(8),
    "llama4": lambda: from_transformers("llama4", "Llama4TextL2Norm")(),
}


@pytest.mark.parametrize("name", PLAIN)
def test_plain_norms_are_swapped(device, name):
    norm = shaken(PLAIN[name]()).to(device)
    original = copy.deepcopy(norm)
    assert lf.patch(nn.ModuleDict(dict(a=norm, b=norm)), strict=True).swapped.keys() == {"a", "b"}
    for shape, scale in (((8,), 1e-3), ((5, 8), 1e4), ((2, 1, 3, 2, 8), 1)):
        x = torch.randn(shape, device=device) * scale
        assert distance(norm(x), original(x)) < 2e-6


class GatedNorm(nn.RMSNorm):
    def forward(self, x, gate=None):
        return super().forward(x if gate is None else x * gate)


class ResidualNorm(nn.RMSNorm):
    def forward(self, x, residual=None, prenorm=False):
        return super().forward(x if residual is None else x + residual)


RECORDED = []


class RecordingNorm(nn.RMSNorm):
    def forward(self, x):
        RECORDED.append(x)
        return super().forward(x)


def record(x):
    RECORDED.append(x)


def recorded(forward):
    @functools.wraps(forward)
    def wrapper(self, x):
        return record(x) or forward(self, x)

    return wrapper


class DecoratedNorm(nn.RMSNorm):
    forward = recorded(nn.RMSNorm.forward)


def with_attribute(norm, value):
    norm.extra = value
    return norm


def with_own_forward(norm):
    norm.forward = lambda x: 2 * x
    return norm


def remembering(norm):
    norm.history = []
    return norm


DOING_MORE = [
    (norm_with(lambda self, x, y: y.relu()), "runs relu"),
    (norm_with(lambda self, x, y: y.clamp(-1e6, 1e6)), "runs clamp"),
    (norm_with(lambda self, x, y: y.nan_to_num()), "runs nan_to_num"),
    (norm_with(lambda self, x, y: y + 1e-6 * x), "computes "),
    (norm_with(lambda self, x, y: y[:4096]), "runs slice"),
    (norm_with(lambda self, x, y: y.relu() if x.dim() == 4 else y), "runs relu"),
    (norm_with(lambda self, x, y: -y if x.shape[0] > 4096 else y), "depends on how many rows there are"),
    (norm_with(lambda self, x, y: -y if x.numel() > 1 << 20 else y), "depends on how many rows there are"),
    (norm_with(lambda self, x, y: -y if 1e9 in x.view(-1).tolist() else y), "reads its values outside torch"),
    (norm_with(lambda self, x, y: y.half().float()), "differs from a plain norm"),
    (norm_with(lambda self, x, y: y.to(torch.float8_e4m3fn).float()), "converts to torch.float8_e4m3fn"),
    (norm_with(lambda self, x, y: F.dropout(y, 0.1)), "draws random numbers"),
    (norm_with(lambda self, x, y: (x.mul_(2), y)[1]), "writes over its input"),
    (norm_with(lambda self, x, y: (y, x)), "returns a tuple"),
    (norm_with(lambda self, x, y: setattr(self, "last", x) or y), "changes its attribute last"),
    (remembering(norm_with(lambda self, x, y: self.history.append(x) or y)), "changes its attribute history"),
    (norm_with(lambda self, x, y: x * x.square().mean(0, keepdim=True).rsqrt()), "normalises over something other"),
    (nn.LayerNorm((4, 8)), "has weight of shape [4, 8]"),
    (nn.LayerNorm((4, 8), elementwise_affine=False), "normalises over something other"),
    (nn.LayerNorm(8).double(), "is in torch.float64"),
    (RecordingNorm(8), "may have a side effect, through RECORDED"),
    (DecoratedNorm(8), "may have a side effect, through RECORDED"),
    (norm_with(lambda self, x, y: record(x) or y), "may have a side effect, through RECORDED"),
    (with_attribute(norm_with(lambda self, x, y: self.extra(x) or y), record), "may have a side effect"),
    (norm_with(lambda self, x, y: x if random.random() < 1e-9 else y), "may have a side effect, through random"),
    (norm_with(lambda self, x, y: x if time.time() < 0 else y), "may have a side effect, through time"),
    (norm_with(lambda self, x, y: F.dropout(y, 0.1, torch.is_grad_enabled())), "depends on is_grad_enabled"),
    (norm_with(lambda self, x, y: -y if self.weight.requires_grad else y), "depends on requires_grad"),
    (norm_with(lambda self, x, y: -y if self.__class__.dump_patches else y), "depends on __class__.dump_patches"),
    (norm_with(lambda self, x, y: y[:, :4096] if y.dim() > 2 else y), "runs slice"),
    (norm_with(lambda self, x, y: y.squeeze()), "depends on how many rows"),
    (norm_with(lambda self, x, y: y.squeeze(0)), "depends on how many rows"),
    (norm_with(lambda self, x, y: -y if int(x.shape[0]) > 4096 else y), "depends on how many rows"),
    (norm_with(lambda self, x, y: -y if x.shape[:-1].numel() > 4096 else y), "depends on how many rows"),
    (norm_with(lambda self, x, y: -y if x.nbytes > 1 << 20 else y), "depends on how many rows"),
    (norm_with(lambda self, x, y: -y if x.stride(0) > 1 << 20 else y), "depends on how many rows"),
    (norm_with(lambda self, x, y: -y if x.dim() > 2 and len(x.view(-1, 8)) > 99 else y), "depends on how many rows"),
    (GatedNorm(8), "computes "),
    (ResidualNorm(8), "also takes residual, prenorm"),
    (with_own_forward(nn.LayerNorm(8)), "has a forward that was replaced on the instance"),
]


@pytest.mark.parametrize(("norm", "reason"), DOING_MORE, ids=[reason for _, reason in DOING_MORE])
def test_a_norm_that_does_more_is_left_with_the_reason(norm, reason):
    before = copy.copy(vars(norm))
    report = lf.patch(nn.Sequential(shaken(norm)))
    assert not report.swapped
    assert report.skipped["0"].startswith(f"{type(norm).__name__} {reason}")
    assert vars(norm).keys() == before.keys() and not getattr(norm, "history", RECORDED)


@pytest.mark.parametrize(
    ("condition", "provoke"),
    [
        (lambda self, x: x.dim() == 6, lambda norm, x: norm(x[(None,) * 4])),
        (lambda self, x: x.dtype == torch.float16, lambda norm, x: norm.half()(x.half())),
        (lambda self, x: self.training, lambda norm, x: norm.train()(x)),
        (lambda self, x: hasattr(self, "flag"), lambda norm, x: setattr(norm, "flag", 1) or norm(x)),
    ],
    ids=["rank", "dtype", "training", "attribute"],
)
def test_a_branch_that_the_patch_did_not_see_still_runs(device, condition, provoke):
    norm = norm_with(lambda self, x, y: y.relu() if condition(self, x) else y).eval().to(device)
    x = -torch.ones(3, 8, device=device)
    lf.patch(norm)
    assert our_ops_in(lambda: norm(x)) == ["rms_norm"]
    assert (provoke(norm, x) == 0).all()


RECTIFIES = False
SETTINGS = types.SimpleNamespace(rectifies=False)


@pytest.mark.parametrize("compiles", [False, True], ids=["eager", "compiled"])
@pytest.mark.parametrize("where", ["global", "object", "closure"])
def test_a_setting_outside_the_module_is_followed(device, monkeypatch, where, compiles):
    rectifies = False
    norm = norm_with(lambda self, x, y: y.relu() if RECTIFIES or SETTINGS.rectifies or rectifies else y).to(device)
    x = -torch.ones(3, 8, device=device)
    lf.patch(norm, strict=True)
    call = torch.compile(norm, fullgraph=True, backend="aot_eager") if compiles else norm
    assert (call(x) < 0).all()
    lf.patch(norm)
    assert (call(x) < 0).all()
    monkeypatch.setitem(globals(), "RECTIFIES", where == "global")
    monkeypatch.setattr(SETTINGS, "rectifies", where == "object")
    rectifies = where == "closure"
    assert (call(x) == 0).all()


@pytest.mark.parametrize("kind", ["Function", "Module", "Plain", "alias"])
def test_a_norm_that_uses_another_class_is_left_to_follow_its_settings(device, kind):
    rounds = False

    class Function(torch.autograd.Function):
        @staticmethod
        def forward(ctx, y):
            return y.round() if rounds else y.clone()

    class Module(nn.Module):
        def forward(self, y):
            return y.round() if rounds else y

    class Plain:
        is_on = False

        def apply(self, y):
            return y.round() if self.is_on else y

    alias = Function.apply
    steps = {
        "alias": lambda self, x, y: alias(y),
        "Function": lambda self, x, y: Function.apply(y),
        "Module": lambda self, x, y: Module()(y),
        "Plain": lambda self, x, y: Plain().apply(y),
    }
    norm, x = norm_with(steps[kind]).to(device), torch.randn(3, 8, device=device)
    assert lf.patch(norm).skipped == {"": f"OddNorm may have a side effect, through {kind}"}
    before = norm(x)
    rounds = Plain.is_on = True
    assert not torch.equal(before, before.round())
    assert torch.equal(norm(x), before.round())


def test_modules_that_cannot_be_examined_are_passed_over(cpu):
    scripted, graph = torch.jit.script(nn.LayerNorm(8)), torch.fx.symbolic_trace(Whitening())
    builtin = type("Rectifier", (nn.Module,), {"forward": torch.relu})()
    model = nn.Sequential(scripted, graph, builtin, nn.LazyBatchNorm1d(), nn.ModuleList(), nn.Module(), nn.LayerNorm(8))
    assert list(lf.patch(model).swapped) == ["6"]
    assert isinstance(pickle.loads(pickle.dumps(graph)), torch.fx.GraphModule)


def test_a_parametrization_is_followed(device):
    norm, x = shaken(nn.LayerNorm(8)).to(device), torch.randn(3, 8, device=device)
    expected = F.layer_norm(x, [8], norm.weight.tanh(), norm.bias)
    lf.patch(norm)
    nn.utils.parametrize.register_parametrization(norm, "weight", nn.Tanh())
    for each in (norm, copy.deepcopy(norm)):
        assert distance(each(x), expected) < 2e-6


def experts_of(model):
    return model.model.layers[0].mlp.experts


def routed(device):
    ids = torch.stack([torch.randperm(6)[:2] for _ in range(7)])
    return torch.randn(7, 64, device=device), ids.to(device), torch.rand(7, 2, device=device)


@pytest.mark.parametrize(
    "activation", ["silu", "gelu", "gelu_new", "gelu_fast", "gelu_python", "gelu_pytorch_tanh", "relu", "relu2"]
)
def test_an_activation_is_known_by_its_operations(device, activation):
    experts = experts_of(random_model("qwen3_moe", dict(MOE, hidden_act=activation), device))
    inputs = routed(device)
    expected = experts(*inputs)
    assert lf.patch(experts, strict=True).swapped
    assert distance(experts(*inputs), expected) < 2e-5


def test_experts_follow_later_changes(device):
    model = random_model("qwen3_moe", MOE, device, experts_implementation="eager")
    experts, original, (hidden, ids, weights) = experts_of(model), copy.deepcopy(experts_of(model)), routed(device)
    lf.patch(model)
    keywords = dict(top_k_weights=weights, top_k_index=ids)
    assert our_ops_in(lambda: experts(hidden, **keywords)) == ["fused_experts"]
    calls = []
    experts.act_fn.register_forward_hook(lambda *_: calls.append(1))
    assert distance(experts(hidden, **keywords), original(hidden, **keywords)) < 2e-6
    assert len(calls) == len(ids.unique())
    experts.act_fn = original.act_fn = nn.ReLU()
    assert distance(experts(hidden, **keywords), original(hidden, **keywords)) < 2e-6


def test_an_id_past_the_last_expert_is_passed_over_as_before(device):
    experts = experts_of(random_model("qwen3_moe", MOE, device, experts_implementation="eager"))
    hidden, ids, weights = routed(device)
    weights[::2, 0] = 0
    expected = experts(hidden, ids, weights)
    ids[::2, 0] = 6
    lf.patch(experts, strict=True)
    assert distance(experts(hidden, ids, weights), expected) < 2e-5


class ClampedExperts(Qwen3MoeExperts):
    def forward(self, hidden_states, top_k_index, top_k_weights):
        return super().forward(hidden_states, top_k_index, top_k_weights).clamp(-1e9, 1e9)


class UpFirstExperts(Qwen3MoeExperts):
    def _apply_gate(self, both):
        up, gate = both.chunk(2, -1)
        return self.act_fn(gate) * up


class LopsidedExperts(Qwen3MoeExperts):
    def _apply_gate(self, both):
        gate, up = both.chunk(2, -1)
        return self.act_fn(gate.clamp(max=1e6)) * up.clamp(-2e6, 1e6)


def nemotron_experts(device):
    config = transformers.AutoConfig.for_model(
        "nemotron_h", hidden_size=64, n_routed_experts=6, moe_intermediate_size=32
    )
    experts = NemotronHExperts(config)
    for weight in experts.parameters():
        nn.init.normal_(weight, std=0.1)
    return experts.to(device)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("kind", ["gpt_oss", "llama4_text", "nemotron_h"])
def test_other_kinds_of_experts_are_swapped(device, kind, dtype):
    hidden, *routing = routed(device)
    if kind == "gpt_oss":
        experts = experts_of(random_model(kind, dict(SIZES, num_local_experts=6), device))
    elif kind == "llama4_text":
        sizes = dict(SIZES, intermediate_size_mlp=96, num_local_experts=7)
        experts, routing = random_model(kind, sizes, device).model.layers[0].feed_forward.experts, []
        hidden = torch.randn(21, 64, device=device)
    else:
        experts = nemotron_experts(device)
    hidden = (hidden * 10).to(dtype)  # Past gpt-oss's limit.
    expected = experts.to(dtype).float()(hidden.float(), *routing)
    assert lf.patch(experts.to(dtype), strict=True).swapped
    assert distance(experts(hidden, *routing), expected) < (2e-5 if dtype is torch.float32 else 1e-2)


def test_experts_that_do_more_are_left_with_the_reason(cpu):
    model = random_model("qwen3_moe", MOE, cpu)
    models = dict(
        plain=model,
        clamped=ClampedExperts(model.config),
        up_first=UpFirstExperts(model.config),
        doubles=experts_of(copy.deepcopy(model)).double(),
        mish=experts_of(random_model("qwen3_moe", dict(MOE, hidden_act="mish"), cpu)),
        lopsided=LopsidedExperts(model.config),
        steeper=experts_of(random_model("gpt_oss", dict(SIZES, num_local_experts=4), cpu)),
        lfm2=random_model("lfm2_moe", dict(MOE, num_dense_layers=0, layer_types=["conv", "full_attention"]), cpu),
    )
    models["steeper"].alpha = 1.71
    report = lf.patch(nn.ModuleDict(models))
    assert report.swapped["plain.model.layers.0.mlp.experts"] == "Qwen3MoeExperts"
    assert report.swapped["lfm2.model.layers.0.feed_forward.experts"] == "Lfm2MoeExperts"
    for name in ("clamped", "lopsided", "steeper"):
        assert report.skipped.pop(name).startswith(f"{type(models[name]).__name__} computes ")
    assert report.skipped == {
        "up_first": "UpFirstExperts pairs or weighs its rows in another way than fused_experts",
        "doubles": "Qwen3MoeExperts is in torch.float64",
        "mish": "Qwen3MoeExperts runs mish",
        **{f"lfm2.model.layers.{i}.feed_forward.gate": "Lfm2MoeTopKRouter also takes expert_bias" for i in range(2)},
    }


def over_capacity(ids):
    return F.one_hot(ids, 6).cumsum(0).gather(2, ids[..., None])[..., 0] > 16


# Each gets the usual forward and its arguments, and differs from it only in some calls.
EXPERTS_DOING_MORE = {
    "clamps_halves": lambda f, x, ids, w: f(x, ids, w).clamp(-0.1, 0.1) if x.dtype == torch.half else f(x, ids, w),
    "widens": lambda f, x, ids, w: f(x, ids, w).float(),
    "has_a_capacity": lambda f, x, ids, w: f(x, ids, w.masked_fill(over_capacity(ids), 0)),
    "keeps_two": lambda f, x, ids, w: f(x, ids[:, :2], w[:, :2]),
    "counts_choices": lambda f, x, ids, w: f(x, ids, w / (ids.shape[1] - 1)),
    "counts_tokens": lambda f, x, ids, w: f(x, ids, w * 2 if x.shape[0] > 50 else w),
    "squeezes": lambda f, x, ids, w: f(x, ids, w).squeeze(0),
}


@pytest.mark.parametrize("name", EXPERTS_DOING_MORE)
def test_experts_that_do_more_in_some_calls_still_do(device, name):
    step = EXPERTS_DOING_MORE[name]

    class OddExperts(Qwen3MoeExperts):
        def forward(self, x, ids, weights):
            return step(super().forward, x, ids, weights)

    experts = experts_of(random_model("qwen3_moe", MOE, device, torch.half, experts_implementation="eager"))
    experts.__class__ = OddExperts
    original = copy.deepcopy(experts)
    lf.patch(experts)
    for tokens in (1, 64):
        weights, ids = torch.rand(tokens, 6, device=device).topk(3)
        inputs = torch.randn(tokens, 64, device=device).half(), ids, weights
        ours, theirs = experts(*inputs), original(*inputs)
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype) and distance(ours, theirs) < 5e-3


def test_transformers_can_ask_for_our_experts(device):
    import lanefuse.transformers  # noqa: F401

    model = random_model("qwen3_moe", MOE, device, experts_implementation="lanefuse")
    prompt = prompt_on(device)
    compiled = torch.compile(experts_of(model), fullgraph=True, backend="aot_eager")
    inputs = routed(device)
    assert torch.equal(compiled(*inputs), experts_of(model)(*inputs))
    found = []
    for implementation in ("lanefuse", "eager"):
        model.set_experts_implementation(implementation)
        with torch.enable_grad():
            logits = model(prompt).logits
            found.append([logits, *torch.autograd.grad(logits.square().sum(), experts_of(model).down_proj)])
    assert all(distance(ours, theirs) < 2e-5 for ours, theirs in zip(*found, strict=True))

    model = random_model("qwen3_moe", dict(MOE, hidden_act="mish"), device, experts_implementation="lanefuse")
    with pytest.raises(ValueError, match="can't run this model: Qwen3MoeExperts runs mish"):
        model(prompt)
