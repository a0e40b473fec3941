"""Quantised weights, as checkpoints hold them."""

import dataclasses
from typing import Any, Literal

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from . import _core
from ._arguments import codes_in_an_element
from ._generated import ops
from ._memory import aligned_copy, misalignment

Format = Literal["fp8_block", "fp8_row", "int4", "mxfp4"]
_ZERO_POINTS = 16


def _outline(name: str, part: object) -> tuple[list[int], torch.dtype]:
    """C++ knows one dimension of matrices, so further ones are merged into it."""
    if not isinstance(part, Tensor):
        raise ValueError(f"QuantizedWeight: {name} must be a tensor, but is of type {type(part).__name__}")
    return [part.shape[:-2].numel(), *part.shape[-2:]] if part.dim() > 3 else list(part.shape), part.dtype


def as_floats(scales: Tensor) -> Tensor:
    """Some checkpoints hold fp8's scales as powers of two, which float32 has exactly."""
    return scales.float() if scales.dtype is torch.float8_e8m0fnu else scales


def _has_values(tensor: Tensor) -> bool:
    return type(tensor) is Tensor and not tensor.is_meta and tensor.numel() > 0


def _usable(part: Tensor, needs_dense_rows: bool = False) -> Tensor:
    """Copied now if it must be, so that no call has to."""
    part = part.detach()
    if _has_values(part) and misalignment(part):
        part = aligned_copy(part)
    return part.contiguous() if needs_dense_rows and part.stride(-1) != 1 else part


@dataclasses.dataclass(eq=False, repr=False)
class QuantizedWeight:
    """Weights of shape [..., N, K], which linear and the experts' ops take in place of a tensor.

    Format      codes                 scales                              A weight is
    fp8_block   float8_e4m3fn [N, K]  float [⌈N / 128⌉, ⌈K / 128⌉]        code · scale
    fp8_row     float8_e4m3fn [N, K]  float [N, 1]                        code · scale
    int4        int32 [N, K / 8]      float [N, K / g], g = 32, 64, 128   (code - zero) · scale
    mxfp4       uint8 [N, K / 2]      uint8 [N, K / 32]                   E2M1(code) · 2^(scale - 127)

    Earlier codes lie in lower bits. Only int4 takes `zeros`, which are uint8 in the scales' shape; without them the
    zero point is 8. mxfp4 also takes its codes in gpt-oss's blocks, [N, K / 32, 16].
    """

    format: Format
    codes: Tensor
    scales: Tensor
    zeros: Tensor | None = None

    def __post_init__(self) -> None:
        if self.format == "mxfp4" and isinstance(self.codes, Tensor) and isinstance(self.scales, Tensor):
            if self.codes.shape == (*self.scales.shape, 16):
                self.codes = self.codes.flatten(-2)
            if self.scales.dtype is torch.float8_e8m0fnu:
                self.scales = self.scales.view(torch.uint8)
        elif isinstance(self.scales, Tensor):
            self.scales = as_floats(self.scales)
        if is_dynamo_compiling():  # Each call checks them too.
            return
        self._check()
        self.codes, self.scales = _usable(self.codes, needs_dense_rows=True), _usable(self.scales)
        if self.zeros is not None:
            self.zeros = _usable(self.zeros)
            if _has_values(self.zeros) and (most := int(self.zeros.max())) >= _ZERO_POINTS:
                raise ValueError(f"QuantizedWeight: zeros must be from 0 to {_ZERO_POINTS - 1}, but has {most}")

    def _check(self) -> None:
        parts = {"codes": self.codes, "scales": self.scales} | ({} if self.zeros is None else {"zeros": self.zeros})
        outlines = {name: _outline(name, part) for name, part in parts.items()}
        _core.check_quantized(self.format, outlines["codes"], outlines["scales"], outlines.get("zeros"))
        for name, part in parts.items():
            if part.shape[:-2] != self.codes.shape[:-2]:
                wanted = [*self.codes.shape[:-2], *part.shape[-2:]]
                raise ValueError(f"QuantizedWeight: {name} must have shape {wanted}, but has {list(part.shape)}")
            if part.device != self.device:
                raise ValueError(
                    f"QuantizedWeight: {name} must be on {self.device} as codes is, but is on {part.device}"
                )

    @property
    def shape(self) -> torch.Size:
        return torch.Size([*self.codes.shape[:-1], self.codes.shape[-1] * codes_in_an_element(self.codes)])

    @property
    def device(self) -> torch.device:
        return self.codes.device

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in (self.codes, self.scales, self.zeros) if part is not None)

    def __len__(self) -> int:
        return len(self.codes)

    def __repr__(self) -> str:
        return f"QuantizedWeight({self.format!r}, shape={list(self.shape)}, device='{self.device}')"

    def to(self, device: torch.device | str | int) -> "QuantizedWeight":
        device = torch.device(device)
        zeros = None if self.zeros is None else self.zeros.to(device)
        return QuantizedWeight(self.format, self.codes.to(device), self.scales.to(device), zeros)

    def dequantize(self, dtype: torch.dtype = torch.float32) -> Tensor:
        """Each weight is worked out in float32, and rounded once."""
        if dtype is torch.float64:
            return self.dequantize().double()

        def stacked(part: Tensor) -> Tensor:
            return part.flatten(0, -3) if part.dim() > 3 else part

        zeros = None if self.zeros is None else stacked(self.zeros)
        return ops.dequantize(stacked(self.codes), stacked(self.scales), self.format, zeros, dtype).view(self.shape)


def weight_parts(weight: Any) -> tuple[Tensor, str | None, Tensor | None, Tensor | None]:
    """As a torch op takes them."""
    if isinstance(weight, QuantizedWeight):
        return weight.codes, weight.format, weight.scales, weight.zeros
    return weight, None, None, None


def weight_parts_named(name: str) -> tuple[str, ...]:
    """The parameters of a torch op that take those."""
    return name, f"{name}_format", f"{name}_scales", f"{name}_zeros"
