"""Small random models."""

import copy
import importlib

import pytest
import torch
import transformers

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


def shaken(module):
    """Norms start as the identity, and experts as next to nothing."""
    with torch.no_grad():
        for parameter in module.parameters():
            parameter.add_(torch.randn_like(parameter) * (0.3 if parameter.dim() == 1 else 0.1))
    return module.eval()


def random_model(kind, sizes, device, dtype=torch.float32, **options):
    config = transformers.AutoConfig.for_model(kind, **sizes)
    return shaken(transformers.AutoModelForCausalLM.from_config(config, **options)).to(device, dtype)


def from_transformers(model, name):
    module = importlib.import_module(f"transformers.models.{model}.modeling_{model}")
    if not hasattr(module, name):
        pytest.skip(f"transformers {transformers.__version__} has no {name}", allow_module_level=True)
    return getattr(module, name)


def patched_beside_original(module, strict=True):
    original = copy.deepcopy(module)
    assert lf.patch(module, strict=strict).swapped
    return module, original


def prompt_on(device, length=9):
    return torch.randint(2, 99, (2, length), device=device)


def distance(a, b):
    return (torch.dist(a.double(), b.double()) / b.double().norm()).item()


def needs(package):
    return pytest.importorskip(package, reason=f"{package} is not installed")
