"""What the generated ops allocate with, and the conversions that manifest entries call."""

from collections.abc import Sequence

import torch
from torch import Tensor


def empty_like(x: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    """Contiguous, whatever x's strides."""
    if dtype is None and x.is_contiguous():  # Quicker, for having no keywords to parse.
        return torch.empty_like(x)
    return x.new_empty(x.shape, dtype=dtype)


def size_of(x: Tensor, dim: int) -> int:
    """0 for a dimension that x lacks, so that C++ gets to refuse the call."""
    shape = x.shape
    return shape[dim] if -len(shape) <= dim < len(shape) else 0


def scan_operands(op: str, x: Tensor, dtype: torch.dtype | None, out: Tensor | None) -> tuple[Tensor, Tensor | None]:
    """The input and the output, if the op's own choice won't do, that give a result in `dtype` or in out's."""
    if dtype is None:
        narrows = getattr(out, "dtype", None) is torch.int32 and getattr(x, "dtype", None) is torch.int64
        return x.int() if narrows else x, out
    if dtype not in (torch.float32, torch.float16, torch.bfloat16, torch.int32, torch.int64):
        raise ValueError(f"{op}: dtype must be torch's float32, float16, bfloat16, int32 or int64, but is {dtype!r}")
    if isinstance(out, Tensor) and out.dtype != dtype:
        raise ValueError(f"{op}: dtype is {dtype}, but out has dtype {out.dtype}")
    if not hasattr(x, "to"):  # The op refuses it.
        return x, out
    if getattr(x, "dtype", None) is not torch.int32 or dtype is not torch.int64:  # The kernel itself widens int32.
        x = x.to(dtype)
    return x, x.new_empty(x.shape) if out is None and dtype is torch.int32 else out


def check_out_dtype(op: str, x: Tensor, out_dtype: torch.dtype | None, out: Tensor | None) -> None:
    if out_dtype is None:
        return
    if out_dtype not in (getattr(x, "dtype", out_dtype), torch.float32):
        raise ValueError(f"{op}: out_dtype must be x's {x.dtype} or torch.float32, but is {out_dtype!r}")
    if isinstance(out, Tensor) and out.dtype != out_dtype:
        raise ValueError(f"{op}: out_dtype is {out_dtype}, but out has dtype {out.dtype}")


def count_local_experts(num_experts: int, expert_map: Tensor | None, num_local_experts: int | None) -> int:
    if num_local_experts is not None:
        return num_local_experts
    return int(max([0, *expert_map.flatten().tolist()])) + 1 if isinstance(expert_map, Tensor) else num_experts


def boxes_as_tensor(boxes: Tensor | Sequence[Sequence[int]]) -> Tensor:
    if isinstance(boxes, Tensor):
        return boxes
    return torch.tensor(boxes, device="cpu") if len(boxes) else torch.empty(0, 4, dtype=torch.int64, device="cpu")


def checked_size(size: Sequence[int]) -> Sequence[int]:
    if len(size) != 2 or min(size) < 0:  # C++ sees only the output that this gives.
        raise ValueError(f"crop_resize_normalize: size must be a height and a width, but is {size}")
    return size
