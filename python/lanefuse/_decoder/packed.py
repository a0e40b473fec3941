"""Quantised weights, as transformers' fp8 and MXFP4 and compressed-tensors save them."""

import functools
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from .._quantized import QuantizedWeight
from .checkpoint import Tensors
from .options import Options

_BLOCK = 128
_FP8 = [torch.float8_e4m3fn]
# The tensors themselves show which layers are quantised.
_LAYER_LISTS = ("modules_to_*", "ignore*", "targets")

Unpacker = Callable[[Tensors, str, Sequence[int]], QuantizedWeight | None]
"""Gives the weight of that name and shape, or None if it is not quantised."""


def _checked(name: str, shape: Sequence[int], *parts: object) -> QuantizedWeight:
    try:
        weight = QuantizedWeight(*parts)  # type: ignore[arg-type]
    except ValueError as error:
        raise ValueError(f"Decoder: {name} is no valid {error}") from None
    if list(weight.shape) != list(shape):
        raise ValueError(f"Decoder: {name} must have shape {list(shape)}, but has {list(weight.shape)}")
    return weight


def _fp8(tensors: Tensors, name: str, shape: Sequence[int]) -> QuantizedWeight | None:
    if f"{name}_scale_inv" not in tensors:
        return None
    return _checked(name, shape, "fp8_block", tensors.take(name, shape, _FP8), tensors.take(f"{name}_scale_inv", None))


def _mxfp4(tensors: Tensors, name: str, shape: Sequence[int]) -> QuantizedWeight | None:
    if f"{name}_blocks" not in tensors:
        return None
    codes, scales = (tensors.take(f"{name}_{part}", None, [torch.uint8]) for part in ("blocks", "scales"))
    return _checked(name, shape, "mxfp4", codes, scales)


def _zero_points(tensors: Tensors, name: str, rows: int, groups: int) -> Tensor:
    """Eight rows share a word."""
    words = tensors.take(name, [-(-rows // 8), groups], [torch.int32])
    return torch.stack([words >> shift & 15 for shift in range(0, 32, 4)], 1).flatten(0, 1)[:rows].to(torch.uint8)


def _compressed(tensors: Tensors, name: str, shape: Sequence[int], has_zeros: bool) -> QuantizedWeight | None:
    if f"{name}_scale" not in tensors:
        return None
    scales = tensors.take(f"{name}_scale", None)
    if f"{name}_packed" in tensors:
        tensors.take(f"{name}_shape", [len(shape)], [torch.int64, torch.int32])
        zeros = None
        if has_zeros:
            zeros = _zero_points(tensors, f"{name}_zero_point", shape[-2], scales.shape[-1])
        return _checked(name, shape, "int4", tensors.take(f"{name}_packed", None, [torch.int32]), scales, zeros)
    if scales.numel() == 1:
        scales = scales.reshape(1).repeat(*shape[:-1], 1)
    format = "fp8_row" if list(scales.shape) == [*shape[:-1], 1] else "fp8_block"
    return _checked(name, shape, format, tensors.take(name, shape, _FP8), scales)


def _symmetry_of(group: Options) -> bool | None:
    """None for fp8, which has no zero points. It checks the group's other options too."""
    symmetry = None
    group.only("format", "pack-quantized", "float-quantized", "naive-quantized")
    weights = group.inner("weights")
    if weights.choice("type", "int", "float") == "int":
        weights.choice("num_bits", 4)
        weights.choice("strategy", "group")
        weights.choice("group_size", 32, 64, 128)
        symmetry = weights.flag("symmetric", True)
    else:
        weights.choice("num_bits", 8)
        weights.choice("strategy", "channel", "tensor", "block")
        weights.only("block_structure", [_BLOCK, _BLOCK])
        weights.only("symmetric", True)
    weights.only("actorder", "weight", "static", False)  # These leave the columns in order.
    weights.refuse_unread("observer*", "*_dtype")
    if "input_activations" in group:  # They are left in half precision, so they must have no scales of their own.
        group.inner("input_activations").choice("dynamic", True)
        group.inner("input_activations").choice("num_bits", 8)
    group.refuse_unread(*_LAYER_LISTS)
    return symmetry


def read_quantization(config: Options) -> Unpacker | None:
    key = next((each for each in ("quantization_config", "compression_config") if each in config), None)
    if key is None:
        return None
    options, symmetries = config.inner(key), set()
    method = options.choice("quant_method", "fp8", "mxfp4", "compressed-tensors")
    if method == "fp8":
        options.choice("weight_block_size", [_BLOCK, _BLOCK])
        options.only("activation_scheme", "dynamic")
        options.only("fmt", "e4m3")
        options.only("scale_fmt", "float", "ue8m0")
        options.only("expert_dtype", "fp8")
    elif method == "compressed-tensors":
        options.only("format", "pack-quantized", "float-quantized", "naive-quantized", "mixed-precision")
        options.only("quantization_status", "compressed", "frozen")
        groups = options.inner("config_groups")
        symmetries = {_symmetry_of(groups.inner(name)) for name in groups.names()}
        if symmetries >= {True, False}:
            options.refuse("config_groups", "either all symmetric or all not, where they are int4")
        options.inner("sparsity_config").only("format", "dense")
    options.refuse_unread(*_LAYER_LISTS, "version", "global_compression_ratio")
    if method == "compressed-tensors":
        return functools.partial(_compressed, has_zeros=False in symmetries)
    return _fp8 if method == "fp8" else _mxfp4


def joined(
    name: str, parts: Sequence[Tensor | QuantizedWeight], join: Callable[..., Tensor]
) -> Tensor | QuantizedWeight:
    """With torch.cat or torch.stack."""
    packed = [each for each in parts if isinstance(each, QuantizedWeight)]
    if not packed:
        return join(parts)
    layouts = {(each.format, each.scales.shape[-1], each.scales.dtype, each.zeros is None) for each in packed}
    if len(packed) != len(parts) or len(layouts) > 1:
        raise ValueError(f"Decoder: {name} must be quantised alike, but are not")
    format = packed[0].format
    if format == "fp8_block" and join is torch.cat and any(len(each) % _BLOCK for each in packed[:-1]):
        rows = [len(each) for each in packed]
        raise ValueError(f"Decoder: {name} must have whole blocks of {_BLOCK} rows in fp8, but have {rows} rows")
    zeros = None if packed[0].zeros is None else join([each.zeros for each in packed])
    return QuantizedWeight(format, join([each.codes for each in packed]), join([each.scales for each in packed]), zeros)
