"""patch() beside the kernels from the Hub, which transformers puts in on loading and at each train() and eval()."""

import copy
import dataclasses
import pickle
import types

import pytest
import torch
import torch.nn.functional as F
import transformers
from models import distance, needs
from tiny_checkpoints import prompts_of, save_tiny
from torch import nn

import lanefuse as lf

kernels = needs("kernels")
pytestmark = pytest.mark.skipif(
    not hasattr(transformers.PreTrainedModel, "kernels_mode"), reason="this transformers takes no kernels by default"
)


# Like the Hub's, they compute the same as the model's own code, and round otherwise than we do.
class Norm(nn.Module):
    def forward(self, hidden_states):
        return F.rms_norm(hidden_states, self.weight.shape, self.weight, self.variance_epsilon)


class Silu(nn.Module):
    def forward(self, input):
        return input * input.sigmoid()


class Rope(nn.Module):
    def forward(self, q, k, cos, sin, unsqueeze_dim=1):
        turn = torch.complex(cos.float().chunk(2, -1)[0], sin.float().chunk(2, -1)[0]).unsqueeze(unsqueeze_dim)
        turned = (torch.complex(*x.float().chunk(2, -1)) * turn for x in (q, k))
        return tuple(torch.cat([each.real, each.imag], -1).to(q.dtype) for each in turned)


@dataclasses.dataclass(frozen=True)
class Repository:
    layer_name: str

    def load(self):
        return globals()[self.layer_name]


@pytest.fixture(params=[False, True], ids=["no kernels for this device", "kernels"])
def load(request, cpu, tmp_path):
    """The Hub has these three for GPUs alone."""
    layers = {"RMSNorm": "Norm", "SiLU": "Silu", "rotary_pos_emb": "Rope"} if request.param else {}
    with kernels.use_kernel_mapping({name: {cpu: Repository(layer)} for name, layer in layers.items()}):

        def load(**options):
            model = transformers.AutoModelForCausalLM.from_pretrained(tmp_path, **options)
            assert (model.model.norm.forward.__func__ is Norm.forward) == request.param
            return model

        save_tiny("llama", tmp_path)
        yield load


IDS = torch.tensor(prompts_of(20, 20))


def logits_of(model):
    return lf.linear(model.model(IDS).last_hidden_state, model.lm_head.weight, out_dtype=torch.float32)


@pytest.mark.parametrize("has_hooks", [False, True])
def test_the_decoders_logits_outlast_changes_of_mode(load, tmp_path, has_hooks):
    model, expected = load(), lf.Decoder.from_pretrained(tmp_path).logits(IDS)
    if has_hooks:
        hooks = needs("accelerate.hooks")
        hooks.attach_align_device_hook(model, execution_device="cpu")
    assert lf.patch(model, strict=True).skipped == {}
    for each in (model, *([] if has_hooks else [copy.deepcopy(model), pickle.loads(pickle.dumps(model))])):
        assert torch.equal(logits_of(each), expected)
        assert torch.equal(logits_of(each.train()), expected)
        assert torch.equal(logits_of(each.eval()), expected)


def test_other_models_keep_their_kernels(load, no_grad):
    model, other = load(), load()
    expected = logits_of(other)
    lf.patch(model, strict=True)
    assert not torch.equal(logits_of(model), expected)
    lf.unpatch(model)
    for each in (other, load(), model):
        assert torch.equal(logits_of(each.train()), expected)


def test_it_compiles_with_no_graph_break(load, no_grad):
    model = load(dtype=torch.float32)
    lf.patch(model, strict=True)
    expected = model(IDS, use_cache=False).logits
    assert distance(torch.compile(model, fullgraph=True, backend="eager")(IDS, use_cache=False).logits, expected) < 2e-5


def test_a_users_forward_is_not_taken_for_a_kernel(load):
    model = load()
    model.model.norm.forward = types.MethodType(lambda _, x: 2 * x, model.model.norm)
    assert lf.patch(model).skipped == {"model.norm": "LlamaRMSNorm has a forward that was replaced on the instance"}
