"""The other libraries in the race. Each gives its call for a workload, or None if it has no such op."""

import ctypes
import functools
import importlib
import importlib.metadata
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import torch
import torch.nn.functional as F
from calls import Call
from sweeps import VIEWS
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch_ops import route, torch_call

from tools.manifest.workloads import Workload


def compiled(workload: Workload) -> Call | None:
    call = None if workload.op in ("linear", "attention") else torch_call(workload)  # It would call torch's kernel.
    torch.compiler.reset()
    return call and torch.compile(lambda *arguments: call(*arguments), dynamic=False)


def attention_by(backend: SDPBackend, workload: Workload) -> Call | None:
    """cuDNN and FlashAttention-2, as torch ships them."""
    call = torch_call(workload) if workload.op == "attention" and workload.dtype != "f32" else None
    return call and sdpa_kernel(backend)(call)


def liger(workload: Workload) -> Call | None:
    ops = importlib.import_module("liger_kernel.ops")

    def layer(hidden: Tensor, logits: Tensor, gate_up: Tensor, down: Tensor) -> object:
        weights, ids = route(workload.sizes["K"], logits)  # It has no routing of its own.
        return ops.LigerFusedMoEFunction.apply(hidden, gate_up, down, ids.int(), weights)

    def group_norm(x: Tensor, *parameters: Tensor) -> Tensor:
        return F.silu(ops.LigerGroupNormFunction.apply(x, *parameters, x.shape[1], workload.options["groups"], 1e-5))

    # Not its cross-entropy, whose forward does the backward's work.
    calls: dict[str, Call] = {
        "rms_norm": lambda *given: ops.LigerRMSNormFunction.apply(*given, 1e-6),
        "layer_norm": lambda *given: ops.LigerLayerNormFunction.apply(*given, 1e-5),
        "fused_add_rms_norm": lambda *given: ops.LigerFusedAddRMSNormFunction.apply(*given, 1e-6),
        "softmax": ops.LigerSoftmaxFunction.apply,
        "silu_and_mul": ops.LigerFusedGateUpSiLUMulFunction.apply,
        "group_norm": group_norm,
        "fused_moe": layer,
    }
    return calls.get(workload.op)


def quack(workload: Workload) -> Call | None:
    ops = importlib.import_module("quack")
    calls: dict[str, Call] = {
        "rms_norm": ops.rmsnorm,
        "fused_add_rms_norm": lambda x, residual, weight: ops.rmsnorm(x, weight, residual=residual, prenorm=True),
        "softmax": ops.softmax,
        # Its backward refuses the expanded gradient of its own mean.
        "cross_entropy": lambda *given: ops.cross_entropy(*given, reduction="none").mean(),
    }
    return calls.get(workload.op)


def flashinfer(workload: Workload) -> Call | None:
    ops = importlib.import_module("flashinfer")
    calls: dict[str, Call] = {
        "rms_norm": ops.rmsnorm,
        "fused_add_rms_norm": lambda x, *rest: ops.fused_add_rmsnorm(x, *rest) or x,  # In place.
        "silu_and_mul": ops.silu_and_mul,
    }
    return None if workload.dtype == "f32" else calls.get(workload.op)


@functools.cache
def cub_library() -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(__file__).with_name("cub_scan.cu"), f"{folder}/cub_scan.so"
        subprocess.run(
            ["nvcc", "-O3", "-arch=native", "-shared", "-Xcompiler=-fPIC", source, "-o", library], check=True
        )
        return ctypes.CDLL(library)


def cub(workload: Workload) -> Call | None:
    if workload.op != "cumsum" or workload.options or workload.own_given or workload.name in VIEWS:
        return None
    function = cub_library()[f"cumsum_{workload.dtype}"]
    scratch = torch.empty(64 << 20, dtype=torch.uint8, device="cuda")

    def cumsum(x: Tensor) -> Tensor:
        out, width = torch.empty_like(x), x.shape[-1]
        source, target, spare = (ctypes.c_void_p(tensor.data_ptr()) for tensor in (x, out, scratch))
        stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
        if error := function(source, target, x.numel() // width, width, spare, len(scratch), stream):
            raise RuntimeError(f"CUDA error {error}")
        return out

    return cumsum


def package(name: str) -> Callable[[], str]:
    return functools.partial(importlib.metadata.version, name)


def toolkit_version() -> str:
    return "of CUDA " + subprocess.check_output(["nvcc", "--version"], text=True).split("release ")[1].split(",")[0]


class Peer(NamedTuple):
    call_for: Callable[[Workload], Call | None]
    version: Callable[[], str]  # It raises one of MISSING if the peer is not installed.
    devices: tuple[str, ...] = ("cuda",)
    uncapturable: tuple[str, ...] = ()  # Ops that wait for the host, so no graph can hold them.


MISSING = (importlib.metadata.PackageNotFoundError, FileNotFoundError)
PEERS = {
    "torch": Peer(torch_call, package("torch"), ("cpu", "cuda")),
    "compile": Peer(compiled, package("torch"), ("cpu", "cuda")),
    "cuDNN": Peer(
        functools.partial(attention_by, SDPBackend.CUDNN_ATTENTION), lambda: str(torch.backends.cudnn.version())
    ),
    "FlashAttention": Peer(functools.partial(attention_by, SDPBackend.FLASH_ATTENTION), package("torch")),
    "Liger": Peer(liger, package("liger-kernel"), uncapturable=("fused_moe",)),
    "QuACK": Peer(quack, package("quack-kernels")),
    "FlashInfer": Peer(flashinfer, package("flashinfer-python")),
    "CUB": Peer(cub, toolkit_version),
}
