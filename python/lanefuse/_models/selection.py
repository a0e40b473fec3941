"""Decides which of a model's modules to redirect, and then redirects them all."""

from torch import nn

from .calls import PLAIN_TENSORS, align_weights
from .experts import Experts, SortedExperts
from .formula import Unfit
from .linears import Linears
from .norms import Norms
from .plans import Family, obstacle_to_patching
from .redirect import forward_slot, is_redirected, redirect, set_strictness

_FAMILIES: tuple[Family, ...] = (SortedExperts(), Experts(), Norms(), Linears())


def _obstacle(family: Family, module: nn.Module, chosen: dict[nn.Module, Family]) -> str | None:
    if any(each in chosen or is_redirected(each) for each in module.modules()):
        return "is built around modules that are swapped themselves"
    for name, weight in module.named_parameters(recurse=False):
        if type(weight) not in PLAIN_TENSORS:
            return f"has a {type(weight).__name__} as {name}"
    try:
        forward_slot(module)
    except Unfit as reason:
        return str(reason)
    return obstacle_to_patching(family, module)


def select(model: nn.Module) -> tuple[dict[nn.Module, Family], dict[nn.Module, str]]:
    """The modules to redirect, and why each of those that look like them must be left. It changes nothing."""
    chosen: dict[nn.Module, Family] = {}
    obstacles: dict[nn.Module, str] = {}
    for name, module in reversed(list(model.named_modules())):  # Children come before their parents.
        for family in () if is_redirected(module) else _FAMILIES:
            is_expected = family.is_named_so(name, module)
            if not is_expected and not family.may_include(module):
                continue
            if (obstacle := _obstacle(family, module, chosen)) is None:
                chosen[module] = family
            elif is_expected:
                obstacles[module] = obstacle
            break
    return chosen, obstacles


def apply(model: nn.Module, chosen: dict[nn.Module, Family], strict: bool) -> None:
    """All or nothing: only the first step can fail."""
    align_weights(chosen)
    for module in model.modules():
        if module in chosen:
            redirect(module, chosen[module], strict)
        elif is_redirected(module):
            set_strictness(module, strict)
