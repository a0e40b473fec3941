"""patch() on published checkpoints, exactly as they load. A copy would hide where their weights lie."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch
from models import distance
from transformers import AutoModelForCausalLM, AutoTokenizer

import lanefuse as lf

ROOT = Path(__file__).parents[2]
GRANITE = "ibm-granite/granite-3.1-1b-a400m-instruct"
REPORTS = {
    "openai-community/gpt2": """swapped 25 LayerNorm
swapped 12 GPT2Attention
swapped 48 Conv1D
swapped 1 Linear
still in torch: the own steps of 1 GPT2LMHeadModel, 1 GPT2Model, 2 Embedding, 37 Dropout, 12 GPT2Block, 12 GPT2MLP, \
12 NewGELUActivation""",
    "HuggingFaceTB/SmolLM2-135M-Instruct": """swapped 30 LlamaAttention
swapped 211 Linear
swapped 30 LlamaMLP
swapped 61 LlamaRMSNorm
swapped 1 LlamaRotaryEmbedding
still in torch: the own steps of 1 LlamaForCausalLM, 1 LlamaModel, 1 Embedding, 30 LlamaDecoderLayer""",
    GRANITE: """swapped 24 GraniteMoeAttention
swapped 97 Linear
swapped 49 GraniteMoeRMSNorm
swapped 24 GraniteMoeTopKRouter
swapped 24 GraniteMoeExperts
swapped 1 GraniteMoeRotaryEmbedding
still in torch: the own steps of 1 GraniteMoeForCausalLM, 1 GraniteMoeModel, 1 Embedding, 24 GraniteMoeDecoderLayer, \
24 GraniteMoeMoE""",
}


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=pytest.mark.full) if name == GRANITE else name for name in REPORTS]
)
def test_a_checkpoint_is_patched_as_it_loads(cpu, no_grad, name):
    model, tokenizer = AutoModelForCausalLM.from_pretrained(name), AutoTokenizer.from_pretrained(name)
    prompt = tokenizer("Monday, Tuesday, Wednesday, Thursday,", return_tensors="pt")
    # Over a few tokens, one of them decides the rounding error by chance.
    inputs = tokenizer(" ".join((ROOT / "LICENSE").read_text("utf-8").split()[:100]), return_tensors="pt")
    greedy = dict(max_new_tokens=3, do_sample=False, pad_token_id=0)
    theirs, tokens = model(**inputs).logits, model.generate(**prompt, **greedy)

    assert str(lf.patch(model, strict=True)) == REPORTS[name]
    ours = model(**inputs).logits
    assert torch.equal(model.generate(**prompt, **greedy), tokens)
    assert " Friday" in tokenizer.decode(tokens[0])
    if model.dtype != torch.float32:  # The two round at different places, so each is compared with float32.
        widened = model.float()(**inputs).logits
        lf.unpatch(model)
        exact = model(**inputs).logits
        assert distance(ours, exact) < 1.5 * distance(theirs, exact)
        ours, theirs = widened, exact
    assert distance(ours, theirs) < 2e-5


@pytest.mark.full
def test_the_example_generates_the_same_text(cpu):
    example = ROOT / "examples" / "torch_models" / "generate.py"
    subprocess.run([sys.executable, example, "--device", cpu, "--tokens", "4"], check=True, timeout=900)
