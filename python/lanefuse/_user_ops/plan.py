"""What follows from the shapes and dtypes of a call: whether it is right, its outputs, and the types to compile for."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch

from .declarations import CPP_TYPES, DTYPES, LEADING, Sizes, TensorParameter
from .definition import Definition


class Described(NamedTuple):
    shape: tuple[int, ...]
    dtype: torch.dtype


class Plan(NamedTuple):
    types: tuple[torch.dtype, ...]
    outputs: tuple[Described, ...]
    expanded: tuple[int, ...]  # The inputs that are to take the first one's shape.
    is_like_first: bool  # There is one output, with the first input's shape and dtype. That is quicker to allocate.


def _fits(definition: Definition, tensor: TensorParameter, shape: Sequence[int], wanted: tuple[int, ...]) -> bool:
    keeps_dim = definition.is_row_program and tensor.dims == (LEADING,) and len(shape) > len(wanted)
    return tuple(shape) == ((*wanted, 1) if keeps_dim else wanted)


def _expanded(definition: Definition, shapes: Sequence[tuple[int, ...]]) -> tuple[int, ...]:
    rows, places = shapes[0], []
    for place, (tensor, shape) in enumerate(zip(definition.inputs, shapes, strict=True)):
        if tensor.dims:
            continue
        if len(shape) > len(rows) or any(
            size != full and size != 1 for size, full in zip(shape[::-1], rows[::-1], strict=False)
        ):
            raise ValueError(
                f"{definition.name}: {tensor.name} must broadcast to {definition.inputs[0].name}'s shape {list(rows)},"
                f' but has {list(shape)}. One value for each row is declared as "{tensor.name}[...]".'
            )
        if shape != rows and shape != rows[-1:]:  # The pattern shares a single row by itself.
            places.append(place)
    return tuple(places)


def _types(op: str, tensors: Sequence[tuple[TensorParameter, torch.dtype]]) -> dict[str, torch.dtype]:
    owners: dict[str, tuple[str, torch.dtype]] = {}
    for tensor, dtype in tensors:
        if dtype not in CPP_TYPES:
            raise ValueError(f"{op}: {tensor.name} must be one of {', '.join(DTYPES)}, but is {dtype}")
        if tensor.dtype not in (None, dtype):
            raise ValueError(f"{op}: {tensor.name} must be {tensor.dtype}, but is {dtype}")
        if tensor.type_name:
            owner, wanted = owners.setdefault(tensor.type_name, (tensor.name, dtype))
            if dtype != wanted:
                raise ValueError(f"{op}: {tensor.name} must have {owner}'s dtype {wanted}, but is {dtype}")
    return {name: dtype for name, (_, dtype) in owners.items()}


def plan_call(definition: Definition, given: Sequence[Described], integers: Mapping[str, int]) -> Plan:
    """`given` has the inputs, and then the outputs if the caller has brought those."""
    op, count = definition.name, len(definition.inputs)
    tensors = list(zip(definition.inputs + definition.outputs, given, strict=False))
    sizes = Sizes(op, integers, ((tensor, each.shape) for tensor, each in tensors[:count]))
    for tensor, (shape, _) in tensors:
        if tensor.dims and not _fits(definition, tensor, shape, wanted := sizes.shape_of(tensor)):
            raise ValueError(
                f"{op}: {tensor.name} must have shape [{', '.join(tensor.dims)}], which is {list(wanted)},"
                f" but has {list(shape)}"
            )
    types = _types(op, [(tensor, each.dtype) for tensor, each in tensors])
    outputs = list(given[count:])
    for tensor in definition.outputs[len(outputs) :]:
        dtype = tensor.dtype or types.get(tensor.type_name or "", given[0].dtype)
        if tensor.type_name:
            types[tensor.type_name] = dtype
        outputs.append(Described(sizes.shape_of(tensor) if tensor.dims else given[0].shape, dtype))
    expanded: tuple[int, ...] = ()
    if definition.is_row_program:
        expanded = _expanded(definition, [each.shape for each in given[:count]])
        for tensor, (shape, _) in zip(definition.outputs, outputs, strict=True):
            if given[0].shape[-1] == 0 and all(size != 0 for size in shape):
                raise ValueError(
                    f"{op}: {definition.inputs[0].name} of shape {list(given[0].shape)} has empty rows,"
                    f" which give {tensor.name} no value"
                )
    first = definition.inputs[0]
    is_like_first = [each.dims or first.dims for each in definition.outputs] == [first.dims] and outputs == [given[0]]
    return Plan(tuple(types[name] for name in definition.type_names), tuple(outputs), expanded, is_like_first)
