"""linear's own arguments, and the modules that patch() gives to it."""

import copy

import pytest
import torch
import torch.nn.functional as F
from cases import expect_close_after_gemm, matching_of
from dispatched import our_ops_in
from models import distance, shaken
from torch import nn
from transformers.pytorch_utils import Conv1D

import lanefuse as lf

pytestmark = pytest.mark.usefixtures("no_grad")


def test_out_dtype_and_out(device):
    x, weight = (torch.randn(shape, device=device).bfloat16() for shape in ((2, 3, 40), (24, 40)))
    wide = lf.linear(x, weight, out_dtype=torch.float32)
    assert wide.dtype is torch.float32
    expect_close_after_gemm(wide, F.linear(x.double(), weight.double()).cpu())
    assert torch.equal(lf.linear(x, weight), wide.bfloat16())
    assert torch.equal(lf.linear(x[1, 2], weight), wide[1, 2].bfloat16())
    residual = torch.ones_like(wide)
    assert lf.linear(x, weight, residual=residual, out=residual) is residual
    assert torch.equal(residual, wide + 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(out_dtype=torch.float16), "out_dtype must be x's torch.bfloat16 or torch.float32, but is torch.float16"),
        (dict(activation="swish"), "activation must be 'none' or 'silu' or .*, but is 'swish'"),
        (dict(gated=True), r"with gated, weight must have an even number of rows, but has shape \[3, 8\]"),
        (dict(bias=torch.ones(3)), "bias must have dtype bf16, but has f32"),
        (dict(out_dtype=torch.bfloat16, out=torch.ones(2, 3)), "out_dtype is torch.bfloat16, but out has dtype"),
    ],
)
def test_bad_arguments_are_named(cpu, options, message):
    with pytest.raises(ValueError, match=f"linear: {message}"):
        lf.linear(torch.ones(2, 8).bfloat16(), torch.ones(3, 8).bfloat16(), **options)


class ByHand(nn.Linear):
    def forward(self, x):
        return x @ self.weight.T + self.bias


LAYERS = {
    "linear": lambda: nn.Linear(24, 40),
    "square": lambda: nn.Linear(24, 24, bias=False),
    "one_output": lambda: nn.Linear(24, 1),
    "conv1d": lambda: Conv1D(40, 24),
    "square_conv1d": lambda: Conv1D(24, 24),
    "by_hand": lambda: ByHand(24, 40),
}


@pytest.mark.parametrize("name", LAYERS)
def test_a_linear_layer_is_swapped(device, name):
    layer = shaken(LAYERS[name]()).to(device)
    original = copy.deepcopy(layer)
    assert lf.patch(layer, strict=True).swapped
    for shape in ((24,), (5, 24), (2, 5, 24), (2, 1, 3, 24)):
        x = torch.randn(shape, device=device)
        assert our_ops_in(lambda x=x: layer(x)) == ["linear"]
        torch.testing.assert_close(layer(x), original(x), rtol=1e-5, atol=1e-5)
    with torch.autocast(device, torch.bfloat16):
        if name != "by_hand":  # Its bias stays in float32, and so the result does.
            torch.testing.assert_close(layer(x), original(x), rtol=0.02, atol=0.02)
        lf.patch(layer)
        assert layer(x).dtype is original(x).dtype
    with pytest.raises(RuntimeError, match="shapes cannot be multiplied"):
        layer(torch.ones(2, 23, device=device))


# Each gets the layer, its input and the usual result.
DOING_MORE = {
    "scales": (lambda self, x, y: y * 1.001, "computes"),
    "rectifies": (lambda self, x, y: y.relu(), "runs relu"),
    "clamps_if_large": (lambda self, x, y: y.clamp(-1e9, 1e9) if self.in_features > 20 else y, "runs clamp"),
    "swaps_rows": (lambda self, x, y: y.transpose(0, -2), "arranges its rows"),
    "counts_rows": (lambda self, x, y: y * 2 if x.shape[0] > 50 else y, "depends on how many rows"),
    "widens": (lambda self, x, y: y.double(), "turns torch.float32 into torch.float64"),
}


@pytest.mark.parametrize("name", DOING_MORE)
def test_a_layer_that_does_more_is_left_with_the_reason(cpu, name):
    step, reason = DOING_MORE[name]

    class Odd(nn.Linear):
        def forward(self, x):
            return step(self, x, super().forward(x))

    report = lf.patch(nn.Sequential(Odd(24, 40)))
    assert not report.swapped
    assert report.skipped["0"].startswith(f"Odd {reason}")


def test_lazy_and_parametrized_layers_work_as_before(device):
    model = nn.Sequential(nn.LazyLinear(8), nn.utils.parametrizations.weight_norm(nn.Linear(8, 8))).to(device)
    assert lf.patch(model).skipped.keys() >= {"0", "1"}
    x = torch.randn(3, 5, device=device)
    result = model(x)
    assert (
        distance(result, F.linear(F.linear(x, model[0].weight, model[0].bias), model[1].weight, model[1].bias)) < 2e-6
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_a_matching_cpu_has_the_bits_of_cuda(gpu, cpu, dtype):
    x, weight = torch.randn(70, 1000).to(dtype), torch.randn(136, 1000).to(dtype)
    with matching_of(gpu):
        expected = lf.linear(x, weight, activation="silu", gated=True)
    for rows in (1, 70):
        assert torch.equal(
            lf.linear(x[:rows].cuda(), weight.cuda(), activation="silu", gated=True).cpu(), expected[:rows]
        )
