"""patch() on RMS norms with a gate."""

import itertools

import pytest
import torch
import torch.nn.functional as F
from dispatched import our_ops_in
from models import distance, from_transformers, patched_beside_original, shaken
from torch import nn
from transformers.activations import ACT2FN

import lanefuse as lf

pytestmark = pytest.mark.usefixtures("no_grad")

Qwen = from_transformers("qwen3_next", "Qwen3NextRMSNormGated")


def mamba_norm(*sizes):
    return from_transformers("mamba2", "Mamba2RMSNormGated")(*sizes)


def falcon_norm(size, **options):
    norm = from_transformers("falcon_h1", "FalconH1RMSNormGated")(size, **options)
    if norm(torch.ones(2, 1, size)).dim() == 2:
        pytest.skip("this version's norm also drops a dimension of 1, so patch leaves it alone")
    return norm


def gated_with(step):
    """Its forward is step(self, x, gate)."""
    norm = type("OddNorm", (nn.Module,), {"forward": lambda self, x, gate: step(self, x, gate)})()
    norm.weight = nn.Parameter(torch.ones(24))
    return norm


def rms(x):
    return x / (x.square().sum(-1, keepdim=True) / 24 + 0.1).sqrt()


NORMS = {
    "qwen3_next": lambda: Qwen(24),
    "mamba2": lambda: mamba_norm(24, 24),
    "zamba2_groups": lambda: from_transformers("zamba2", "Zamba2RMSNormGated")(24, 8),
    "falcon_h1": lambda: falcon_norm(24, norm_before_gate=False),
    "falcon_h1_groups": lambda: falcon_norm(24, n_groups=4),
    "offset": lambda: gated_with(lambda self, x, gate: gate * rms(x) * (1 + self.weight) * gate.sigmoid()),
    "without_weight": lambda: gated_with(lambda self, x, gate: F.rms_norm(F.silu(gate) * x, [24])),
}


@pytest.mark.parametrize("name", NORMS)
def test_gated_norms_are_swapped(device, name):
    norm, original = patched_beside_original(shaken(NORMS[name]()).to(device))
    for shape, scale in (((5, 24), 1e-3), ((2, 1, 24), 1e4), ((3, 7, 24), 1)):
        x, gate = torch.randn(2, *shape, device=device) * scale
        assert distance(norm(x, gate), original(x, gate)) < 2e-6
    assert our_ops_in(lambda: norm(x, gate=gate)) == ["gated_rms_norm"]
    assert norm(x[:0], gate[:0]).shape == (0, 7, 24)


@pytest.mark.parametrize("name", ["mamba2", "zamba2_groups", "falcon_h1_groups"])
def test_a_call_without_a_gate_runs_rms_norm(device, name):
    norm, original = patched_beside_original(shaken(NORMS[name]()).to(device))
    x = torch.randn(2, 5, 24, device=device)
    for call in (lambda: norm(x), lambda: norm(x, None), lambda: norm(gate=None, hidden_states=x)):
        assert distance(call(), original(x)) < 2e-6
        assert our_ops_in(call) == ["rms_norm"]


@pytest.mark.parametrize("name", ["qwen3_next", "zamba2_groups"])
def test_mixed_dtypes_give_what_they_gave(device, name):
    floats = (torch.float32, torch.bfloat16)
    for dtypes in (*itertools.product(floats, repeat=3), [torch.float16] * 3):
        norm, original = patched_beside_original(shaken(NORMS[name]()).to(device, dtypes[0]))
        x, gate = (torch.randn(2, 3, 24, device=device).to(each) for each in dtypes[1:])
        got, expected = norm(x, gate), original(x, gate)
        assert got.dtype == expected.dtype
        assert distance(got, expected) < 2 * max(torch.finfo(each).eps for each in dtypes) + 2e-6


def test_a_small_weight_keeps_a_large_gate_within_float16(device):
    norm, original = patched_beside_original(falcon_norm(24, n_groups=4).to(device, torch.float16))
    for each in (norm, original):
        each.weight.fill_(0.01)
    x, gate = torch.randn(3, 24, device=device).half(), torch.full((3, 24), 6e4, device=device).half()
    assert distance(norm(x, gate), original(x, gate)) < 1e-3


def layouts(device):
    def drawn(*shape):
        return torch.randn(shape, device=device)

    return [drawn(2, 5, 24), drawn(2, 5, 60)[..., 7:31], drawn(5, 2, 24).transpose(0, 1), drawn(2, 24, 5).mT]


@pytest.mark.parametrize("name", ["qwen3_next", "zamba2_groups", "offset"])
def test_the_result_is_laid_out_as_before(device, name):
    norm, original = patched_beside_original(shaken(NORMS[name]()).to(device))
    for x, gate in itertools.product(layouts(device), layouts(device)[::3]):
        got, expected = norm(x, gate), original(x, gate)
        assert got.stride() == expected.stride()
        assert distance(got, expected) < 2e-6


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (lambda norm, x: norm(x, x[:1]), "is given a gate of another shape"),
        (lambda norm, x: norm(x, x[:1].expand_as(x)), "is given a tensor that is expanded"),
        (lambda norm, x: norm(x, x.double()), "is given torch.float64"),
        (lambda norm, x: norm(x[(None,) * 6], x[(None,) * 6]), "is given 8 dimensions"),
    ],
)
def test_other_calls_run_the_modules_own_code_unless_strict(device, call, reason):
    norm, original = patched_beside_original(shaken(mamba_norm(24, 8)).to(device), strict=False)
    x = torch.randn(3, 24, device=device)
    assert torch.equal(call(norm, x), call(original, x))
    lf.patch(norm, strict=True)
    with pytest.raises(RuntimeError, match=f"Mamba2RMSNormGated {reason}"):
        call(norm, x)


@pytest.mark.parametrize("group", [8, 24])
def test_gradients_are_the_modules_own(device, group):
    inputs, found = torch.randn(2, 3, 24, device=device, requires_grad=True), []
    with torch.enable_grad():
        for norm in patched_beside_original(shaken(mamba_norm(24, group)).to(device)):
            found.append(torch.autograd.grad(norm(*inputs).sin().sum(), [inputs, norm.weight]))
    torch.testing.assert_close(*found)


def test_a_call_that_failed_fails_alike(device):
    x = torch.ones(3, 24, device=device)
    mamba, qwen = (patched_beside_original(each.to(device), strict=False)[0] for each in (mamba_norm(24, 24), Qwen(24)))
    with pytest.raises(TypeError, match="missing 1 required positional argument: 'hidden_states'"):
        mamba(gate=x)
    with pytest.raises(TypeError, match="missing 1 required positional argument: 'gate'"):
        qwen(x)
    with pytest.raises(AttributeError, match="'NoneType' object has no attribute 'to'"):
        qwen(x, None)


@pytest.mark.parametrize("name", ["qwen3_next", "zamba2_groups"])
def test_compiles_whole_for_any_token_count(device, name):
    norm, original = patched_beside_original(shaken(NORMS[name]()).to(device))
    compiled = torch.compile(lambda x, both: norm(x, both[..., :24]), fullgraph=True, dynamic=True, backend="aot_eager")
    for tokens, stance in ((5, "default"), (9, "fail_on_recompile")):
        x, both = torch.randn(3, tokens, 24, device=device), torch.randn(3, tokens, 40, device=device)
        with torch.compiler.set_stance(stance):
            assert distance(compiled(x, both), original(x, both[..., :24])) < 2e-6
    assert our_ops_in(lambda: compiled(x, both)) == ["gated_rms_norm"]


@pytest.mark.parametrize("compiles", [False, True], ids=["eager", "compiled"])
@pytest.mark.parametrize("changed", ["key", "table"])
def test_an_activation_that_is_looked_up_is_followed(device, monkeypatch, changed, compiles):
    norm, original = patched_beside_original(shaken(Qwen(24)).to(device), strict=False)
    call = torch.compile(norm, fullgraph=True, backend="aot_eager") if compiles else norm
    x, gate = torch.randn(2, 3, 24, device=device)
    before = call(x, gate)
    if changed == "key":
        norm.activation = original.activation = "sigmoid"
    else:
        monkeypatch.setitem(ACT2FN, norm.activation, nn.Sigmoid)
    assert distance(call(x, gate), original(x, gate)) < 2e-6 < distance(before, original(x, gate))


RECORDED = []
STEPS = {"recording": lambda x: RECORDED.append(x) or F.silu(x)}


class RecordingNorm(nn.Module):
    step = "recording"

    def forward(self, x, gate):
        return rms(x) * STEPS[self.step](gate)


DOING_MORE = [
    (from_transformers("kimi_linear", "KimiLinearRMSNormGated")(24), "computes weight*x*sigmoid(gate)/sqrt("),
    (gated_with(lambda self, x, gate: rms(x) * F.gelu(gate)), "computes "),
    (gated_with(lambda self, x, gate: rms(x * F.silu(gate)) * F.silu(gate)), "computes "),
    (gated_with(lambda self, x, gate: rms(x) * F.silu(gate.clamp(max=1e6))), "runs clamp"),
    (gated_with(lambda self, x, gate: rms(x) * F.silu(gate, inplace=True)), "writes over its gate"),
    (gated_with(lambda self, x, gate: rms(x) * F.silu(gate.half())), "differs from a plain norm"),
    (gated_with(lambda self, x, gate: rms(x * F.silu(gate)) + self.weight), "adds a bias to an RMS norm"),
    (gated_with(lambda self, x, gate: F.layer_norm(x, [24]) * F.silu(gate)), "subtracts the mean"),
    (gated_with(lambda self, x, gate: x / x.square().mean(0).sqrt() * F.silu(gate)), "normalises over something"),
    (RecordingNorm(), "may have a side effect, through RECORDED"),
]


@pytest.mark.parametrize(("norm", "reason"), DOING_MORE, ids=[reason for _, reason in DOING_MORE])
def test_a_gated_norm_that_does_more_is_left_with_the_reason(norm, reason):
    report = lf.patch(nn.Sequential(norm))
    assert not report.swapped and not RECORDED
    assert report.skipped["0"].startswith(f"{type(norm).__name__} {reason}")
