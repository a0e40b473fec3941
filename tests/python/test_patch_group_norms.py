"""patch() on group norms."""

import itertools

import pytest
import torch
import torch.nn.functional as F
import transformers
from dispatched import our_ops_in
from models import distance, from_transformers, needs, patched_beside_original, shaken
from torch import nn

import lanefuse as lf

pytestmark = pytest.mark.usefixtures("no_grad")


class Standardise(nn.Module):
    """Nothing in it is named as in a norm."""

    def __init__(self):
        super().__init__()
        self.gain, self.shift = nn.Parameter(torch.zeros(1, 12, 1, 1)), nn.Parameter(torch.zeros(12, 1, 1))

    def forward(self, image):
        batch, channels, height, width = image.shape
        parts = image.view(batch, 3, channels // 3, height, width)
        centred = parts - parts.sum((2, 3, 4), keepdim=True) / (channels // 3 * height * width)
        parts = centred / (parts.var((-1, -2, -3), correction=0, keepdim=True) + 0.25).sqrt()
        return parts.view(image.shape) * (1 + self.gain) + self.shift


def norm_with(step):
    """A GroupNorm whose forward is step(x, its usual result)."""
    forward = {"forward": lambda self, x: step(x, nn.GroupNorm.forward(self, x))}
    return type("OddNorm", (nn.GroupNorm,), forward)(3, 12)


def timm_layers():
    needs("timm")
    from timm import layers

    return layers


NORMS = {
    "plain": lambda: nn.GroupNorm(3, 12),
    "without_weights": lambda: nn.GroupNorm(4, 12, 0.5, affine=False),
    "one_group": lambda: nn.GroupNorm(1, 12),
    "one_for_each_channel": lambda: nn.GroupNorm(12, 12),
    "spelled_out": Standardise,
    "swish": lambda: norm_with(lambda x, y: y * y.sigmoid()),
    "bit": lambda: from_transformers("bit", "BitGroupNormActivation")(transformers.BitConfig(num_groups=3), 12),
    "timm": lambda: timm_layers().GroupNorm(12, 3),
    "timm_relu": lambda: timm_layers().GroupNormAct(12, 3),
    "timm_silu": lambda: timm_layers().GroupNormAct(12, 3, act_layer=nn.SiLU),
}


@pytest.mark.parametrize("name", NORMS)
def test_group_norms_are_swapped(device, name):
    norm, original = patched_beside_original(shaken(NORMS[name]()).to(device))
    for shape, scale in (((2, 12, 5, 6), 1e-3), ((1, 12, 12, 1), 1e4), ((3, 12, 4, 4), 1)):
        x = torch.randn(shape, device=device) * scale
        assert distance(norm(x), original(x)) < 2e-6
    assert our_ops_in(lambda: norm(x)) == ["group_norm"]
    x[0, 0, 0, 0] = torch.nan
    assert torch.equal(norm(x).isnan(), original(x).isnan())


def layouts(device):
    def drawn(*shape):
        return torch.randn(shape, device=device)

    return [
        drawn(3, 12),
        drawn(12, 3).T,
        drawn(2, 12, 5),
        drawn(2, 5, 12).mT,
        drawn(2, 24, 3, 5)[:, 12:],
        drawn(2, 12, 5, 3).mT,
        drawn(2, 3, 5, 24).movedim(-1, 1)[:, 12:],
        drawn(3, 5, 12).movedim(-1, 0)[None],  # Channels-last, but torch doesn't see it so.
        drawn(2, 5, 12).mT.unsqueeze(2),
        drawn(2, 5, 12).mT.unsqueeze(3),
        *(drawn(*shape, 12).movedim(-1, 1) for shape in ((2, 3, 5), (1, 3, 5), (2, 1, 5), (2, 3, 1), (2, 3, 2, 5))),
    ]


def test_the_result_is_laid_out_as_before(device):
    norm, original = patched_beside_original(shaken(nn.GroupNorm(2, 12)).to(device))
    for x in layouts(device):
        got, expected = norm(x), original(x)
        assert got.stride() == expected.stride()
        assert distance(got, expected) < 2e-6


def test_a_module_that_makes_its_result_contiguous_still_does(device):
    norm, original = patched_beside_original(norm_with(lambda x, y: y.contiguous()).to(device))
    x = torch.randn(2, 3, 5, 12, device=device).movedim(-1, 1)
    assert norm(x).is_contiguous() and distance(norm(x), original(x)) < 2e-6


def test_mixed_dtypes_and_autocast_give_what_they_gave(device):
    floats = (torch.float32, torch.float16, torch.bfloat16)
    for weight_dtype, dtype, casts in itertools.product(floats, floats, (False, True)):
        norm, original = patched_beside_original(shaken(nn.GroupNorm(3, 12)).to(device, weight_dtype))
        x = torch.randn(2, 12, 3, 5, device=device).to(dtype)
        with torch.autocast(device, torch.bfloat16, casts):
            try:
                expected = original(x)
            except RuntimeError:
                with pytest.raises(RuntimeError, match="strict.* raises RuntimeError on a probe"):
                    norm(x)
                continue
            got = norm(x)
        assert got.dtype == expected.dtype
        assert distance(got, expected) < 2 * torch.finfo(dtype).eps + 2e-6


def test_later_changes_are_followed(device):
    norm, original = patched_beside_original(shaken(NORMS["bit"]()).to(device), strict=False)
    x = torch.randn(2, 12, 3, 5, device=device)
    for name, value, ops in (("num_groups", 6, ["group_norm"]), ("activation", nn.Tanh(), [])):
        for each in (norm, original):
            setattr(each, name, value)
        assert distance(norm(x), original(x)) < 2e-6
        assert our_ops_in(lambda: norm(x)) == ops


def test_a_call_that_failed_fails_alike(device):
    norm, _ = patched_beside_original(nn.GroupNorm(4, 4, affine=False), strict=False)
    for shape, error in (((4,), "at least 2 dimensions"), ((2, 6, 3), "divisible"), ((1, 4, 1), "more than 1 value")):
        with pytest.raises((RuntimeError, ValueError), match=error):
            norm(torch.ones(shape, device=device))


@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last], ids=str)
def test_compiles_whole_for_any_image_size(device, memory_format):
    norm, original = patched_beside_original(shaken(NORMS["bit"]()).to(device))
    compiled = torch.compile(norm, fullgraph=True, dynamic=True, backend="aot_eager")
    for shape, stance in (((2, 12, 5, 7), "default"), ((4, 12, 9, 6), "fail_on_recompile")):
        x = torch.randn(shape, device=device).to(memory_format=memory_format)
        with torch.compiler.set_stance(stance):
            got, expected = compiled(x), original(x)
        assert got.stride() == expected.stride() and distance(got, expected) < 2e-6
    assert our_ops_in(lambda: compiled(x)) == ["group_norm"]


class UncentredNorm(nn.Module):
    def forward(self, x):
        groups = x.view(x.shape[0], 4, -1)
        return (groups * (groups.square().mean(-1, keepdim=True) + 1e-5).rsqrt()).view_as(x)


class InterleavedNorm(nn.GroupNorm):
    def forward(self, x):
        """Its weights run along the memory, and not along the channels."""
        plain = F.group_norm(x, 3).view(x.shape[0], -1, 12)
        return (plain * self.weight).view_as(x)


class RectifiedRowNorm(nn.Module):
    def forward(self, x):
        return F.layer_norm(x, x.shape[-1:]).relu()


DOING_MORE = [
    (norm_with(lambda x, y: F.gelu(y)), "computes "),
    (norm_with(lambda x, y: y + x), "computes "),
    (norm_with(lambda x, y: F.relu6(y)), "runs hardtanh"),
    (norm_with(lambda x, y: F.dropout(y, 0.1)), "draws random numbers"),
    (norm_with(lambda x, y: y[..., :4096]), "runs slice"),
    (norm_with(lambda x, y: -y if x.shape[-1] > 4096 else y), "depends on how many rows"),
    (norm_with(lambda x, y: F.group_norm(y, 2)), "takes statistics over runs of several lengths"),
    (UncentredNorm(), "doesn't subtract the mean of its groups"),
    (InterleavedNorm(3, 12), "differs from a plain norm"),
    (RectifiedRowNorm(), "runs relu"),
    (nn.GroupNorm(3, 12).double(), "is in torch.float64"),
    (from_transformers("pe_audio", "PeAudioMaskedGroupNorm")(3, 12), "also takes padding_mask"),
]


@pytest.mark.parametrize(("norm", "reason"), DOING_MORE, ids=[reason for _, reason in DOING_MORE])
def test_a_group_norm_that_does_more_is_left_with_the_reason(norm, reason):
    report = lf.patch(nn.Sequential(norm))
    assert not report.swapped
    assert report.skipped["0"].startswith(f"{type(norm).__name__} {reason}")
