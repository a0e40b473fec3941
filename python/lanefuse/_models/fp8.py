"""transformers' modules for block fp8. Their products are kernels that no probe can trace, so they go by class."""

import sys
from collections.abc import Hashable, Iterator
from typing import Any

import torch
from torch import Tensor, nn

from .._arguments import FLOATS
from .._generated import ops
from .._quantized import as_floats
from .expert_layer import ACTIVATIONS, Gating, Layout, Options
from .experts import routing_weights
from .formula import Unfit
from .side_effects import refuse_replacement
from .stand_in import MISSING, Path, Reader, paths_of

_HOME = "transformers.integrations.finegrained_fp8"
# Which of these it has depends on its version.
_PRODUCTS = ("fp8_linear", "finegrained_fp8_linear", "fp8_grouped_matmul", "w8a8_fp8_matmul")
_IMPLEMENTATIONS = (None, "eager", "auto", "batched_mm", "grouped_mm", "deepgemm")
_SCALES = (*FLOATS, torch.float8_e8m0fnu)


def _refuse_replacements(reader: Reader) -> None:
    refuse_replacement("its forward", type(reader.module).forward)
    for name in _PRODUCTS:
        if (product := reader.read(sys.modules[_HOME], name)) is not MISSING:
            refuse_replacement(name, product)


class _Fp8Family:
    _CLASS: str

    def may_include(self, module: nn.Module) -> bool:
        return (type(module).__module__, type(module).__name__) == (_HOME, self._CLASS)

    def is_named_so(self, name: str, module: nn.Module) -> bool:
        return self.may_include(module)

    def survey(self, module: nn.Module) -> Iterator[list[Hashable]]:
        yield [torch.bfloat16]

    def situation(self, module: nn.Module, *inputs: Tensor) -> Hashable:
        return inputs[0].dtype

    @staticmethod
    def _checked_paths(reader: Reader, dtype: torch.dtype, *names: str) -> tuple[Path | None, ...]:
        """Those of each weight's codes and scales."""
        _refuse_replacements(reader)
        if dtype not in FLOATS:
            raise Unfit(f"is given {dtype}")
        if (scheme := reader.read("activation_scheme")) != "dynamic":
            raise Unfit(f"has the activation scheme {scheme!r}")
        if list((block := reader.read("block_size")) or ()) != [128, 128]:
            raise Unfit(f"has blocks of {block}, and not of 128 by 128")
        for name in names:
            codes, scales = reader.read(name), reader.read(f"{name}_scale_inv")
            if codes.dtype is not torch.float8_e4m3fn or getattr(scales, "dtype", None) not in _SCALES:
                raise Unfit(f"has {name} in {codes.dtype}, with scales in {getattr(scales, 'dtype', None)}")
        return paths_of(*(name + part for name in names for part in ("", "_scale_inv")))


class Fp8Linears(_Fp8Family):
    _CLASS = "FP8Linear"
    inputs: tuple[int, ...] = (1,)

    def examine(self, reader: Reader, situation: Any) -> tuple[tuple[Path | None, ...], None]:
        has_bias = reader.read("bias") is not None
        return (*self._checked_paths(reader, situation, "weight"), ("bias",) if has_bias else None), None

    def run(self, module: nn.Module, options: None, *inputs_and_weights: Any) -> Tensor:
        x, codes, scales, bias = inputs_and_weights
        bias = None if bias is None else bias.to(x.dtype)
        return ops.linear(x.contiguous(), codes, bias, None, False, None, None, True, "fp8_block", as_floats(scales))


class Fp8Experts(_Fp8Family):
    _CLASS = "FP8Experts"
    inputs: tuple[int, ...] = (3,)

    def examine(self, reader: Reader, situation: Any) -> tuple[tuple[Path | None, ...], Options]:
        if (implementation := reader.read("config", "_experts_implementation")) not in _IMPLEMENTATIONS:
            raise Unfit(f"runs the experts implementation {implementation!r}")
        layout = Layout(gated=reader.read("has_gate"), has_biases=False, is_transposed=False)
        return self._checked_paths(reader, situation, *layout.names), self._confirmed_options(reader, layout)

    @staticmethod
    def _confirmed_options(reader: Reader, layout: Layout) -> Options:
        """The steps between the products, against the module's own on signed and large values."""
        module: Any = reader.module
        for name in ("_apply_gate", "swiglu_alpha", "swiglu_limit", "limit_after_act", "gate_softcap", "up_softcap"):
            reader.read(name)
        activation, limit = reader.read("act_fn"), reader.read("limit") if layout.gated else None
        limit = None if limit is MISSING else limit  # As in transformers 5.7.
        if isinstance(reader.seen[("act_fn",)], str):
            raise Unfit("has an activation with hooks")
        sums = torch.randn(64, 6, generator=torch.Generator().manual_seed(0), dtype=torch.float32, device="cpu")
        sums *= torch.logspace(-1, 4, 64, dtype=torch.float32, device="cpu")[:, None]
        theirs = (module._apply_gate if layout.gated else activation)(sums.clone())
        for name in ACTIVATIONS:
            options = Options(layout, Gating(name, limit), interleaved=False)
            if (layout.gated or name != "gpt_oss") and torch.allclose(theirs, options.activated(sums), 1e-4, 1e-5):
                return options
        raise Unfit("has other steps between its products than fused_experts")

    def run(self, module: nn.Module, options: Options, *inputs_and_weights: Any) -> Tensor:
        hidden, ids, weights, first, first_scales, second, second_scales = inputs_and_weights
        ids = ids.masked_fill(ids == len(second), -1)  # That marks an expert which another rank holds.
        parts = (True, "fp8_block", as_floats(first_scales), None, "fp8_block", as_floats(second_scales), None)
        return options.run(hidden, routing_weights(weights), ids, first, second, None, None, quantization=parts)
