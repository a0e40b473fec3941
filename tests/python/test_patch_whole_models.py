"""patch() on gated MLPs, routers and RoPE, which with the rest make a whole model's logits those of the Decoder."""

import copy
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import transformers
from dispatched import our_ops_in
from models import (
    MOE,
    SIZES,
    distance,
    from_transformers,
    needs,
    patched_beside_original,
    prompt_on,
    random_model,
    shaken,
)
from tiny_checkpoints import FAMILIES, in_transformers, prompts_of, save_tiny
from torch import nn

import lanefuse as lf
import lanefuse.transformers

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32], ids=str)
@pytest.mark.parametrize("kind", ["llama", "qwen3_moe"])
def test_logits_depend_on_neither_the_batch_nor_the_cache(device, kind, dtype):
    model = random_model(kind, MOE if "moe" in kind else SIZES | dict(intermediate_size=99), device, dtype)
    lf.patch(model, strict=True)
    ids = torch.randint(2, 99, (5, 23), device=device)
    mask = torch.arange(23, device=device) >= torch.tensor([[0], [7], [22], [1], [0]], device=device)
    with torch.inference_mode():
        together = model(ids, attention_mask=mask, position_ids=(mask.cumsum(1) - 1).clamp(min=0)).logits
        for row, kept, logits in zip(ids, mask, together, strict=True):
            assert torch.equal(model(row[None, kept]).logits[0], logits[kept])
        cache = model(ids[:1, :-1]).past_key_values
        assert torch.equal(model(ids[:1, -1:], past_key_values=cache).logits[0, 0], together[0, -1])
    assert torch.equal(model.train()(ids[:1]).logits[0], together[0])


@pytest.mark.parametrize("family", FAMILIES)
def test_a_training_model_has_the_decoders_logits(device, tmp_path, family):
    if family == "granitemoe":
        from_transformers(family, "GraniteMoeExperts")  # patch leaves the experts that came before 5.13.
    ids = torch.tensor(prompts_of(140, 140), device=device)
    options = dict(attn_implementation="lanefuse") if family == "gpt_oss" else {}
    model = in_transformers(save_tiny(family, tmp_path), **options).to(device).train()
    lf.patch(model, strict=True)
    model.gradient_checkpointing_enable()
    logits = lf.linear(
        model.model(ids, use_cache=False).last_hidden_state, model.lm_head.weight, out_dtype=torch.float32
    )
    logits = logits * (1 / getattr(model.config, "logits_scaling", 1))
    assert torch.equal(logits, lf.Decoder.from_pretrained(tmp_path, device=device).logits(ids))
    logits.square().mean().backward()
    assert all(each.grad.any() for each in model.parameters())


def test_the_report_says_what_still_runs_in_torch(cpu):
    report = lf.patch(random_model("qwen3_moe", MOE, cpu))
    kinds = ["Qwen3MoeForCausalLM", "Qwen3MoeModel", "Embedding", "Qwen3MoeDecoderLayer", "Qwen3MoeSparseMoeBlock"]
    assert list(dict.fromkeys(report.in_torch.values())) == kinds
    assert "still in torch: the own steps of 1 Qwen3MoeForCausalLM, " in str(report)


class Mlp(nn.Module):
    def __init__(self):
        super().__init__()
        self.a, self.b, self.c = nn.Linear(8, 6), nn.Linear(8, 6), nn.Linear(6, 8)


def mlp_of(forward):
    return shaken(type("TheMLP", (Mlp,), dict(forward=forward))())


def test_an_mlp_goes_on_calling_its_layers_in_their_order(device):
    module = mlp_of(lambda self, x: self.c(self.b(x) * nn.functional.gelu(self.a(x)))).to(device)
    (module, original), x, called = patched_beside_original(module), torch.randn(3, 8, device=device), []
    for name, layer in module.named_children():
        layer.register_forward_hook(lambda *_, name=name: called.append(name))
    assert our_ops_in(lambda: module(x)) == ["linear", "linear", "gelu_and_mul", "linear"]
    assert called == ["b", "a", "c"] and distance(module(x), original(x)) < 2e-6


@pytest.mark.parametrize(
    ("forward", "reason"),
    [
        (lambda self, x: self.c(nn.functional.silu(self.a(x)) * self.b(x).clamp(max=1e4)), "runs clamp"),
        (lambda self, x: self.c(nn.functional.silu(self.a(x)) * self.b(x)) * 2, "calls its layers in another way"),
        (lambda self, x: self.c(nn.functional.silu(self.a(x)) * self.b(x + 1)), "calls its layers in another way"),
        (lambda self, x: self.c(self.a(x).sigmoid() * self.b(x)), "computes b*sigmoid(a)"),
    ],
)
def test_an_mlp_that_does_more_is_left(cpu, forward, reason):
    assert reason in lf.patch(mlp_of(forward)).skipped[""]


def router_of(choose):
    class TheRouter(nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = nn.Parameter(torch.randn(6, 8))

        def forward(self, x):
            return tuple(choose(x @ self.weight.T))

    return TheRouter()


@pytest.mark.parametrize(
    ("choose", "reason"),
    [
        (lambda logits: logits.softmax(-1).topk(2), None),
        (lambda logits: logits.softmax(0).topk(2), "in another way than fused_topk"),
        (lambda logits: logits.softmax(-1).topk(2, largest=False), "in another way than fused_topk"),
        (lambda logits: (2 * logits).softmax(-1).topk(2), "computes 2*"),
        (lambda logits: logits.sigmoid().topk(2), "computes sigmoid(matmul"),
    ],
)
def test_a_router_is_taken_only_if_it_is_fused_topk(device, choose, reason):
    router, x = router_of(choose).to(device), torch.randn(5, 8, device=device)
    expected, report = router(x), lf.patch(router, strict=True)
    assert reason in report.skipped[""] if reason else report.swapped
    torch.testing.assert_close(router(x), expected)


@pytest.mark.parametrize("view", [lambda x: x, lambda x: x.data], ids=["itself", "data"])
def test_what_a_hook_changes_is_not_taken_from_before_the_rounding(device, view):
    model, prompt = random_model("qwen3_moe", MOE, device, torch.bfloat16), prompt_on(device)
    model.model.rotary_emb.register_forward_hook(lambda *call: [view(each).fill_(0.5) for each in call[2]] and None)
    for layer in model.model.layers:
        layer.mlp.gate.register_forward_hook(lambda *call: view(call[2][1]).zero_().any() or None)
    model, original = patched_beside_original(model)
    assert lf.patch(copy.deepcopy(original)).swapped.keys() > {"model.rotary_emb", "model.layers.0.mlp.gate"}
    with torch.inference_mode():
        assert "rope" not in our_ops_in(lambda: model(prompt))
        assert distance(model(prompt).logits, original(prompt).logits) < 0.02
        assert not model.model.layers[0].mlp(torch.randn(1, 9, model.config.hidden_size).to(model.lm_head.weight)).any()


def test_rope_stays_ours_when_a_hook_only_takes_the_address_of_its_angles(device, no_grad):
    model, prompt = random_model("llama", SIZES, device), prompt_on(device)
    lf.patch(model)
    model.model.rotary_emb.register_forward_hook(lambda *call: [each.data_ptr() for each in call[2]] and None)
    assert our_ops_in(lambda: model(prompt)).count("rope") == 4


def test_rope_follows_the_modules_own_angles(device, no_grad):
    rope = dict(rope_type="dynamic", factor=4.0, rope_theta=1e4)
    model = random_model("llama", SIZES | dict(rope_parameters=rope, max_position_embeddings=16), device)
    (model, original), prompt = patched_beside_original(model, strict=False), prompt_on(device, 40)
    assert our_ops_in(lambda: model(prompt)).count("rope") == 4
    for positions in (None, torch.arange(40, device=device)[None] - 5, torch.arange(40, device=device)[None] + 0.5):
        assert distance(*(each(prompt, position_ids=positions).logits for each in (model, original))) < 2e-5


def test_rope_follows_a_helper_that_is_replaced_and_angles_that_need_gradients(device, monkeypatch):
    pair, prompt = patched_beside_original(random_model("llama", SIZES, device), strict=False), prompt_on(device)
    cosines = []
    for model in pair:
        with model.model.rotary_emb.register_forward_hook(lambda *call: cosines.append(call[2][0].requires_grad_())):
            model(prompt).logits.square().sum().backward()
    assert distance(*(each.grad for each in cosines)) < 2e-5
    monkeypatch.setattr(sys.modules[type(model).__module__], "rotate_half", lambda x: x.flip(-1))
    assert distance(*(each(prompt).logits for each in pair)) < 2e-5


def test_rope_of_another_kind_is_left(cpu):
    several = from_transformers("qwen3_5", "Qwen3_5TextRotaryEmbedding")(
        transformers.AutoConfig.for_model("qwen3_5_text")
    )
    assert not lf.patch(several).swapped
    assert "doesn't turn the two halves" in lf.patch(random_model("cohere", SIZES, cpu)).skipped["model.rotary_emb"]


@pytest.mark.parametrize("how", ["padded", "autocast", "compiled"])
def test_a_patched_model_trains_with_our_ops(device, how):
    model, original = patched_beside_original(random_model("llama", SIZES, device).train())
    prompt = prompt_on(device, 12)
    mask = (torch.arange(12, device=device) >= torch.tensor([[0], [4]], device=device)).long()
    labels = prompt.masked_fill(mask.roll(1, 1) * mask == 0, -100)

    def step(model):
        with torch.autocast(device, torch.bfloat16, how == "autocast"):
            loss = model(prompt, attention_mask=mask, labels=labels, use_cache=False).loss
        loss.backward()

    run = torch.compile(model, fullgraph=True, backend="aot_eager") if how == "compiled" else model
    assert {"rms_norm_backward", "act_and_mul_backward_with_up"} <= set(our_ops_in(lambda: step(run)))
    step(original)
    ours, theirs = (torch.cat([each.grad.flatten() for each in one.parameters()]) for one in (model, original))
    assert distance(ours, theirs) < (0.05 if how == "autocast" else 2e-5)


@pytest.mark.parametrize(("dtype", "autocast"), [(torch.float16, torch.bfloat16), (torch.bfloat16, torch.float16)])
def test_autocast_to_the_other_half(device, dtype, autocast):
    model, original = patched_beside_original(random_model("llama", SIZES, device, dtype))
    with torch.autocast(device, autocast):
        prompt = prompt_on(device)
        ours, theirs = (each(prompt).logits for each in (model, original))
    assert ours.dtype is theirs.dtype and distance(ours, theirs) < 0.05


def test_lora_on_smollm2_follows_the_unpatched_loss(cpu):
    name, peft = "HuggingFaceTB/SmolLM2-135M-Instruct", needs("peft")
    text = " ".join((ROOT / "LICENSE").read_text("utf-8").split()[:24])
    ids = transformers.AutoTokenizer.from_pretrained(name)(text, return_tensors="pt").input_ids
    base = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    model = peft.get_peft_model(base, peft.LoraConfig(r=4, target_modules=["q_proj", "v_proj", "up_proj"])).train()
    start = copy.deepcopy(peft.get_peft_model_state_dict(model))

    def losses():
        peft.set_peft_model_state_dict(model, start)
        optimizer, found = torch.optim.SGD([each for each in model.parameters() if each.requires_grad], 0.05), []
        for _ in range(4):
            optimizer.zero_grad()
            loss = model(ids, labels=ids).loss
            loss.backward()
            optimizer.step()
            found.append(loss.item())
        return found

    unpatched = losses()
    assert "LlamaMLP" in lf.patch(model, strict=True).swapped.values()
    assert losses() == pytest.approx(unpatched, rel=1e-4) and unpatched[-1] < 0.95 * unpatched[0]


@pytest.mark.full
def test_the_example_scores_what_it_sampled_bit_for_bit(cpu):
    subprocess.run(
        [sys.executable, ROOT / "examples/torch_models/sample_and_train.py", "--device", cpu], check=True, timeout=900
    )
