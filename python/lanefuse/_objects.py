"""Op objects. One holds an op's options, and infers shapes and dtype at each call.

Sizes and `dtype` are optional commitments: a call that differs raises ValueError. Threads may share an object.
"""

import dataclasses
import json
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor

from . import _ops
from ._moe import Activation, Permutation, ScoringFunc, local_experts
from ._scans import scan_operands
from ._torch_op import TorchOp, kernel_from


class _OpObject:
    _kernel: Any
    _recipe: str

    def __init_subclass__(cls) -> None:
        if "forward" in vars(cls) and "__call__" not in vars(cls):
            cls.__call__ = vars(cls)["forward"]  # type: ignore[method-assign]

    def __post_init__(self) -> None:
        # A subclass has the kernel of the shipped class that it derives from.
        shipped: Any = next(kind for kind in type(self).__mro__ if kind.__module__ == __name__)
        config = {field.name: getattr(self, field.name) for field in dataclasses.fields(shipped)}
        # NumPy's scalars become numbers, and dtypes their names.
        recipe = json.dumps([shipped.__name__, config], default=lambda value: getattr(value, "item", value.__str__)())
        self.__dict__.update(_recipe=recipe, _kernel=kernel_from(recipe))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "_kernel"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, _kernel=kernel_from(state["_recipe"]))

    def plan_count(self) -> int:
        """How many plans it holds, one for each device, shape and dtype: at most 64."""
        return int(self._kernel.plan_count())


@dataclass(frozen=True, kw_only=True)
class _OverRows(_OpObject):
    M: int | None = None
    N: int | None = None
    dtype: torch.dtype | None = None


@dataclass(frozen=True, kw_only=True)
class RMSNormFwdOp(_OverRows):
    """rms_norm, of M rows of length N."""

    eps: float = 1e-6
    weight_offset: float = 0.0

    def forward(self, x: Tensor, weight: Tensor | None = None, *, out: Tensor | None = None) -> Tensor:
        if out is None:
            return _ops.rms_norm._through(self, x, weight, self.eps, self.weight_offset)
        _ops.rms_norm_out._through(self, x, weight, self.eps, self.weight_offset, out)
        return out

    __call__ = forward


@dataclass(frozen=True, kw_only=True)
class LayerNormFwdOp(_OverRows):
    """layer_norm, of M rows of length N."""

    eps: float = 1e-5

    def forward(
        self, x: Tensor, weight: Tensor | None = None, bias: Tensor | None = None, *, out: Tensor | None = None
    ) -> Tensor:
        if out is None:
            return _ops.layer_norm._through(self, x, weight, bias, self.eps)
        _ops.layer_norm_out._through(self, x, weight, bias, self.eps, out)
        return out

    __call__ = forward


@dataclass(frozen=True, kw_only=True)
class FusedAddRMSNormFwdOp(_OverRows):
    """fused_add_rms_norm, of M rows of length N."""

    eps: float = 1e-6
    weight_offset: float = 0.0

    def forward(self, x: Tensor, residual: Tensor, weight: Tensor, *, inplace: bool = False) -> tuple[Tensor, Tensor]:
        if not inplace:
            return _ops.fused_add_rms_norm._through(self, x, residual, weight, self.eps, self.weight_offset)
        _ops.fused_add_rms_norm_._through(self, x, residual, weight, self.eps, self.weight_offset)
        return x, residual

    __call__ = forward


@dataclass(frozen=True, kw_only=True)
class FusedAddLayerNormFwdOp(_OverRows):
    """fused_add_layer_norm, of M rows of length N."""

    eps: float = 1e-5

    def forward(
        self, x: Tensor, residual: Tensor, weight: Tensor, bias: Tensor, *, inplace: bool = False
    ) -> tuple[Tensor, Tensor]:
        if not inplace:
            return _ops.fused_add_layer_norm._through(self, x, residual, weight, bias, self.eps)
        _ops.fused_add_layer_norm_._through(self, x, residual, weight, bias, self.eps)
        return x, residual

    __call__ = forward


@dataclass(frozen=True, kw_only=True)
class AdaLayerNormFwdOp(_OverRows):
    """ada_layer_norm, of M rows of length N."""

    eps: float = 1e-5

    def forward(self, x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
        return _ops.ada_layer_norm._through(self, x, scale, shift, self.eps)

    __call__ = forward


@dataclass(frozen=True, kw_only=True)
class AdaLayerNormZeroFwdOp(_OverRows):
    """ada_layer_norm_zero, of M rows of length N."""

    eps: float = 1e-5

    def forward(self, x: Tensor, scale: Tensor, shift: Tensor, gate: Tensor) -> Tensor:
        return _ops.ada_layer_norm_zero._through(self, x, scale, shift, gate, self.eps)

    __call__ = forward


@dataclass(frozen=True, kw_only=True)
class _Scan(_OverRows):
    _variants: ClassVar[tuple[TorchOp[..., Tensor], TorchOp[..., None]]]  # Without and with `out`.

    dim: int = -1
    exclusive: bool = False
    reverse: bool = False

    def forward(
        self,
        x: Tensor,
        *,
        segment_ids: Tensor | None = None,
        dtype: torch.dtype | None = None,
        out: Tensor | None = None,
    ) -> Tensor:
        """`dtype` is as in the function. The object's own `dtype` commits x, after any conversion."""
        if dtype is not None or out is not None:
            x, out = scan_operands(type(self).__name__, x, dtype, out)
        if out is None:
            return self._variants[0]._through(self, x, self.dim, self.exclusive, self.reverse, segment_ids)
        self._variants[1]._through(self, x, self.dim, self.exclusive, self.reverse, segment_ids, out)
        return out

    __call__ = forward


class CumsumFwdOp(_Scan):
    """cumsum, of M scans of length N."""

    _variants = (_ops.cumsum, _ops.cumsum_out)


class CumprodFwdOp(_Scan):
    """cumprod, of M scans of length N."""

    _variants = (_ops.cumprod, _ops.cumprod_out)


@dataclass(frozen=True)
class _Routing(_OpObject):
    top_k: int
    _: KW_ONLY
    num_tokens: int | None = None
    num_experts: int | None = None
    dtype: torch.dtype | None = None
    scoring_func: ScoringFunc = "softmax"
    renormalize: bool = False
    num_groups: int = 1
    top_groups: int = 1

    def _routing(self, correction_bias: Tensor | None) -> tuple[object, ...]:
        return self.top_k, self.scoring_func, self.renormalize, correction_bias, self.num_groups, self.top_groups


class FusedTopKOp(_Routing):
    """fused_topk."""

    def forward(self, logits: Tensor, *, correction_bias: Tensor | None = None) -> tuple[Tensor, Tensor]:
        return _ops.fused_topk._through(self, logits, *self._routing(correction_bias))

    __call__ = forward


@dataclass(frozen=True, kw_only=True)
class _OverPairs(_OpObject):
    num_tokens: int | None = None
    top_k: int | None = None
    hidden_size: int | None = None
    dtype: torch.dtype | None = None


@dataclass(frozen=True)
class MoePermuteNopadFwdOp(_OverPairs):
    """moe_permute_nopad."""

    num_experts: int

    def forward(
        self,
        hidden: Tensor,
        topk_ids: Tensor,
        *,
        expert_map: Tensor | None = None,
        num_local_experts: int | None = None,
    ) -> Permutation:
        local = local_experts(self.num_experts, expert_map, num_local_experts)
        return Permutation(
            *_ops.moe_permute_nopad._through(self, hidden, topk_ids, self.num_experts, expert_map, local)
        )

    __call__ = forward


@dataclass(frozen=True, kw_only=True)
class MoeUnpermuteFwdOp(_OverPairs):
    """moe_unpermute."""

    routed_scaling_factor: float = 1.0

    def forward(self, rows: Tensor, fwd_idx: Tensor, weights: Tensor, *, shared_output: Tensor | None = None) -> Tensor:
        return _ops.moe_unpermute._through(self, rows, fwd_idx, weights, self.routed_scaling_factor, shared_output)

    __call__ = forward


@dataclass(frozen=True, kw_only=True)
class MoeGroupedGemmNopadFwdOp(_OpObject):
    """moe_grouped_gemm, of rows [num_rows, k] and weights [num_experts, n, k]."""

    num_rows: int | None = None
    num_experts: int | None = None
    n: int | None = None
    k: int | None = None
    dtype: torch.dtype | None = None

    def forward(self, rows: Tensor, weights: Tensor, true_sizes: Tensor, true_offsets: Tensor) -> Tensor:
        return _ops.moe_grouped_gemm._through(self, rows, weights, true_sizes, true_offsets)

    __call__ = forward


@dataclass(frozen=True, kw_only=True)
class FusedExpertsFwdOp(_OverPairs):
    """fused_experts."""

    ffn_size: int | None = None
    activation: Activation = "silu"
    routed_scaling_factor: float = 1.0

    def forward(
        self,
        hidden: Tensor,
        topk_weights: Tensor,
        topk_ids: Tensor,
        w_gate_up: Tensor,
        w_down: Tensor,
        *,
        expert_map: Tensor | None = None,
        shared_output: Tensor | None = None,
    ) -> Tensor:
        options = (self.activation, expert_map, self.routed_scaling_factor, shared_output)
        return _ops.fused_experts._through(self, hidden, topk_weights, topk_ids, w_gate_up, w_down, *options)

    __call__ = forward


@dataclass(frozen=True, kw_only=True)
class FusedMoeFwdOp(_Routing):
    """fused_moe."""

    hidden_size: int | None = None
    ffn_size: int | None = None
    activation: Activation = "silu"
    routed_scaling_factor: float = 1.0

    def forward(
        self,
        hidden: Tensor,
        logits: Tensor,
        w_gate_up: Tensor,
        w_down: Tensor,
        *,
        correction_bias: Tensor | None = None,
        expert_map: Tensor | None = None,
        shared_output: Tensor | None = None,
    ) -> Tensor:
        options = (*self._routing(correction_bias), self.activation, expert_map, self.routed_scaling_factor)
        return _ops.fused_moe._through(self, hidden, logits, w_gate_up, w_down, *options, shared_output)

    __call__ = forward
