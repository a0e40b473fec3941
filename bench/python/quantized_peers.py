"""Other libraries' products with quantised weights. Each quantises the same weights in its own way."""

import ctypes
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

Product = Callable[[Tensor], Tensor]

_HUMMING_FORMATS: dict[str, dict[str, object]] = {
    "int4": {"dtype": "int4", "group_size": 32},
    "mxfp4": {"dtype": "float4e2m1", "group_size": 32, "scale_dtype": "float8e8m0"},
    "fp8_row": {"dtype": "float8e4m3"},
    "fp8_block": {"dtype": "float8e4m3", "group_size": 128, "group_size_n": 128},
}


def humming_layer(weight: Tensor, format: str, quantize_input: bool) -> Any:
    from humming.layer import HummingLayer

    layer = HummingLayer(
        *weight.shape[-2:],
        weight_config=dict(_HUMMING_FORMATS[format]),
        input_config={"dtype": "float8e4m3", "group_size": 128} if quantize_input else None,
        num_experts=len(weight) if weight.dim() == 3 else None,
        torch_dtype=weight.dtype,
    ).cuda()
    layer.load_from_unquantized(weight)
    layer.transform()
    return layer


class _Options(ctypes.Structure):
    _fields_ = (("bytes", ctypes.c_size_t), ("memory", ctypes.c_void_p), ("holds_no_data", ctypes.c_bool))


class Ggml:
    """llama.cpp's CPU kernels, with the weights rearranged as it does when it loads a model."""

    _TYPES = (("bf16", 30), ("int4", 2), ("mxfp4", 39), ("fp8_row", 8), ("fp8_block", 8))  # Q4_0 and Q8_0 stand in.
    _F32 = 0

    def __init__(self, folder: Path) -> None:
        self._library = ctypes.CDLL(str(folder / "libggml-cpu.so"))
        self._backend = self._call("backend_cpu_init")
        self._call("backend_cpu_set_n_threads", self._backend, torch.get_num_threads())
        self._device = self._call("backend_get_device", self._backend)
        registry = self._call("backend_cpu_reg")
        address = self._call("backend_reg_get_proc_address", registry, b"ggml_backend_dev_get_extra_bufts")
        faster = ctypes.CFUNCTYPE(ctypes.POINTER(ctypes.c_size_t), ctypes.c_size_t)(address)(self._device)
        self._storages: list[int] = []
        while faster[len(self._storages)]:
            self._storages.append(faster[len(self._storages)])
        self._storages.append(self._call("backend_cpu_buffer_type"))

    def _call(self, name: str, *arguments: object, gives: Any = ctypes.c_size_t) -> Any:
        function = self._library[f"ggml_{name}"]
        function.restype = gives
        return function(*(ctypes.c_size_t(one) if isinstance(one, int) else one for one in arguments))

    def codes(self, weight: Tensor, format: str) -> Tensor:
        kind, source = dict(self._TYPES)[format], weight.float()
        codes = torch.empty(len(weight), self._call("row_size", kind, weight.shape[1]), dtype=torch.uint8)
        self._call("quantize_chunk", kind, source.data_ptr(), codes.data_ptr(), 0, *weight.shape, 0)
        return codes

    def product(self, codes: Tensor, format: str, x: Tensor) -> Product:
        """It holds x in float32, as its models do."""
        call = self._call
        for storage in self._storages:
            held, working = (call("init", _Options(1 << 20, None, True)) for _ in range(2))
            weight = call("new_tensor_2d", held, dict(self._TYPES)[format], x.shape[1], len(codes))
            rows = call("new_tensor_2d", working, self._F32, x.shape[1], len(x))
            result = call("mul_mat", working, weight, rows)
            call("backend_alloc_ctx_tensors_from_buft", held, storage)
            if call("backend_dev_supports_op", self._device, result, gives=ctypes.c_bool):
                break
        call("backend_alloc_ctx_tensors", working, self._backend)
        for tensor, values in ((weight, codes), (rows, x.float())):
            call("backend_tensor_set", tensor, values.data_ptr(), 0, values.nbytes)
        graph = call("new_graph", working)
        call("build_forward_expand", graph, result)
        memory = (ctypes.c_float * (len(x) * len(codes))).from_address(call("get_data", result))
        return functools.partial(self._run, graph, torch.frombuffer(memory, dtype=torch.float32).view(len(x), -1))

    def _run(self, graph: int, out: Tensor, x: Tensor) -> Tensor:
        self._call("backend_graph_compute", self._backend, graph)
        return out
