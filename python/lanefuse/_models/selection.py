"""Decides which of a model's modules to redirect, and then redirects them all."""

from torch import nn

from . import sdpa
from .calls import PLAIN_TENSORS, align_weights
from .experts import Experts, SortedExperts
from .formula import Unfit
from .fp8 import Fp8Experts, Fp8Linears
from .gated_mlps import GatedMlps
from .gated_norms import GatedNorms
from .group_norms import GroupNorms
from .linears import Linears
from .norms import Norms
from .plans import Family, obstacle_to_patching
from .redirect import forward_slot, is_redirected, redirect, set_strictness
from .rotary import RotaryEmbeddings
from .routers import Routers

_KNOWN_CLASSES: tuple[Family, ...] = (Fp8Experts(), Fp8Linears(), RotaryEmbeddings())
_FAMILIES: tuple[Family, ...] = (SortedExperts(), Experts(), Norms(), GatedNorms(), GroupNorms(), Linears(), Routers())
_GATED_MLPS = GatedMlps()
_CONTAINERS = (nn.Sequential, nn.ModuleList, nn.ModuleDict, nn.Identity)


def _obstacle_to_all(module: nn.Module) -> str | None:
    for name, weight in module.named_parameters(recurse=False):
        if type(weight) not in PLAIN_TENSORS:
            return f"has a {type(weight).__name__} as {name}"
    try:
        forward_slot(module)
    except Unfit as reason:
        return str(reason)
    return None


def _choose(name: str, module: nn.Module, chosen: dict[nn.Module, Family]) -> Family | str | None:
    """The first family that takes the module. If none does, the reason, if a user would look for one."""
    candidates = [family for family in _KNOWN_CLASSES if family.may_include(module)] or [*_FAMILIES, _GATED_MLPS]
    expected = [family for family in candidates if family.is_named_so(name, module)]
    families = [family for family in candidates if family in expected or family.may_include(module)]
    reason = None
    if families and any(each in chosen or is_redirected(each) for each in module.modules()):
        families = [family for family in families if family is _GATED_MLPS]  # It alone goes on calling them.
        reason = "is built around modules that are swapped themselves" if expected else None
    if families and (obstacle := _obstacle_to_all(module)):
        return obstacle if expected else None
    for family in families:
        if (failure := obstacle_to_patching(family, module)) is None:
            return family
        # A later family is a narrower one, so it knows best if the module is made for its inputs.
        if family in expected and (reason is None or not failure.is_refused):
            reason = failure.obstacle
    return reason


def select(model: nn.Module) -> tuple[dict[nn.Module, Family], set[nn.Module], dict[nn.Module, str]]:
    """The modules to redirect, those whose attention to take, and why others like them are left. It changes nothing."""
    chosen: dict[nn.Module, Family] = {}
    attending: set[nn.Module] = set()
    obstacles: dict[nn.Module, str] = {}
    for name, module in reversed(list(model.named_modules())):  # Children come before their parents.
        if is_redirected(module) or sdpa.is_marked(module):
            continue
        if not sdpa.looks_up_attention(module):
            choice = _choose(name, module, chosen)
        elif (choice := sdpa.obstacle_to_marking(module)) is None:
            attending.add(module)
        if isinstance(choice, str):
            obstacles[module] = choice
        elif choice is not None:
            chosen[module] = choice
    return chosen, attending, obstacles


def still_in_torch(model: nn.Module) -> dict[str, nn.Module]:
    """The modules whose own forward still runs. An activation in a swapped module is part of that."""
    found: dict[str, nn.Module] = {}
    absorbed: set[nn.Module] = set()
    for name, module in model.named_modules(remove_duplicate=False):
        if is_redirected(module):
            absorbed.update(each for each in module.children() if next(each.parameters(), None) is None)
        elif not (sdpa.is_marked(module) or module in absorbed or type(module) in _CONTAINERS):
            found[name] = module
    return found


def apply(model: nn.Module, chosen: dict[nn.Module, Family], attending: set[nn.Module], strict: bool) -> None:
    """All or nothing: only the first step can fail."""
    align_weights(chosen)
    for module in model.modules():
        if module in chosen:
            redirect(module, chosen[module], strict)
        elif is_redirected(module):
            set_strictness(module, strict)
        elif module in attending or sdpa.is_marked(module):
            sdpa.mark(module, strict)
