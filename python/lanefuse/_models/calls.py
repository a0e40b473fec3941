"""Serves one call of a module with our op, or says why it can't be."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling

from .. import _core
from .._memory import aligned_copy, misalignment
from .formula import Unfit
from .plans import Family, options_and_weights
from .recomputation import as_in_the_first_forward

PLAIN_TENSORS = (nn.Parameter, Tensor)
_DEVICE_TYPES = tuple(_core.backends())


def align_weights(modules: Iterable[nn.Module]) -> None:
    """Moves the modules' misaligned weights, so that no call has to copy them. If one can't be moved, none is."""
    copies = []
    for module in modules:
        for weight in (*module.parameters(recurse=False), *module.buffers(recurse=False)):
            if type(weight) in PLAIN_TENSORS and misalignment(weight):
                with torch.inference_mode(weight.is_inference()):
                    copies.append((weight, aligned_copy(weight)))
    for weight, copy in copies:
        weight.data = copy


@torch.compiler.assume_constant_result  # type: ignore[misc]
def _is_exporting() -> bool:
    """Called, not traced: torch 2.11's compiler takes is_exporting() for True."""
    return torch.compiler.is_exporting()


def _check_tensors(tensors: Sequence[Any]) -> None:
    for tensor in tensors:
        if tensor is None:
            continue
        if type(tensor) not in PLAIN_TENSORS:
            raise Unfit(f"is given a {type(tensor).__name__}")
        if tensor.layout != torch.strided or tensor.is_nested:
            raise Unfit("is given a sparse or nested tensor")
        if tensor.device.type not in _DEVICE_TYPES:
            raise Unfit(f"has a tensor on {tensor.device}, for which lanefuse has no backend")


def check_plain(tensors: tuple[Any, ...]) -> None:
    """Raises Unfit if our ops can't take these tensors, here and now."""
    if is_dynamo_compiling():
        is_transformed = torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0
        is_plain, is_intercepted = False, _is_exporting() or is_transformed
    else:
        is_plain = _core.is_plain_but_for_autograd(tensors)
        is_intercepted = as_in_the_first_forward(not is_plain and _core.is_intercepted())
    if is_intercepted:  # A graph that outlives the call, as an exported one does, must not come to need lanefuse.
        raise Unfit("is called under a tracer, a mode or a function transform")
    if not is_plain:
        _check_tensors(tensors)


def safe_to_keep(x: Tensor) -> Tensor:
    """For an input that our backward needs, where the module's own may have kept a copy: a model may write over it."""
    return x.clone() if x.requires_grad and torch.is_grad_enabled() else x


def serve(family: Family, module: nn.Module, inputs: tuple[Any, ...]) -> Any:
    """Raises Unfit, before it computes anything, if the call needs the module's own code."""
    is_compiling = is_dynamo_compiling()
    check_plain(inputs)
    for place, each in enumerate(inputs):
        if not isinstance(each, Tensor) and (each is not None or place < family.inputs[0]):
            raise Unfit(f"is given a {type(each).__name__}")
    options, weights = options_and_weights(family, module, family.situation(module, *inputs))
    if is_compiling or not _core.is_plain_but_for_autograd(weights):
        _check_tensors(weights)
        if not is_compiling:
            align_weights([module])  # They may have been loaded after the patch.
    try:
        return family.run(module, options, *inputs, *weights)
    except ValueError as error:  # An op refuses before it writes.
        if getattr(family, "runs_other_code", False):
            raise
        raise Unfit(f"is given what we refuse: {error}") from error
