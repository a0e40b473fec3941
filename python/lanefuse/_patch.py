"""Redirects the arithmetic of a model's layers to our ops.

The functions import what they need themselves, since it brings in sympy and torch's compiler, which take seconds.
"""

import collections
import dataclasses

from torch import nn


@dataclasses.dataclass
class PatchReport:
    """What patch() did, by module name."""

    swapped: dict[str, str] = dataclasses.field(default_factory=dict)
    """The class of each module that now runs our op."""
    skipped: dict[str, str] = dataclasses.field(default_factory=dict)
    """Why each other module of a kind that we swap was left."""
    in_torch: dict[str, str] = dataclasses.field(default_factory=dict)
    """The class of each remaining module, whose own steps still run in torch, such as a layer's residual additions."""

    def __str__(self) -> str:
        lines = [f"swapped {count} {kind}" for kind, count in collections.Counter(self.swapped.values()).items()]
        lines += [f"skipped {count}: {why}" for why, count in collections.Counter(self.skipped.values()).items()]
        kinds = ", ".join(f"{count} {kind}" for kind, count in collections.Counter(self.in_torch.values()).items())
        return (
            "\n".join([*lines, f"still in torch: the own steps of {kinds}"] if lines and kinds else lines)
            or "swapped nothing"
        )


def _refuse_other_than_module(function: str, model: object) -> None:
    if not isinstance(model, nn.Module):
        raise ValueError(f"{function}: model must be a torch.nn.Module, but is of type {type(model).__name__}")


def patch(model: nn.Module, *, strict: bool = False) -> PatchReport:
    """Makes a model's linear layers, norms, gated activations, RoPE, attention, routers and experts run our ops.

    Whatever worked on the model still works, but for torch.jit.script and second derivatives. A module is taken only if
    the operations in its forward amount to one of our ops. It keeps its class, attributes, hooks and parameters. A
    call that we can't serve, such as one in float64, runs the module's own code; with `strict` it raises RuntimeError.
    A second patch reports only what is new, and sets `strict` for all.
    """
    from ._models import selection

    _refuse_other_than_module("patch", model)
    chosen, attending, obstacles = selection.select(model)
    selection.apply(model, chosen, attending, strict)
    report = PatchReport()
    for name, module in model.named_modules(remove_duplicate=False):
        if module in chosen or module in attending:
            report.swapped[name] = type(module).__name__
        elif module in obstacles:
            report.skipped[name] = f"{type(module).__name__} {obstacles[module]}"
    others = selection.still_in_torch(model)
    report.in_torch = {name: type(module).__name__ for name, module in others.items() if module not in obstacles}
    return report


def unpatch(model: nn.Module) -> None:
    """Undoes patch(), so that each module runs its own code again."""
    from ._models import redirect, sdpa

    _refuse_other_than_module("unpatch", model)
    for module in model.modules():
        sdpa.unmark(module)
        if redirect.is_redirected(module):
            redirect.restore(module)
