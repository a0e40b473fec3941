"""Each op as it would be written in PyTorch."""

import functools

import torch
import torch.nn.functional as F
from calls import Call
from torch import Tensor

from tools.manifest.workloads import Workload


def rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    return F.rms_norm(x, x.shape[-1:], weight, 1e-6)


def layer_norm(x: Tensor, *parameters: Tensor) -> Tensor:
    weight, bias = parameters or (None, None)
    return F.layer_norm(x, x.shape[-1:], weight, bias)


def after_add(norm: Call, x: Tensor, residual: Tensor, *parameters: Tensor) -> tuple[Tensor, Tensor]:
    total = x + residual
    return norm(total, *parameters), total


def rms_norm_fp8(x: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    normed = rms_norm(x, weight).float()
    scales = normed.abs().amax(-1, keepdim=True) / 448
    return (normed / scales).to(torch.float8_e4m3fn), scales


def gated(activation: Call, x: Tensor, **options: str) -> Tensor:
    gate, up = x.chunk(2, -1)
    return torch.mul(activation(gate, **options), up)


def route(top_k: int, logits: Tensor) -> tuple[Tensor, Tensor]:
    best, ids = logits.topk(top_k)
    return best.softmax(-1), ids


def permute(experts: int, hidden: Tensor, ids: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    by_expert, pairs = ids.flatten().sort(stable=True)
    ends = torch.searchsorted(by_expert, torch.arange(experts, device=ids.device), right=True, out_int32=True)
    places = torch.empty_like(pairs).index_put_((pairs,), torch.arange(len(pairs), device=ids.device))
    return hidden.index_select(0, pairs // ids.shape[1]), ends, places


def unpermute(rows: Tensor, places: Tensor, weights: Tensor) -> Tensor:
    return (rows.index_select(0, places).view(*weights.shape, -1) * weights[..., None]).sum(1).to(rows.dtype)


def layer(top_k: int, hidden: Tensor, logits: Tensor, gate_up: Tensor, down: Tensor) -> Tensor:
    weights, ids = route(top_k, logits)
    rows, ends, places = permute(len(down), hidden, ids)
    activated = gated(F.silu, torch._grouped_mm(rows, gate_up.mT, ends))
    return unpermute(torch._grouped_mm(activated, down.mT, ends), places, weights)


def gated_rms_norm(x: Tensor, gate: Tensor, weight: Tensor, gate_first: bool = False) -> Tensor:
    return rms_norm(x * F.silu(gate), weight) if gate_first else rms_norm(x, weight) * F.silu(gate)


def rope(x: Tensor, positions: Tensor, table: Tensor, *weight: Tensor, interleaved: bool = False) -> Tensor:
    h = (rms_norm(x, *weight) if weight else x).float()
    cos, sin = table[positions, None].chunk(2, -1)
    first, second = (h[..., ::2], h[..., 1::2]) if interleaved else h.chunk(2, -1)
    turned = first * cos - second * sin, second * cos + first * sin
    return (torch.stack(turned, -1).flatten(-2) if interleaved else torch.cat(turned, -1)).to(x.dtype)


def sample(logits: Tensor, *_: Tensor, top_p: float, top_k: int = 0) -> Tensor:
    best, ids = logits.topk(top_k) if top_k else logits.sort(descending=True)
    shares = best.float().softmax(-1)
    kept = shares.masked_fill(shares.cumsum(-1) - shares >= top_p, 0)
    return ids.gather(-1, (kept / torch.empty_like(kept).exponential_()).argmax(-1, keepdim=True))[:, 0]


def reduce(x: Tensor, op: str, dim: int | None = None) -> Tensor:
    result: Tensor = getattr(x, "amax" if op == "max" else op)(() if dim is None else dim)
    return result


def quantize_fp8(x: Tensor) -> tuple[Tensor, Tensor]:
    blocks = x.unflatten(-1, (-1, 128)).float()
    scales = blocks.abs().amax(-1, keepdim=True) / 448
    return (blocks / scales).to(torch.float8_e4m3fn).flatten(-2), scales[..., 0]


def attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    q, k, v = (each.transpose(1, 2) for each in (q, k, v))
    return F.scaled_dot_product_attention(q, k, v, is_causal=q.shape[2] > 1, enable_gqa=True).transpose(1, 2)


def torch_call(workload: Workload) -> Call | None:
    """None where PyTorch has no short way to say it."""
    options, size, bind = workload.options, workload.sizes, functools.partial
    with_any_options: dict[str, Call] = {
        "cross_entropy": lambda logits, labels: F.cross_entropy(logits.float(), labels),
        "gated_rms_norm": gated_rms_norm,
        "group_norm": lambda x, weight, bias, groups, activation: F.silu(F.group_norm(x, groups, weight, bias)),
        "log_softmax": lambda x: x.log_softmax(-1),
        "quantize_fp8": quantize_fp8,
        "reduce": reduce,
        "rope": rope,
        "sample": sample,
    }
    if workload.op in with_any_options:
        return bind(with_any_options[workload.op], **options)
    if workload.own_given or options.keys() - {"dim", "approximate", "renormalize", "top_k", "num_experts"}:
        return None
    dim = options.get("dim", -1)
    calls: dict[str, Call] = {
        "rms_norm": rms_norm,
        "layer_norm": layer_norm,
        "fused_add_rms_norm": bind(after_add, rms_norm),
        "fused_add_layer_norm": bind(after_add, layer_norm),
        "ada_layer_norm": lambda x, scale, shift: layer_norm(x) * scale + shift,
        "ada_layer_norm_zero": lambda x, scale, shift, gate: (layer_norm(x) * scale + shift) * gate,
        "rms_norm_fp8": rms_norm_fp8,
        "softmax": lambda x: x.softmax(-1),
        "silu_and_mul": bind(gated, F.silu),
        "gelu_and_mul": bind(gated, F.gelu, **options),
        "cumsum": lambda x: x.cumsum(dim),
        "cumprod": lambda x: x.cumprod(dim),
        "linear": F.linear,
        "attention": attention,
        "fused_topk": bind(route, size.get("K", 0)),
        "moe_permute_nopad": bind(permute, size.get("E", 0)),
        "moe_unpermute": unpermute,
        "fused_moe": bind(layer, size.get("K", 0)),
    }
    return calls.get(workload.op)
