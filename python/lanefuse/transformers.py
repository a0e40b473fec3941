"""Importing this registers fused_experts with transformers, as experts_implementation="lanefuse"."""

from typing import Any

from torch import Tensor
from transformers.integrations.moe import ALL_EXPERTS_FUNCTIONS, _default_apply_gate

from ._moe import Activation, fused_experts
from ._patch import FLOATS, PatchReport

__all__: list[str] = []

_ACTIVATIONS: dict[str, Activation] = {
    "SiLU": "silu",
    "SiLUActivation": "silu",
    "GELUActivation": "gelu",
    "GELUTanh": "gelu_tanh",
    "NewGELUActivation": "gelu_tanh",
}


def _obstacle(experts: Any) -> str | None:
    """What keeps fused_experts from running this module."""
    kind = type(experts).__name__
    if experts.has_bias or not experts.has_gate or getattr(experts, "has_post_expert_norm", False):
        return f"{kind} has a bias, a norm or no gate"
    if not getattr(experts, "is_concatenated", True) or type(experts)._apply_gate is not _default_apply_gate:
        return f"{kind} has its own way of gating"
    if type(experts.act_fn).__name__ not in _ACTIVATIONS:
        return f"{kind} has the activation {type(experts.act_fn).__name__}"
    if experts.down_proj.dtype not in FLOATS:
        return f"{kind} is in {experts.down_proj.dtype}"
    return None


def _forward(experts: Any, hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor) -> Tensor:
    if obstacle := _obstacle(experts):
        raise ValueError(f'experts_implementation="lanefuse" can\'t run this model: {obstacle}')
    gate_up, down = experts.gate_up_proj, experts.down_proj
    if experts.is_transposed:
        gate_up, down = gate_up.mT, down.mT
    if getattr(experts, "_is_expert_parallel", True):  # Then an id past the last marks an expert held elsewhere.
        top_k_index = top_k_index.masked_fill(top_k_index >= len(down), -1)
    activation = _ACTIVATIONS[type(experts.act_fn).__name__]
    return fused_experts(hidden_states, top_k_weights.float(), top_k_index, gate_up, down, activation=activation)


ALL_EXPERTS_FUNCTIONS.register("lanefuse", _forward)


def _use_fused_experts(model: Any, prefix: str, report: PatchReport) -> None:
    """The choice is the whole model's, so one module that we can't run leaves all as they are."""
    experts = {name: module for name, module in model.named_modules(prefix=prefix) if hasattr(module, "_apply_gate")}
    experts = {name: module for name, module in experts.items() if module.config._experts_implementation != "lanefuse"}
    if obstacle := next(filter(None, map(_obstacle, experts.values())), None):
        report.skipped.update(dict.fromkeys(experts, obstacle))
    elif experts:
        model.set_experts_implementation("lanefuse")
        for name, module in experts.items():
            if module.config._experts_implementation == "lanefuse":
                report.swapped[name] = type(module).__name__
            else:
                report.skipped[name] = f"transformers can't switch {type(module).__name__}"
