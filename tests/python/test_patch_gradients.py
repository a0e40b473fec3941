"""patch() changes no gradient, whatever a module or a model does about them."""

import contextlib
import copy

import pytest
import torch
import torch.nn.functional as F
from dispatched import our_ops_in
from models import MOE, distance, needs, patched_beside_original, prompt_on, random_model, shaken
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode
from transformers.models.llama.modeling_llama import LlamaRMSNorm

import lanefuse as lf


class Reversed(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: x)
    backward = staticmethod(lambda ctx, grad: -grad)


def module_of(forward, **parts):
    module = type("TheMLP", (nn.Module,), dict(forward=forward))()
    for name, part in parts.items():
        setattr(module, name, nn.Parameter(torch.randn(part)) if isinstance(part, tuple) else part)
    return module


def mlp_of(forward, **parts):
    return module_of(forward, a=nn.Linear(8, 6), b=nn.Linear(8, 6), c=nn.Linear(6, 8), **parts)


def frozen_product(self, x):
    with torch.no_grad():
        return F.linear(x, self.weight)


def route(self, x):
    weights, ids = F.linear(x, self.weight).softmax(-1).topk(2)
    return weights / weights.sum(-1, keepdim=True).detach(), ids


STEERING = {
    "detached weight": lambda: module_of(lambda self, x: F.linear(x, self.weight.detach()), weight=(6, 8)),
    "no_grad": lambda: module_of(frozen_product, weight=(6, 8)),
    "norm": lambda: module_of(
        lambda self, x: x * (x.pow(2).mean(-1, True) + 0.1).rsqrt().detach() * self.weight, weight=(8,)
    ),
    "router": lambda: module_of(route, weight=(6, 8)),
    "mlp": lambda: mlp_of(lambda self, x: self.c(F.silu(self.a(x).data) * self.b(x))),
}


def all_gradients(call, module, x):
    x = x.detach().requires_grad_()
    result = call(module, x)
    loss = (result[0] if isinstance(result, tuple) else result).float().sin().sum() + x.sum()
    return torch.autograd.grad(loss, [x, *module.parameters()], materialize_grads=True)


def expect_same_gradients(pair, x, call=lambda module, x: module(x), bound=2e-5):
    for ours, theirs in zip(*(all_gradients(call, each, x) for each in pair), strict=True):
        assert torch.dist(ours.float(), theirs.float()) <= bound * theirs.float().norm()


def test_a_module_keeps_the_gradients_of_its_own_function(device):
    module = module_of(lambda self, x: F.linear(Reversed.apply(x), self.weight), weight=(6, 8)).to(device)
    original = copy.deepcopy(module)
    assert not lf.patch(module).swapped
    expect_same_gradients((module, original), torch.randn(3, 8, device=device))


@pytest.mark.parametrize("name", STEERING)
def test_a_module_that_steers_its_gradients_is_served_only_without_them(device, name):
    pair, x = patched_beside_original(STEERING[name]().to(device), strict=False), torch.randn(5, 8, device=device)
    expect_same_gradients(pair, x)
    lf.patch(pair[0], strict=True)
    with torch.no_grad():
        assert our_ops_in(lambda: pair[0](x))
    with pytest.raises(RuntimeError, match="stops or changes its gradients"):
        pair[0](x)


def test_an_activations_backward_hook_still_runs(device):
    module = mlp_of(lambda self, x: self.c(self.act(self.a(x)) * self.b(x)), act=nn.SiLU()).to(device)
    pair = patched_beside_original(module, strict=False)
    for each in pair:
        each.act.register_full_backward_hook(lambda _, found, __: (found[0] * 0,))
    expect_same_gradients(pair, torch.randn(5, 8, device=device))


def test_an_mlp_with_an_autocast_of_its_own_is_left(cpu):
    def forward(self, x):
        with torch.autocast("cuda", enabled=False):
            return self.c(F.silu(self.a(x)) * self.b(x))

    assert "autocast of its own" in lf.patch(mlp_of(forward)).skipped[""]


def test_an_error_in_an_mlps_layer_reaches_the_caller(cpu):
    module, _ = patched_beside_original(mlp_of(lambda self, x: self.c(F.silu(self.a(x)) * self.b(x))))
    module.b.register_forward_pre_hook(lambda *_: int("mine"))
    with pytest.raises(ValueError, match="mine"):
        module(torch.ones(2, 8))


def test_a_model_may_write_over_inputs_and_results(device):
    norms = patched_beside_original(shaken(LlamaRMSNorm(64)).to(device, torch.bfloat16))
    x = torch.randn(5, 64, device=device)
    expect_same_gradients(norms, x.bfloat16(), lambda norm, x: (y := x * 1).add_(norm(y)), bound=0.05)
    routers = patched_beside_original(
        random_model("qwen3_moe", MOE | dict(norm_topk_prob=True), device).model.layers[0].mlp.gate
    )
    expect_same_gradients(routers, x, lambda router, x: (found := router(x))[0].div_(2)[:, :2] * found[1].mul_(2.5))


def test_the_gradient_passes_the_weights_that_a_router_returned(device):
    block, _ = patched_beside_original(random_model("qwen3_moe", MOE, device, torch.bfloat16).model.layers[0].mlp)
    block.gate.register_forward_hook(lambda *call: call[2][1].register_hook(torch.zeros_like) and None)
    block(torch.randn(1, 5, 64, device=device).bfloat16()).sum().backward()
    assert block.experts.down_proj.grad.any() and not block.gate.weight.grad.any()


@pytest.mark.parametrize("kind", ["qwen3_moe", "mixtral"])
def test_the_gradient_passes_the_logits_that_a_router_returned(device, kind):
    prompt, found = prompt_on(device), []
    for model in patched_beside_original(random_model(kind, MOE, device)):
        result = model(prompt, output_router_logits=True)
        found += torch.autograd.grad(result.logits.square().sum(), result.router_logits[0])
    assert distance(*found) < 2e-5


@pytest.mark.parametrize("around", ["forward", "backward", "a part"])
def test_a_mode_around_one_of_a_checkpoints_passes(device, around):
    def under_a_mode(part):
        return FlopCounterMode(display=False) if part == around else contextlib.nullcontext()

    def region(layers, x):
        with under_a_mode("a part"):
            x = layers[0](x)
        return layers[1](x)

    pair = patched_beside_original(nn.Sequential(nn.Linear(8, 8), nn.Linear(8, 8)).to(device), strict=False)
    x = torch.randn(8, 8, device=device, requires_grad=True)
    for layers in pair:
        with under_a_mode("forward"):
            loss = checkpoint(region, layers, x, use_reentrant=False).square().sum()
        with under_a_mode("backward"):
            loss.backward()
    assert distance(*(layers[0].weight.grad for layers in pair)) < 2e-5


@pytest.mark.parametrize("patches_first", [False, True])
def test_adapters_on_experts_and_routers_train(device, patches_first):
    peft, prompt = needs("peft"), prompt_on(device)
    original = random_model("qwen3_moe", MOE, device, experts_implementation="eager")
    model, found = copy.deepcopy(original), []
    if patches_first:
        lf.patch(model)
    for each in (model, original):
        torch.manual_seed(1)
        adapted = peft.get_peft_model(each, peft.LoraConfig(r=2, target_modules="all-linear", init_lora_weights=False))
        if each is model:
            lf.patch(adapted)
        adapted(prompt, labels=prompt).loss.backward()
        found.append(torch.cat([weight.grad.flatten() for weight in adapted.parameters() if weight.requires_grad]))
    assert distance(*found) < 2e-5
