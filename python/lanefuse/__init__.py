"""Ops for PyTorch, ours and your own, with the same results on CPUs and GPUs."""

from pathlib import Path as _Path

# Before _core, so that both use torch's OpenMP runtime.
import torch  # noqa: F401

from . import _backward, _core  # noqa: F401
from ._decoder import Decoder, Generation, Token
from ._generated import api as _api
from ._generated.api import *  # noqa: F403
from ._linear_cross_entropy import linear_cross_entropy
from ._matching import matching
from ._parallel import ExpertParallelMoe
from ._patch import PatchReport, patch, unpatch
from ._quantize import quantize
from ._quantized import QuantizedWeight
from ._torch_op import Kernel, torch_op
from ._user_ops import CheckReport, CompileError, KernelFile, RowOp, UserOp, check, load, row_op

__version__ = _core.version


def backends() -> dict[str, str | None]:
    """Each backend that was built, and what it runs on here: an ISA, a GPU's name, or None without a GPU."""
    return _core.backends()


def cmake_prefix_path() -> str:
    """Where find_package(lanefuse) finds this package's C++ library, for kernels of your own."""
    return str(_Path(_core.__file__).parent)


__all__ = [
    "CheckReport",
    "CompileError",
    "Decoder",
    "ExpertParallelMoe",
    "Generation",
    "Kernel",
    "KernelFile",
    "PatchReport",
    "QuantizedWeight",
    "RowOp",
    "Token",
    "UserOp",
    "backends",
    "check",
    "cmake_prefix_path",
    "linear_cross_entropy",
    "load",
    "matching",
    "patch",
    "quantize",
    "row_op",
    "torch_op",
    "unpatch",
]
__all__ += _api.__all__
