"""patch() beside the libraries that also change a model."""

import copy

import pytest
import torch
import torch.distributed as dist
from dispatched import our_ops_in
from models import MOE, SIZES, distance, needs, prompt_on, random_model, shaken
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor.parallel import SequenceParallel, parallelize_module
from transformers.models.llama.modeling_llama import LlamaRMSNorm

import lanefuse as lf


def test_timm_norms_keep_their_activation(device, no_grad):
    needs("timm")
    from timm import layers

    model = nn.ModuleDict(
        dict(
            relu=layers.RmsNormAct(4),
            identity=layers.LayerNormAct(4, apply_act=False),
            plain=layers.LayerNorm(4),
            channels_first=layers.LayerNorm2d(4),
        )
    ).to(device)
    report = lf.patch(model, strict=True)
    assert report.swapped.keys() == {"identity", "plain"}
    assert report.skipped == {"relu": "RmsNormAct runs relu", "channels_first": "LayerNorm2d runs permute"}
    x = torch.tensor([[-1.0, 2, -3, 4]], device=device)
    assert model["relu"](x).tolist() == [pytest.approx([0, 0.730, 0, 1.461], abs=1e-3)]
    assert distance(model["identity"](x), torch.layer_norm(x, [4])) < 2e-6


def test_lora_trains_as_before(device):
    peft = needs("peft")
    original = random_model("llama", SIZES, device)
    model = copy.deepcopy(original)
    lf.patch(model)
    prompt, gradients = prompt_on(device), []
    for each in (model, original):
        torch.manual_seed(1)
        adapted = peft.get_peft_model(each, peft.LoraConfig(target_modules=["q_proj"], init_lora_weights=False))
        adapted(prompt, labels=prompt).loss.backward()
        gradients.append(torch.cat([p.grad.flatten() for p in adapted.parameters() if p.requires_grad]))
    assert distance(*gradients) < 2e-5


@pytest.mark.parametrize("patches_first", [False, True])
def test_offloaded_modules_are_swapped(device, no_grad, patches_first):
    accelerate = needs("accelerate")
    model, prompt = random_model("qwen3_moe", MOE, "cpu"), prompt_on(device)
    expected = copy.deepcopy(model).to(device)(prompt).logits
    if patches_first:
        lf.patch(model, strict=True)
    accelerate.cpu_offload(model, torch.device(device))
    assert lf.patch(model, strict=True).skipped == {}
    assert distance(model(prompt).logits, expected) < 2e-5
    assert len(our_ops_in(lambda: model(prompt))) == 30
    lf.unpatch(model)
    assert our_ops_in(lambda: model(prompt)) == []
    assert distance(model(prompt).logits, expected) < 2e-5


@pytest.mark.parametrize("patches_first", [False, True])
def test_experts_quantised_by_torchao_run_their_own_code(cpu, no_grad, patches_first):
    needs("torchao")
    from torchao.quantization import FqnToConfig, Int8WeightOnlyConfig, PerRow, quantize_

    original, prompt = random_model("qwen3_moe", MOE, cpu, experts_implementation="eager"), prompt_on(cpu)
    model = copy.deepcopy(original)
    if patches_first:
        lf.patch(model)
    int8 = Int8WeightOnlyConfig(version=2, granularity=PerRow())
    for each in (model, original):
        quantize_(each, FqnToConfig({r"re:.*experts\.(gate_up|down)_proj": int8}), filter_fn=None)
    if not patches_first:
        reason = lf.patch(model).skipped["model.layers.0.mlp.experts"]
        assert reason == "Qwen3MoeExperts has a Int8Tensor as gate_up_proj"
    assert distance(model(prompt).logits, original(prompt).logits) < 2e-5
    assert set(our_ops_in(lambda: model(prompt))) == {"rms_norm", "linear", "rope", "attention", "fused_topk"}


@pytest.fixture
def mesh(device, tmp_path):
    dist.init_process_group("nccl" if device == "cuda" else "gloo", f"file://{tmp_path}/store", world_size=1, rank=0)
    yield init_device_mesh(device, (1,))
    dist.destroy_process_group()


@pytest.mark.parametrize("patches_first", [False, True])
def test_fsdp_works_in_either_order(device, mesh, patches_first):
    model, prompt = random_model("qwen3_moe", MOE, device, experts_implementation="eager"), prompt_on(device)
    original = copy.deepcopy(model)
    if patches_first:
        lf.patch(model)
    for module in (*model.model.layers, model):
        fully_shard(module, mesh=mesh)
    if not patches_first:
        assert lf.patch(model).skipped["model.norm"] == "Qwen3MoeRMSNorm has a DTensor as weight"
    with torch.no_grad():
        assert distance(model(prompt).logits, original(prompt).logits) < 2e-5
        assert len(our_ops_in(lambda: model(prompt))) == (30 if patches_first else 6)
    for each in (model, original):
        each(prompt, labels=prompt).loss.backward()
    assert distance(model.model.norm.weight.grad.full_tensor(), original.model.norm.weight.grad) < 2e-5


@pytest.mark.parametrize("kind", [nn.LayerNorm, LlamaRMSNorm])
def test_sequence_parallelism_works_after_a_patch(device, mesh, no_grad, kind):
    model, x = shaken(nn.Sequential(kind(8))).to(device), torch.randn(2, 4, 8, device=device)
    expected = model(x)
    lf.patch(model)
    parallelize_module(model, mesh, {"0": SequenceParallel()})
    assert distance(model(x).full_tensor(), expected) < 2e-6


def test_nested_tensors_run_the_modules_own_code(device, no_grad):
    norm, rows = shaken(nn.LayerNorm(8)).to(device), [torch.randn(count, 8, device=device) for count in (2, 3)]
    expected = norm(rows[1])
    lf.patch(norm)
    for layout in (torch.strided, torch.jagged):
        assert distance(norm(torch.nested.nested_tensor(rows, layout=layout)).unbind()[1], expected) < 2e-6
