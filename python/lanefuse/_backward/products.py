"""The gradients of linear and of the experts. They use torch's products, and so are outside the promise of equal bits.

Quantised weights are frozen. They are widened for as long as one op's backward takes.
"""

from collections.abc import Mapping, Set
from typing import Any

import torch
from torch import Tensor

from .._activations import activated
from .._generated import ops
from .._gradients import Gradients, differentiate
from .._quantized import weight_parts_named


def _widened(given: Mapping[str, Any], name: str, dtype: torch.dtype) -> Tensor:
    codes, format, scales, zeros = (given[each] for each in weight_parts_named(name))
    return codes.to(dtype) if format is None else ops.dequantize(codes, scales, format, zeros, dtype)


def _frozen(given: Mapping[str, Any], *names: str) -> dict[str, None]:
    return {part: None for name in names if given[f"{name}_format"] for part in weight_parts_named(name)}


def _times_weight(rows: Tensor, given: Mapping[str, Any]) -> Tensor:
    """As in the forward, powers of two bring quantised weights into float16's range."""
    if rows.dtype is not torch.float16 or given["weight_format"] is None or given["weight"].numel() == 0:
        return rows @ _widened(given, "weight", rows.dtype)
    weight = _widened(given, "weight", torch.float32)
    largest: Tensor = torch.linalg.vector_norm(weight, torch.inf, dim=0).clamp(2.0**-100, 2.0**127)
    divisors = largest / largest.frexp().mantissa.mul(2.0**15)
    sums = ops.linear(rows, weight.div_(divisors).half().T, None, None, False, None, torch.float32)
    return (sums * divisors).half()


def _of_linear(grad: Tensor, needs: Set[str], **given: Any) -> Gradients:
    x, bias, activation, gated = (given[each] for each in ("x", "bias", "activation", "gated"))
    weight, *parts = (given[each] for each in weight_parts_named("weight"))
    dsums, frozen = grad, _frozen(given, "weight")
    if activation not in (None, "none") or gated:
        sums = ops.linear(x, weight, bias, None, False, None, torch.float32, False, *parts)
        steps = None if activation == "none" else activation, gated
        dsums = differentiate(lambda sums: activated(sums, *steps), grad.float(), sums=sums)["sums"]
    rows = dsums.to(x.dtype).reshape(x.shape[:-1].numel(), weight.shape[0])
    found: dict[str, Tensor | None] = {"residual": grad}
    if "x" in needs:
        found["x"] = _times_weight(rows, given).view(x.shape)
    if "weight" in needs - frozen.keys():
        flat = x.reshape(len(rows), weight.shape[1])
        found["weight"] = rows.T @ flat if weight.stride(1) == 1 else (flat.T @ rows).T  # In the weight's own layout.
    if "bias" in needs:
        found["bias"] = dsums.reshape(rows.shape).sum(0)
    return found | frozen


def _unread_by_linear(given: Mapping[str, Any], needs: Set[str]) -> list[str]:
    reads_x = "weight" in needs or given["activation"] is not None or given["gated"]
    return ["residual"] + ["x"] * (not reads_x)


ops.linear.register_backward(_of_linear, unread=_unread_by_linear)


@torch.library.custom_op("lanefuse::_products_of_groups", mutates_args=())
def _products_of_groups(a: Tensor, b: Tensor, sizes: Tensor, offsets: Tensor) -> Tensor:
    """aᵀ · b over each group of rows. It waits for a GPU to learn their sizes."""
    out = a.new_empty(len(sizes), a.shape[1], b.shape[1])
    for product, size, start in zip(out, sizes.tolist(), offsets.tolist(), strict=True):
        torch.mm(a[start : start + size].T, b[start : start + size], out=product)
    return out


_products_of_groups.register_fake(lambda a, b, sizes, offsets: a.new_empty(sizes.shape[0], a.shape[1], b.shape[1]))


@ops.moe_grouped_gemm.register_backward
def _(grad: Tensor, needs: Set[str], **given: Any) -> Gradients:
    groups, frozen = (given["true_sizes"], given["true_offsets"]), _frozen(given, "weights")
    found: dict[str, Tensor | None] = {}
    if "rows" in needs:
        # A quantised weight may be out of float16's range.
        dtype = torch.float32 if frozen and grad.dtype is torch.float16 else grad.dtype
        weights = _widened(given, "weights", dtype)
        found["rows"] = ops.moe_grouped_gemm(grad.to(dtype), weights.mT, *groups).to(grad.dtype)
    if "weights" in needs - frozen.keys():
        found["weights"] = _products_of_groups(grad, given["rows"], *groups)
    return found | frozen


def _experts_in_steps(given: Mapping[str, Any]) -> Tensor:
    """fused_experts without its shared output, from ops that have gradients."""
    hidden, expert_map, local = given["hidden"], given["expert_map"], given["w_down"].shape[0]
    experts = local if expert_map is None else expert_map.shape[0]
    rows, offsets, sizes, bounds, fwd_idx = ops.moe_permute_nopad(hidden, given["topk_ids"], experts, expert_map, local)

    def projected(rows: Tensor, name: str) -> Tensor:
        sums, bias = ops.moe_grouped_gemm(rows, given[f"w_{name}"], sizes, offsets), given[f"bias_{name}"]
        if bias is None:
            return sums
        owners = torch.searchsorted(bounds[1:-1], torch.arange(rows.shape[0], device=rows.device), right=True)
        return sums + bias.float()[owners]  # type: ignore[no-any-return]

    steps = (given[each] for each in ("activation", "gated", "interleaved", "limit"))
    results = projected(activated(projected(rows, "gate_up").float(), *steps).to(rows.dtype), "down")
    return ops.moe_unpermute(results, fwd_idx, given["topk_weights"], given["routed_scaling_factor"], None)


def _of_experts(grad: Tensor, needs: Set[str], **given: Any) -> Gradients:
    """The layer runs again, so a forward keeps nothing but its inputs."""
    frozen = _frozen(given, "w_gate_up", "w_down") | {"correction_bias": None}
    # An expert's result may be out of float16's range until it is weighted.
    dtype = torch.float32 if grad.dtype is torch.float16 else grad.dtype
    given |= {"hidden": given["hidden"].to(dtype)} | {
        name: _widened(given, name, dtype) for name in ("w_gate_up", "w_down")
    }

    def layer(**leaves: Tensor) -> Tensor:
        all = given | leaves
        if "logits" in all:
            routing = ("logits", "top_k", "scoring_func", "renormalize", "correction_bias", "num_groups", "top_groups")
            all["topk_weights"], all["topk_ids"] = ops.fused_topk(*(all[each] for each in routing))
        return _experts_in_steps(all).to(dtype)

    leaves = {name: given[name] for name in given if name in needs - frozen.keys() - {"shared_output"}}
    return {**differentiate(layer, grad.to(dtype), **leaves), **frozen, "shared_output": grad}


for _op in (ops.fused_experts, ops.fused_moe):
    _op.register_backward(_of_experts, unread=lambda *_: ["shared_output"])
