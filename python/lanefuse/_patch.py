"""Swaps a model's norms and experts for ours."""

import dataclasses
import inspect

import torch
from torch import Tensor, nn

from ._norms import layer_norm, rms_norm


class LayerNorm(nn.LayerNorm):
    """torch's module over one dimension, with our kernel."""

    def forward(self, input: Tensor) -> Tensor:
        return layer_norm(input, self.weight, self.bias, self.eps)


class RMSNorm(nn.Module):
    """rms_norm, with a weight that it is given."""

    def __init__(self, weight: nn.Parameter | None, eps: float, weight_offset: float = 0.0) -> None:
        super().__init__()
        self.register_parameter("weight", weight)
        self.weight: nn.Parameter | None
        self.eps = eps
        self.weight_offset = weight_offset

    def forward(self, x: Tensor) -> Tensor:
        return rms_norm(x, self.weight, self.eps, weight_offset=self.weight_offset)

    def extra_repr(self) -> str:
        return f"eps={self.eps}, weight_offset={self.weight_offset}"


@dataclasses.dataclass
class PatchReport:
    """What patch() did, by module name."""

    swapped: dict[str, str] = dataclasses.field(default_factory=dict)
    """The class that each module had."""
    skipped: dict[str, str] = dataclasses.field(default_factory=dict)
    """Why each of the other norms and experts was left."""

    def __str__(self) -> str:
        kinds, reasons = list(self.swapped.values()), list(self.skipped.values())
        lines = [f"swapped {kinds.count(kind)} {kind}" for kind in dict.fromkeys(kinds)]
        lines += [f"skipped {reasons.count(reason)}: {reason}" for reason in dict.fromkeys(reasons)]
        return "\n".join(lines) or "swapped nothing"


def _as_layer_norm(module: nn.LayerNorm) -> nn.Module:
    ours = LayerNorm(list(module.normalized_shape), module.eps, elementwise_affine=False)
    ours.weight, ours.bias, ours.elementwise_affine = module.weight, module.bias, module.elementwise_affine
    return ours


def _candidates(module: nn.Module) -> list[nn.Module]:
    if isinstance(module, nn.LayerNorm):
        return [_as_layer_norm(module)]
    eps = getattr(module, "variance_epsilon", getattr(module, "eps", None))
    if not isinstance(eps, float):
        return []
    return [RMSNorm(getattr(module, "weight", None), eps, offset) for offset in (0.0, 1.0)]


def _behaves_alike(module: nn.Module, ours: nn.Module) -> bool:
    """A class's name doesn't tell whether it adds 1 to its weight, centres its input or works in groups."""
    generator = torch.Generator().manual_seed(0)

    def drawn(*shape: int) -> Tensor:
        return torch.rand(shape, generator=generator, device="cpu") + 0.5

    values = {name: drawn(*parameter.shape) for name, parameter in module.named_parameters()}
    shape = tuple(next(iter(values.values())).shape) if values else getattr(module, "normalized_shape", (8,))
    # Channels come last, and the small row shows the eps.
    x = drawn(1, 2, 2, *shape) * torch.tensor([1.0, 1e-3], device="cpu").view(2, *[1] * len(shape))
    try:
        theirs = torch.func.functional_call(module, values, (x,))
        return torch.allclose(theirs, torch.func.functional_call(ours, values, (x,)), rtol=1e-4, atol=1e-4)
    except (RuntimeError, TypeError, ValueError):
        return False


def _replacement(module: nn.Module) -> nn.Module | str:
    """Or the reason why there is none."""
    kind = type(module).__name__
    if module._forward_hooks or module._forward_pre_hooks or "forward" in vars(module):
        return f"{kind} has hooks"
    if any(parameter.dtype not in (torch.float32, torch.float16, torch.bfloat16) for parameter in module.parameters()):
        return f"{kind} is not in float32, float16 or bfloat16"
    if len(inspect.signature(module.forward).parameters) == 1:
        for ours in _candidates(module):
            if ours.state_dict().keys() == module.state_dict().keys() and _behaves_alike(module, ours):
                return ours.train(module.training)
    return f"{kind} is no plain norm over the last dimension"


def _is_norm(module: nn.Module) -> bool:
    named_so = any(word in type(module).__name__.lower() for word in ("layernorm", "rmsnorm"))
    return (named_so or isinstance(module, nn.LayerNorm | nn.RMSNorm)) and not isinstance(module, LayerNorm | RMSNorm)


def patch(model: nn.Module) -> PatchReport:
    """Swaps a model's LayerNorm and RMSNorm modules for ours, in place. They keep their parameters.

    A module is swapped only if it gives our result on a probe. A transformers model's experts are switched to
    fused_experts too, if that can run them all.
    """
    report = PatchReport()
    found: dict[nn.Module, nn.Module | str] = {}
    for name, module in list(model.named_modules(remove_duplicate=False)):
        if not name or not _is_norm(module):
            continue
        if module not in found:
            with torch.no_grad():
                found[module] = _replacement(module)
        if isinstance(ours := found[module], str):
            report.skipped[name] = ours
        else:
            model.set_submodule(name, ours)
            report.swapped[name] = type(module).__name__

    if hasattr(model, "set_experts_implementation"):
        from .transformers import use_fused_experts  # It needs transformers, which other models don't.

        use_fused_experts(model, report)
    return report
