"""Importing this gives transformers an attn_implementation and an experts_implementation named "lanefuse"."""

import transformers
from torch import Tensor, nn
from torch.compiler import is_dynamo_compiling
from torch.nn.utils.parametrize import is_parametrized
from torch.torch_version import TorchVersion

from ._core import is_addressable
from ._models.calls import align_weights
from ._models.experts import Experts, Situation
from ._models.formula import Unfit
from ._models.plans import options_and_weights
from ._models.sdpa import OLDEST_TRANSFORMERS

if TorchVersion(transformers.__version__) < OLDEST_TRANSFORMERS:  # Older ones take only their own experts' names.
    raise ImportError(
        f"lanefuse.transformers needs transformers {OLDEST_TRANSFORMERS} or later, "
        f"but this is {transformers.__version__}"
    )

from transformers.integrations.moe import ALL_EXPERTS_FUNCTIONS, grouped_mm_experts_forward

from ._models.implementation import attend, make_mask

__all__: list[str] = []

_EXPERTS = Experts()
_SITUATION = tuple(Situation("lanefuse"))


def _forward(experts: nn.Module, hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor) -> Tensor:
    if is_parametrized(experts):  # As by an adapter.
        return grouped_mm_experts_forward(experts, hidden_states, top_k_index, top_k_weights)
    try:
        options, weights = options_and_weights(_EXPERTS, experts, _SITUATION)
    except Unfit as reason:
        kind = type(experts).__name__
        raise ValueError(f'experts_implementation="lanefuse" can\'t run this model: {kind} {reason}') from None
    if not is_dynamo_compiling() and not is_addressable(weights):
        align_weights([experts])
    try:
        return _EXPERTS.run(experts, options, hidden_states, top_k_index, top_k_weights, *weights)
    except Unfit:  # The call's dtypes aren't the weights'.
        return grouped_mm_experts_forward(experts, hidden_states, top_k_index, top_k_weights)


ALL_EXPERTS_FUNCTIONS.register("lanefuse", _forward)
transformers.AttentionInterface.register("lanefuse", attend)
transformers.AttentionMaskInterface.register("lanefuse", make_mask)
