"""Tensors whose memory a kernel can't use where it lies: it is missing, or not aligned to their elements.

A safetensors file packs its tensors after a header of any length, so mapped weights can start at any byte.
"""

import dataclasses
from collections.abc import Iterable

import torch
from torch import Tensor


def _span_bytes(tensor: Tensor) -> int:
    """From the first element to the end of the last."""
    steps = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return (steps + 1) * tensor.element_size()


def _has_elements_in_memory(tensor: Tensor) -> bool:
    return tensor.layout == torch.strided and not tensor.is_nested and not tensor.is_meta and tensor.numel() > 0


def refuse_missing_storage(op: str, name: str, tensor: Tensor) -> None:
    if not _has_elements_in_memory(tensor):
        return
    needed = int(tensor.storage_offset()) * tensor.element_size() + _span_bytes(tensor)
    storage = tensor.untyped_storage()
    held = storage.nbytes() if storage.data_ptr() else 0
    if held < needed:
        raise ValueError(
            f"{op}: {name} of shape {list(tensor.shape)} needs {needed} bytes of storage, but has {held}."
            " Was it freed or resized?"
        )


def misalignment(tensor: Tensor) -> int:
    """How many bytes past a multiple of its elements' size the tensor starts."""
    return tensor.data_ptr() % tensor.element_size() if _has_elements_in_memory(tensor) else 0


def bytes_of(tensor: Tensor) -> Tensor:
    """A view with one more dimension. Copies go through it, since a GPU faults on a misaligned element."""
    return tensor.detach().unsqueeze(-1).view(torch.uint8)


def aligned_copy(tensor: Tensor) -> Tensor:
    copy = torch.empty_like(tensor, requires_grad=False)
    bytes_of(copy).copy_(bytes_of(tensor))
    return copy


@dataclasses.dataclass
class _Stretch:
    """Addresses that one or more overlapping tensors cover."""

    start: int
    end: int
    tensors: list[Tensor]


def aligned_twins(tensors: Iterable[Tensor]) -> dict[int, Tensor]:
    """An aligned copy of each misaligned tensor, by the tensor's id.

    The copies have the originals' strides and overlap as they do, so an op refuses the same calls with either.
    """
    stretches: dict[tuple[torch.device, int], list[_Stretch]] = {}
    for tensor in sorted(filter(misalignment, tensors), key=Tensor.data_ptr):
        start, end = tensor.data_ptr(), tensor.data_ptr() + _span_bytes(tensor)
        alike = stretches.setdefault((tensor.device, misalignment(tensor)), [])
        if not alike or alike[-1].end <= start:
            alike.append(_Stretch(start, end, []))
        alike[-1].end = max(alike[-1].end, end)
        alike[-1].tensors.append(tensor)

    twins = {}
    for (device, shift), alike in stretches.items():
        for stretch in alike:
            origin = (stretch.start - shift) // 16 * 16 + shift
            memory = torch.empty(stretch.end - origin, dtype=torch.uint8, device=device)
            for tensor in stretch.tensors:
                offset, length = tensor.data_ptr() - origin, _span_bytes(tensor)
                memory[offset : offset + length] = bytes_of(tensor).as_strided((length,), (1,))
                place = offset // tensor.element_size(), tensor.shape, tensor.stride()
                twins[id(tensor)] = tensor.new_empty(0).set_(memory.untyped_storage(), *place)
    return twins
