"""ExpertParallelMoe in local processes, against one fused_experts."""

import datetime
import weakref

import pytest
import torch
import torch.distributed as dist
from cases import expect_close_after_gemm, widened

import lanefuse as lf

OPTIONS = dict(activation="gelu", routed_scaling_factor=2.5)


def check_float16_range(rank, shares, device):
    """Each expert gives 131072 in all but its last column. Only the weighted sum fits float16."""
    half = dict(dtype=torch.float16, device=device)
    gate_up, down = torch.full((shares[rank], 16, 8), 4, **half), torch.full((shares[rank], 8, 8), 16, **half)
    down[:, -1] = 2**-15
    layer = lf.ExpertParallelMoe(gate_up, down)
    weights = torch.tensor([[0.25, 0], [1, -0.875]], device=device)
    ids = torch.tensor([[0, sum(shares) - 1]] * 2, device=device)
    out = layer(torch.ones(2, 8, **half), weights, ids)
    assert out.dtype == torch.float16
    assert out.tolist() == [[32768] * 7 + [1 / 16], [16384] * 7 + [1 / 32]]


def run_rank(rank, shares, device, store):
    backend, device = ("nccl", f"cuda:{rank}") if device == "cuda" else ("gloo", "cpu")
    if backend == "nccl":
        torch.cuda.set_device(device)
    timeout = datetime.timedelta(seconds=120)
    dist.init_process_group(backend, f"file://{store}", timeout, len(shares), rank)
    for dtype in (torch.float32, torch.float16, torch.bfloat16):
        torch.manual_seed(0)
        gate_up, down = (torch.randn(sum(shares), *shape).div(6).to(device, dtype) for shape in ((48, 32), (32, 24)))
        layer = lf.ExpertParallelMoe(gate_up.split(shares)[rank], down.split(shares)[rank], **OPTIONS)
        assert layer.shares == shares
        torch.manual_seed(rank + 1)
        everywhere, on_the_first = sum(shares), shares[0]
        # The second leaves a rank without tokens, the third all but one with none to receive, and the last all idle.
        for tokens, reached in ((50 + rank, everywhere), (7 * rank, everywhere), (9, on_the_first), (0, 1)):
            hidden, shared = torch.randn(2, tokens, 32).to(device, dtype)
            routing = torch.rand(tokens, 3).to(device), torch.randint(-1, reached, (tokens, 3)).to(device)
            alone = lf.fused_experts(hidden, *routing, gate_up, down, shared_output=shared, **OPTIONS)
            expect_close_after_gemm(layer(hidden, *routing, shared_output=shared), widened(alone))

    check_float16_range(rank, shares, device)
    hidden = torch.randn(4, 32, device=device, dtype=dtype, requires_grad=True)
    routing = torch.ones(4, 1, device=device), torch.zeros(4, 1, device=device, dtype=torch.int32)
    for result in (layer(hidden, *routing), layer.requires_grad_()(hidden.detach(), *routing)):
        with pytest.raises(RuntimeError, match="inference op"):
            result.sum().backward()
    group = weakref.ref(dist.group.WORLD)
    dist.destroy_process_group()
    assert group() is None, "its threads run on, and may abort the process as it ends"


@pytest.mark.parametrize("shares", [[5], [4, 4], [3, 0, 4]], ids=str)
def test_ranks_give_the_single_process_result(device, shares, tmp_path):
    if device == "cuda" and torch.cuda.device_count() < len(shares):
        pytest.skip(f"NCCL needs {len(shares)} GPUs")
    torch.multiprocessing.spawn(run_rank, (shares, device, tmp_path / "store"), len(shares))
