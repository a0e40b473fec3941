"""Redirects the arithmetic of a model's linear layers, norms, attention and experts to our ops.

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
    """Why each of the other linear layers, norms, attention and experts was left."""

    def __str__(self) -> str:
        lines = [f"swapped {count} {kind}" for kind, count in collections.Counter(self.swapped.values()).items()]
        lines += [f"skipped {count}: {why}" for why, count in collections.Counter(self.skipped.values()).items()]
        return "\n".join(lines) or "swapped nothing"


def _refuse_other_than_module(function: str, model: object) -> None:
    if not isinstance(model, nn.Module):
        raise ValueError(f"{function}: model must be a torch.nn.Module, but is of type {type(model).__name__}")


def patch(model: nn.Module, *, strict: bool = False) -> PatchReport:
    """Makes a model's linear layers, norms, attention and experts run our ops, in place.

    Whatever worked on the model still works. A module is taken only if the operations in its forward amount to one of
    our ops. It keeps its class, attributes, hooks and parameters. A call that we can't serve, such as one that needs
    gradients, runs the module's own code; with `strict` it raises RuntimeError. A second patch reports only what is
    new, and sets `strict` for all.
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
    return report


def unpatch(model: nn.Module) -> None:
    """Undoes patch(), so that each module runs its own code again."""
    from ._models import redirect, sdpa

    _refuse_other_than_module("unpatch", model)
    for module in model.modules():
        sdpa.unmark(module)
        if redirect.is_redirected(module):
            redirect.restore(module)
