"""A workload's tensors, and lanefuse's call on them."""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from workloads import DTYPES, MANIFEST, Workload

import lanefuse

Call = Callable[..., Any]


@functools.cache
def noise(device: str, dtype: torch.dtype) -> Tensor:
    return torch.randn(1_048_573, device=device).to(dtype)


def drawn(device: str, dtype: torch.dtype, *shape: int) -> Tensor:
    """Normal values that repeat after a prime number: drawing gigabytes would take longer than timing them."""
    count, pattern = math.prod(shape), noise(device, dtype)
    return pattern[:count].repeat(-(-count // len(pattern)))[:count].view(shape)


def logits(workload: Workload, device: str) -> Tensor:
    tokens, experts = workload.sizes["T"], workload.sizes["E"]
    scores = drawn(device, torch.float32, tokens, experts)
    if "skewed" not in workload.name:
        return scores
    # With Gumbel noise, an expert's chance is inversely proportional to its place.
    gumbel: Tensor = -torch.special.log_ndtr(scores).neg().log()
    return gumbel - (torch.randperm(experts, device=device) + 1).log()


def row_arguments(workload: Workload, device: str) -> list[Tensor]:
    draw = functools.partial(drawn, device, DTYPES[workload.dtype])
    op, rows, width, batch = workload.op, workload.sizes["M"], workload.sizes["N"], workload.sizes.get("B", 1)
    is_scan, is_ada = MANIFEST[op]["family"] == "scan", op.startswith("ada")
    leading = (batch, rows) if is_scan else (batch, rows // batch) if is_ada else (rows,)
    x = draw(*leading, 2 * width if workload.view or op.endswith("_and_mul") else width)
    x = x.div_(256).exp_() if op == "cumprod" else x
    x = workload.view(x) if workload.view else x
    if is_scan and workload.sizes["segments"]:
        length = x.shape[workload.options.get("dim", -1)]
        return [x, torch.arange(length, device=device) * workload.sizes["segments"] // length]
    names = [one["name"] for one in MANIFEST[op]["signature"]]
    residual = [draw(rows, width)] if op.startswith("fused_add") else []
    parameters = [name for name in names if name in ("weight", "bias", "scale", "shift", "gate")]
    return [x, *residual, *(draw(batch, 1, width) if is_ada else draw(width) for _ in parameters)]


def moe_arguments(workload: Workload, device: str) -> list[Tensor]:
    draw = functools.partial(drawn, device, DTYPES[workload.dtype])
    op, size = workload.op, workload.sizes
    if op == "moe_unpermute":
        pairs = size["T"] * size["K"]
        order = torch.randperm(pairs, device=device).int()
        return [draw(pairs, size["H"]), order, drawn(device, torch.float32, size["T"], size["K"])]
    scores = logits(workload, device)
    if op == "fused_topk":
        return [scores]
    hidden = draw(size["T"], size["H"])
    if op == "moe_permute_nopad":
        return [hidden, scores.topk(size["K"]).indices.int()]
    gate_up, down = draw(size["E"], 2 * size["F"], size["H"]), draw(size["E"], size["H"], size["F"])
    return [hidden, scores, gate_up.mul_(size["H"] ** -0.5), down.mul_(size["F"] ** -0.5)]


def arguments(workload: Workload, device: str) -> list[Tensor]:
    return (moe_arguments if MANIFEST[workload.op]["family"] == "moe" else row_arguments)(workload, device)


def moved_bytes(workload: Workload, given: list[Tensor]) -> int:
    """The manifest's, less the weights of the experts that no token reaches."""
    if workload.op != "fused_moe":
        return workload.roofline("bytes")
    hidden, scores, gate_up, down = given
    _, ids = lanefuse.fused_topk(scores, workload.sizes["K"], **workload.options)
    return 2 * hidden.nbytes + len(ids.unique()) * (gate_up[0].nbytes + down[0].nbytes)


def our_call(workload: Workload) -> Call:
    op, size = workload.op, workload.sizes
    call = functools.partial(getattr(lanefuse, op), **workload.options)
    if size.get("segments"):
        return lambda x, ids: call(x, segment_ids=ids)
    if op in ("fused_topk", "fused_moe"):
        return functools.partial(call, top_k=size["K"])
    return functools.partial(call, num_experts=size["E"]) if op == "moe_permute_nopad" else call
