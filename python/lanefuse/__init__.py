"""Norms, scans and mixture-of-experts layers for PyTorch inference, with the same results on CPUs and GPUs."""

from pathlib import Path as _Path

# Before _core, so that both use torch's OpenMP runtime.
import torch  # noqa: F401

from . import _core
from ._image import crop_resize_normalize
from ._moe import (
    Permutation,
    fused_experts,
    fused_moe,
    fused_topk,
    moe_grouped_gemm,
    moe_permute_nopad,
    moe_unpermute,
)
from ._norms import (
    ada_layer_norm,
    ada_layer_norm_zero,
    fused_add_layer_norm,
    fused_add_rms_norm,
    gelu_and_mul,
    layer_norm,
    rms_norm,
    rms_norm_fp8,
    silu_and_mul,
    softmax,
)
from ._objects import (
    AdaLayerNormFwdOp,
    AdaLayerNormZeroFwdOp,
    CumprodFwdOp,
    CumsumFwdOp,
    FusedAddLayerNormFwdOp,
    FusedAddRMSNormFwdOp,
    FusedExpertsFwdOp,
    FusedMoeFwdOp,
    FusedTopKOp,
    LayerNormFwdOp,
    MoeGroupedGemmNopadFwdOp,
    MoePermuteNopadFwdOp,
    MoeUnpermuteFwdOp,
    RMSNormFwdOp,
)
from ._parallel import ExpertParallelMoe
from ._patch import PatchReport, patch, unpatch
from ._scans import cumprod, cumsum
from ._torch_op import Kernel, torch_op

__version__ = _core.version


def backends() -> dict[str, str | None]:
    """Each backend that was built, and what it runs on here: an ISA, a GPU's name, or None without a GPU."""
    return _core.backends()


def cmake_prefix_path() -> str:
    """Where find_package(lanefuse) finds this package's C++ library, for kernels of your own."""
    return str(_Path(_core.__file__).parent)


__all__ = [
    "AdaLayerNormFwdOp",
    "AdaLayerNormZeroFwdOp",
    "CumprodFwdOp",
    "CumsumFwdOp",
    "ExpertParallelMoe",
    "FusedAddLayerNormFwdOp",
    "FusedAddRMSNormFwdOp",
    "FusedExpertsFwdOp",
    "FusedMoeFwdOp",
    "FusedTopKOp",
    "Kernel",
    "LayerNormFwdOp",
    "MoeGroupedGemmNopadFwdOp",
    "MoePermuteNopadFwdOp",
    "MoeUnpermuteFwdOp",
    "PatchReport",
    "Permutation",
    "RMSNormFwdOp",
    "ada_layer_norm",
    "ada_layer_norm_zero",
    "backends",
    "cmake_prefix_path",
    "crop_resize_normalize",
    "cumprod",
    "cumsum",
    "fused_add_layer_norm",
    "fused_add_rms_norm",
    "fused_experts",
    "fused_moe",
    "fused_topk",
    "gelu_and_mul",
    "layer_norm",
    "moe_grouped_gemm",
    "moe_permute_nopad",
    "moe_unpermute",
    "patch",
    "rms_norm",
    "rms_norm_fp8",
    "silu_and_mul",
    "softmax",
    "torch_op",
    "unpatch",
]
