"""transformers replaces some forwards with kernels from the Hub: on loading, and anew at each train() and eval()."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn


@torch.compiler.assume_constant_result  # type: ignore[misc]
def _name_of(function: object) -> str:
    """The compiler can't trace this."""
    return getattr(function, "__qualname__", "")


def is_from_the_hub(module: nn.Module, function: object) -> bool:
    """Whether the package `kernels` put the function in place of the module's forward, to compute the same."""
    layer = getattr(module.__dict__.get("_kernel_repo"), "layer_name", None)
    return layer is not None and _name_of(function) == f"{layer}.forward"


def spare_instances(kind: Any, is_spared: Callable[[nn.Module], bool]) -> None:
    """Makes `kernels` leave the forwards of some of a class's instances alone."""
    condition = getattr(kind, "kernel_condition", None)
    if condition is not None and condition.__module__ != __name__:  # Once for each class.
        kind.kernel_condition = staticmethod(lambda module: not is_spared(module) and condition(module))
