"""Inputs on which a plausible kernel gives a wrong number."""

import math
import re
import subprocess
import sys

import pytest
import torch

import lanefuse as lf


def test_a_product_is_right_wherever_it_is_in_range(device):
    x = torch.tensor([1e30, 1, 1e-30, 1e-30, 1e30], device=device)
    assert lf.cumprod(x).tolist() == pytest.approx([1e30, 1e30, 1, 1e-30, 1], rel=1e-6, abs=0)
    x = torch.tensor([0.6] * 128 + [2.1] * 128 + [1, 1], device=device)
    assert lf.cumprod(x)[-1].item() == pytest.approx(x.double().prod().item(), rel=2e-5)


def test_zero_times_infinity_is_nan(device):
    zero, product = lf.cumprod(torch.tensor([0, math.inf], device=device)).tolist()
    assert zero == 0 and math.isnan(product)
    assert lf.cumprod(torch.tensor([0, 1e30, 1e30, 1e30], device=device)).tolist() == [0] * 4


@pytest.mark.parametrize(
    ("function", "op_object", "reference"),
    [(lf.cumsum, lf.CumsumFwdOp, torch.cumsum), (lf.cumprod, lf.CumprodFwdOp, torch.cumprod)],
)
def test_scans_give_torchs_dtypes(device, function, op_object, reference):
    large = torch.tensor([2**30, 2**30, 3], dtype=torch.int32, device=device)
    fractions = torch.tensor([1.5, 2.5, 3.5], device=device)
    compiled = torch.compile(function, fullgraph=True, backend="aot_eager")
    for scan in (function, op_object(), compiled):
        for x, dtype in (
            (large, None),
            (large, torch.int32),
            (large, torch.int64),
            (large[::2], torch.float32),
            (fractions, torch.int32),
            (fractions.half(), torch.float32),
            (fractions > 2, torch.int64),
        ):
            torch.testing.assert_close(scan(x, dtype=dtype), reference(x, 0, dtype=dtype), rtol=0, atol=0)
    for x, dtype in ((large, torch.int32), (large, torch.int64), (large.long(), torch.int32)):
        for scan in (function, op_object()):
            out = torch.empty_like(x, dtype=dtype)
            assert scan(x, out=out) is out
            assert torch.equal(out, reference(x, 0, dtype=dtype))


def test_the_scans_torch_op_widens_too(device):
    x = torch.full((3,), 2**30, dtype=torch.int32, device=device)
    assert torch.ops.lanefuse.cumsum(x, -1, False, False, None, "").tolist() == [2**30, 2**31, 3 * 2**30]
    torch.library.opcheck(torch.ops.lanefuse.cumsum.default, (x, -1, False, False, None))


def test_a_scan_refuses_a_wrong_dtype(device):
    x, out = torch.ones(2, 3, dtype=torch.int32, device=device)
    with pytest.raises(ValueError, match="cumsum: dtype is torch.int64, but out has dtype torch.int32"):
        lf.cumsum(x, dtype=torch.int64, out=out)
    with pytest.raises(ValueError, match="cumprod: dtype must be .*, but is torch.float64"):
        lf.cumprod(x, dtype=torch.float64)
    with pytest.raises(ValueError, match="cumsum: x must be a tensor, but is of type list"):
        lf.cumsum([1, 2], dtype=torch.int32)
    assert out.tolist() == [1, 1, 1]


def test_a_constant_row_normalises_to_zero(device):
    x = torch.full((2, 3072), 12345.678, device=device)
    ones, zeros = torch.ones_like(x[0]), torch.zeros_like(x[0])
    assert not lf.layer_norm(x).any()
    assert not lf.fused_add_layer_norm(x, x, ones, zeros)[0].any()
    assert not lf.ada_layer_norm(x, ones, zeros).any()


def small_layer(device):
    """Three tokens, and four experts."""
    return (torch.randn(shape, device=device) for shape in ((3, 8), (4, 16, 8), (4, 8, 8)))


def only_the_middle_row_is_nan(result):
    return result[1].isnan().all() and result[::2].isfinite().all()


@pytest.mark.parametrize("scoring_func", ["softmax", "sigmoid"])
def test_a_nan_logit_spoils_its_token_alone(device, scoring_func):
    hidden, gate_up, down = small_layer(device)
    logits = torch.randn(3, 4, device=device)
    logits[1, 2] = math.nan
    weights, ids = lf.fused_topk(logits, 2, scoring_func=scoring_func)
    assert only_the_middle_row_is_nan(weights)
    assert all(len(set(row) & {0, 1, 2, 3}) == 2 for row in ids.tolist())
    assert only_the_middle_row_is_nan(lf.fused_moe(hidden, logits, gate_up, down, 2, scoring_func=scoring_func))


def test_a_wrong_id_raises_on_the_cpu_and_gives_nan_on_the_gpu(device):
    hidden, gate_up, down = small_layer(device)
    ids, weights = torch.tensor([[0, -1], [4, 1], [3, 2]], device=device), torch.ones(3, 2, device=device)
    past_the_rows = torch.tensor([0, -1, 5, 1, 2, 2], dtype=torch.int32, device=device)

    def permuted_and_back():
        permutation = lf.moe_permute_nopad(hidden, ids, 4)
        assert permutation.fwd_idx.tolist() == [0, -1, -2, 1, 3, 2]
        return lf.moe_unpermute(permutation.perm_h, permutation.fwd_idx, weights)

    for op, call in (
        ("fused_experts", lambda: lf.fused_experts(hidden, weights, ids, gate_up, down)),
        ("moe_unpermute", lambda: lf.moe_unpermute(hidden, past_the_rows, weights)),
        ("moe_permute_nopad", permuted_and_back),
    ):
        if device == "cuda":
            assert only_the_middle_row_is_nan(call())
        else:
            with pytest.raises(ValueError, match=f"^{re.escape(op)}: "):
                call()


def test_an_expert_may_overflow_before_its_weight(device):
    hidden, gate_up, down = (
        torch.full(shape, value, dtype=torch.float16, device=device)
        for shape, value in (((1, 8), 1), ((1, 16, 8), 4), ((1, 8, 8), 16))
    )
    weights, ids = torch.tensor([[0.25]], device=device), torch.tensor([[0]], device=device)
    assert lf.fused_experts(hidden, weights, ids, gate_up, down).tolist() == [[32768] * 8]


def test_a_bias_chooses_among_softmax_scores(device):
    logits = torch.tensor([[0.4, 0.3, 0.2, 0.1]], device=device).log()
    weights, ids = lf.fused_topk(logits, 2, correction_bias=torch.tensor([0, 0, 0, 0.5], device=device))
    assert ids.tolist() == [[3, 0]]
    assert weights.tolist() == [pytest.approx([0.1, 0.4], rel=1e-6)]


def test_a_thread_with_a_small_stack(device):
    script = """
import sys, threading, torch, lanefuse
x = torch.randn(2, 64, device=sys.argv[1])
expected, results = lanefuse.softmax(x), []
for size in (1 << 16, 1 << 17, 1 << 18):  # Some platforms have a higher minimum.
    try:
        threading.stack_size(size)
        break
    except ValueError:
        pass
thread = threading.Thread(target=lambda: results.append(lanefuse.softmax(x)))
thread.start()
thread.join()
assert torch.equal(results[0], expected) and torch.allclose(expected, x.softmax(-1))
"""
    subprocess.run([sys.executable, "-c", script, device], check=True, timeout=300)
