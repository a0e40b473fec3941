"""Swaps a model's norms and experts for ours."""

import dataclasses
import inspect
import itertools
import warnings

import torch
from torch import Tensor, nn

from ._norms import layer_norm, rms_norm

FLOATS = (torch.float32, torch.float16, torch.bfloat16)

ResultTypes = dict[tuple[torch.dtype, torch.dtype], torch.dtype]
"""What a module gave for an input and a weight of different dtypes, as with a float32 residual in a half model."""


class LayerNorm(nn.LayerNorm):
    """torch's module over one dimension, with our kernel."""

    result_types: ResultTypes = {}

    def forward(self, input: Tensor) -> Tensor:
        weight, bias = self.weight, self.bias
        if weight is None or weight.dtype == input.dtype:
            return layer_norm(input, weight, bias, self.eps)
        result = layer_norm(input, weight.float(), None if bias is None else bias.float(), self.eps)
        return result.to(self.result_types.get((input.dtype, weight.dtype), input.dtype))


class RMSNorm(nn.Module):
    """rms_norm, with a weight that it is given."""

    result_types: ResultTypes = {}

    def __init__(self, weight: nn.Parameter | None, eps: float, weight_offset: float = 0.0) -> None:
        super().__init__()
        self.register_parameter("weight", weight)
        self.weight: nn.Parameter | None
        self.eps = eps
        self.weight_offset = weight_offset

    def forward(self, x: Tensor) -> Tensor:
        weight = self.weight
        if weight is None or weight.dtype == x.dtype:
            return rms_norm(x, weight, self.eps, weight_offset=self.weight_offset)
        result = rms_norm(x, weight.float(), self.eps, weight_offset=self.weight_offset)
        return result.to(self.result_types.get((x.dtype, weight.dtype), x.dtype))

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


def _candidates(module: nn.Module) -> list[LayerNorm | RMSNorm]:
    if isinstance(module, nn.LayerNorm):
        ours = LayerNorm(list(module.normalized_shape), module.eps, elementwise_affine=False)
        ours.weight, ours.bias, ours.elementwise_affine = module.weight, module.bias, module.elementwise_affine
        return [ours]
    eps = getattr(module, "variance_epsilon", getattr(module, "eps", None))
    if eps is None and isinstance(module, nn.RMSNorm):
        eps = torch.finfo(torch.float32).eps
    weight = getattr(module, "weight", None)
    if not isinstance(eps, float) or not isinstance(weight, nn.Parameter | None):
        return []
    return [RMSNorm(weight, eps, offset) for offset in (0.0, 1.0)]


def _probe(
    module: nn.Module, like: nn.Module, dtype: torch.dtype = torch.float32, weight_dtype: torch.dtype = torch.float32
) -> Tensor | None:
    """What a module gives for fixed values of `like`'s shapes, or None if it fails on them."""
    generator = torch.Generator().manual_seed(0)

    def drawn(*shape: int) -> Tensor:
        return torch.rand(shape, generator=generator, dtype=torch.float32, device="cpu") + 0.5

    values = {name: drawn(*parameter.shape).to(weight_dtype) for name, parameter in like.named_parameters()}
    shape = tuple(next(iter(values.values())).shape) if values else getattr(like, "normalized_shape", (8,))
    x = drawn(1, 2, 2, *shape)  # Channels come last.
    x[:, :, 1] *= 1e-3  # A small row shows the eps.
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # torch remarks on mixed dtypes.
            result = torch.func.functional_call(module, values, (x.to(dtype),))
    except (RuntimeError, TypeError, ValueError):
        return None
    return result if isinstance(result, Tensor) and result.shape == x.shape else None


def _behaves_alike(module: nn.Module, ours: nn.Module) -> bool:
    """A class's name doesn't tell whether it adds 1 to its weight, centres its input or works in groups."""
    theirs, own = _probe(module, module), _probe(ours, module)
    return theirs is not None and own is not None and torch.allclose(theirs.float(), own, rtol=1e-4, atol=1e-4)


def _replacement(module: nn.Module) -> nn.Module | str:
    """Or the reason why there is none."""
    kind = type(module).__name__
    if module._forward_hooks or module._forward_pre_hooks or "forward" in vars(module):
        return f"{kind} has hooks"
    if any(parameter.dtype not in FLOATS for parameter in module.parameters()):
        return f"{kind} is not in float32, float16 or bfloat16"
    if len(inspect.signature(module.forward).parameters) == 1:
        for ours in _candidates(module):
            if ours.state_dict().keys() == module.state_dict().keys() and _behaves_alike(module, ours):
                results = {pair: _probe(module, module, *pair) for pair in itertools.permutations(FLOATS, 2)}
                ours.result_types = {pair: result.dtype for pair, result in results.items() if result is not None}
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
    norms = {name: each for name, each in model.named_modules(remove_duplicate=False) if name and _is_norm(each)}
    with torch.no_grad():  # All are decided before any is swapped, and one that is shared stays so.
        found = {module: _replacement(module) for module in set(norms.values())}
    for name, module in norms.items():
        if isinstance(ours := found[module], str):
            report.skipped[name] = ours
        else:
            model.set_submodule(name, ours)
            report.swapped[name] = type(module).__name__

    for name, module in model.named_modules():
        if hasattr(module, "set_experts_implementation"):
            from .transformers import _use_fused_experts  # It needs transformers, which other models don't.

            _use_fused_experts(module, name, report)
    return report
