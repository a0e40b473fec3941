"""Mixture of experts: T tokens of width H each choose K of E experts of width F, of which L are held here."""

from typing import Literal, NamedTuple

from torch import Tensor

from . import _ops

ScoringFunc = Literal["softmax", "sigmoid"]
Activation = Literal["silu", "gelu", "gelu_tanh"]


class Permutation(NamedTuple):
    """What moe_permute_nopad returns."""

    perm_h: Tensor
    """[T·K, H]: the rows, grouped by local expert and otherwise in order. Unused last rows are zero."""
    true_offsets: Tensor
    """int32 [L]: where each expert's rows start."""
    true_sizes: Tensor
    """int32 [L]: how many it has."""
    expert_first_token_offset: Tensor
    """int64 [L + 1]: the starts, and then the total."""
    fwd_idx: Tensor
    """int32 [T·K]: the row of pair t·K + k; −1 if it was skipped, and on a GPU −2 if its id was out of range."""


def fused_topk(
    logits: Tensor,
    top_k: int,
    *,
    scoring_func: ScoringFunc = "softmax",
    renormalize: bool = False,
    correction_bias: Tensor | None = None,
    num_groups: int = 1,
    top_groups: int = 1,
) -> tuple[Tensor, Tensor]:
    """Each token's best experts from logits [T, E], as (float32 weights [T, K], int32 ids [T, K]), best first.

    The weights are the softmax or sigmoid scores, divided by their sum if `renormalize`. A tie goes to the lower id.
    `correction_bias`, float32 [E], is added to the scores to choose but not to weigh. The experts form
    `num_groups` equal runs, of which only the best `top_groups` can be chosen from. A NaN logit makes its token's
    weights NaN.
    """
    return _ops.fused_topk(logits, top_k, scoring_func, renormalize, correction_bias, num_groups, top_groups)


def local_experts(num_experts: int, expert_map: Tensor | None, num_local_experts: int | None) -> int:
    if num_local_experts is not None:
        return num_local_experts
    return int(max([0, *expert_map.flatten().tolist()])) + 1 if isinstance(expert_map, Tensor) else num_experts


def moe_permute_nopad(
    hidden: Tensor,
    topk_ids: Tensor,
    num_experts: int,
    *,
    expert_map: Tensor | None = None,
    num_local_experts: int | None = None,
) -> Permutation:
    """Copies each token's row of hidden [T, H] once for each of its topk_ids [T, K], grouped by expert.

    `expert_map`, int32 [E], gives each expert's local id or −1. Such pairs, and ids of −1, are skipped. Give
    `num_local_experts` with it: else the map is read back, which waits for a GPU and can't be compiled or captured.
    """
    local = local_experts(num_experts, expert_map, num_local_experts)
    return Permutation(*_ops.moe_permute_nopad(hidden, topk_ids, num_experts, expert_map, local))


def moe_unpermute(
    rows: Tensor,
    fwd_idx: Tensor,
    weights: Tensor,
    *,
    routed_scaling_factor: float = 1.0,
    shared_output: Tensor | None = None,
) -> Tensor:
    """out[t] = routed_scaling_factor · Σₖ weights[t, k] · rows[fwd_idx[t·K + k]] + shared_output[t].

    The weights are float32 [T, K]. An index of −1 adds nothing. Any other that is out of range raises on the CPU,
    and makes its token NaN on a GPU.
    """
    return _ops.moe_unpermute(rows, fwd_idx, weights, routed_scaling_factor, shared_output)


def moe_grouped_gemm(rows: Tensor, weights: Tensor, true_sizes: Tensor, true_offsets: Tensor) -> Tensor:
    """out[r] = rows[r] · weights[e]ᵀ for each of expert e's rows: [R, k] and [L, n, k] give [R, n].

    The sizes and offsets are int32 [L], and are read on the device. Rows in no group are zero.
    """
    return _ops.moe_grouped_gemm(rows, weights, true_sizes, true_offsets)


def fused_experts(
    hidden: Tensor,
    topk_weights: Tensor,
    topk_ids: Tensor,
    w_gate_up: Tensor,
    w_down: Tensor,
    *,
    activation: Activation = "silu",
    expert_map: Tensor | None = None,
    routed_scaling_factor: float = 1.0,
    shared_output: Tensor | None = None,
) -> Tensor:
    """out[t] = routed_scaling_factor · Σₖ topk_weights[t, k] · down(activation(gate(h)) · up(h)) + shared_output[t].

    h is hidden[t], and the matrices are those of expert topk_ids[t, k]: w_gate_up is [L, 2F, H], gate rows first, and
    w_down [L, H, F]. With an `expert_map`, int32 [E], the result is this rank's partial sum. An id of −1 adds
    nothing. Any other that is out of range raises on the CPU, and makes its token NaN on a GPU.
    """
    options = (activation, expert_map, routed_scaling_factor, shared_output)
    return _ops.fused_experts(hidden, topk_weights, topk_ids, w_gate_up, w_down, *options)


def fused_moe(
    hidden: Tensor,
    logits: Tensor,
    w_gate_up: Tensor,
    w_down: Tensor,
    top_k: int,
    *,
    scoring_func: ScoringFunc = "softmax",
    renormalize: bool = False,
    correction_bias: Tensor | None = None,
    num_groups: int = 1,
    top_groups: int = 1,
    activation: Activation = "silu",
    expert_map: Tensor | None = None,
    routed_scaling_factor: float = 1.0,
    shared_output: Tensor | None = None,
) -> Tensor:
    """fused_experts(hidden, *fused_topk(logits, top_k), w_gate_up, w_down), with the keywords of both."""
    routing = (top_k, scoring_func, renormalize, correction_bias, num_groups, top_groups)
    options = (activation, expert_map, routed_scaling_factor, shared_output)
    return _ops.fused_moe(hidden, logits, w_gate_up, w_down, *routing, *options)
