"""What the generated ops allocate with, and the conversions that manifest entries call."""

from collections.abc import Sequence
from typing import Any, TypeVar, cast

import torch
from torch import Tensor

_Number = TypeVar("_Number", int, float)
FLOATS = (torch.float32, torch.float16, torch.bfloat16)
MOST_HEAD_SIZE = 256  # Of attention.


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
    if dtype not in (*FLOATS, torch.int32, torch.int64):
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


def autocast_dtype(device: torch.device) -> torch.dtype | None:
    casts = torch._C._is_any_autocast_enabled() and torch.is_autocast_enabled(device.type)
    return torch.get_autocast_dtype(device.type) if casts else None


def in_autocast_dtype(*operands: Any) -> Any:
    """Under autocast, a product's operands are converted as torch's would be."""
    if not torch._C._is_any_autocast_enabled() or not isinstance(operands[0], Tensor):
        return operands
    device = operands[0].device
    if device.type not in ("cpu", "cuda") or (dtype := autocast_dtype(device)) is None:
        return operands
    return [each.to(dtype) if isinstance(each, Tensor) and each.dtype in FLOATS else each for each in operands]


def alike_under_autocast(*operands: Any) -> Any:
    """The same, but only if they have several dtypes, which would be refused."""
    if (
        not torch._C._is_any_autocast_enabled()
        or len({each.dtype for each in operands if isinstance(each, Tensor)}) < 2
    ):
        return operands
    return in_autocast_dtype(*operands)


def empty_in_format_of(x: Tensor) -> Tensor:
    """Channels-last if x is, and else contiguous."""
    if x.dim() > 2 and not x.is_contiguous() and x.movedim(1, -1).is_contiguous():
        return torch.empty_like(x)
    return empty_like(x)


def empty_reduced(x: Tensor, op: str, dim: int | None, keepdim: bool) -> Tensor:
    is_reduced = [dim is None or dim in (each, each - x.dim()) for each in range(x.dim())]
    shape = [1 if gone else size for size, gone in zip(x.shape, is_reduced, strict=True) if keepdim or not gone]
    return x.new_empty(shape, dtype=torch.int64 if op == "argmax" else None)


def codes_in_an_element(codes: Tensor) -> int:
    return {torch.int32: 8, torch.uint8: 2}.get(codes.dtype, 1)


def empty_dequantized(codes: Tensor, dtype: torch.dtype) -> Tensor:
    return codes.new_empty(*codes.shape[:-1], size_of(codes, -1) * codes_in_an_element(codes), dtype=dtype)


def empty_queries(qkv: Tensor, k_cache: Tensor) -> Tensor:
    size = size_of(k_cache, -1)
    return qkv.new_empty(*qkv.shape[:-1], max(size_of(qkv, -1) // max(size, 1) - 2 * size_of(k_cache, -2), 0), size)


def for_each_row(x: Tensor, values: Tensor | int, row_dims: int = 1) -> Tensor:
    """Broadcast to x's leading dimensions if they can be. If not, the op refuses them."""
    if not isinstance(x, Tensor):
        return cast(Tensor, values)
    if not isinstance(values, Tensor):
        is_integer = isinstance(values, int | torch.SymInt)
        return x.new_full(x.shape[:-row_dims], values, dtype=torch.int64) if is_integer else cast(Tensor, values)
    own, rows = values.shape, x.shape[:-row_dims]
    if own == rows or len(own) > len(rows):
        return values
    fits = all(size in (1, wanted) for size, wanted in zip(own[::-1], rows[::-1], strict=False))
    return values.expand(rows) if fits else values


def option_or_rows(x: Tensor, option: _Number | Tensor, default: _Number) -> tuple[_Number, Tensor | None]:
    if not isinstance(option, Tensor):
        return option, None
    converts = isinstance(default, float) and option.dtype is not torch.float32
    return default, for_each_row(x, option.float() if converts else option)


def rope_table_operands(
    length: int, rotary_dim: int, frequencies: Tensor | None, device: torch.device | str | None
) -> tuple[Tensor, Tensor | None]:
    if not isinstance(length, int | torch.SymInt) or length < 0:
        raise ValueError(f"rope_table: length must be an integer of 0 or more, but is {length!r}")
    if not isinstance(rotary_dim, int | torch.SymInt) or rotary_dim < 2 or rotary_dim % 2:
        raise ValueError(f"rope_table: rotary_dim must be an even integer of 2 or more, but is {rotary_dim!r}")
    if frequencies is not None:
        device = getattr(frequencies, "device", None) if device is None else device  # It outranks torch's default.
        frequencies = torch.as_tensor(frequencies, dtype=torch.float32, device=device)
        if frequencies.shape != (rotary_dim // 2,):
            shape = list(frequencies.shape)
            raise ValueError(f"rope_table: frequencies must have shape [{rotary_dim // 2}], but has {shape}")
        device = frequencies.device
    return torch.empty(length, rotary_dim, dtype=torch.float32, device=device), frequencies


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
