// Written by ./dev generate from ops/manifest. Do not edit.
#pragma once

#include <lanefuse/ops/attention/attention.h>
#include <lanefuse/ops/image/crop_resize_normalize.h>
#include <lanefuse/ops/linear/linear.h>
#include <lanefuse/ops/logits/cross_entropy.h>
#include <lanefuse/ops/logits/cross_entropy_backward.h>
#include <lanefuse/ops/logits/cross_entropy_chunk_backward.h>
#include <lanefuse/ops/logits/sample.h>
#include <lanefuse/ops/moe/fused_experts.h>
#include <lanefuse/ops/moe/fused_moe.h>
#include <lanefuse/ops/moe/fused_topk.h>
#include <lanefuse/ops/moe/fused_topk_backward.h>
#include <lanefuse/ops/moe/moe_grouped_gemm.h>
#include <lanefuse/ops/moe/moe_permute_nopad.h>
#include <lanefuse/ops/moe/moe_unpermute.h>
#include <lanefuse/ops/moe/moe_unpermute_backward.h>
#include <lanefuse/ops/norm/act_and_mul_backward.h>
#include <lanefuse/ops/norm/ada_layer_norm.h>
#include <lanefuse/ops/norm/ada_layer_norm_backward.h>
#include <lanefuse/ops/norm/ada_layer_norm_zero.h>
#include <lanefuse/ops/norm/fused_add_layer_norm.h>
#include <lanefuse/ops/norm/fused_add_rms_norm.h>
#include <lanefuse/ops/norm/gated_rms_norm.h>
#include <lanefuse/ops/norm/gated_rms_norm_backward.h>
#include <lanefuse/ops/norm/gelu_and_mul.h>
#include <lanefuse/ops/norm/group_norm.h>
#include <lanefuse/ops/norm/group_norm_backward.h>
#include <lanefuse/ops/norm/layer_norm.h>
#include <lanefuse/ops/norm/layer_norm_backward.h>
#include <lanefuse/ops/norm/log_softmax.h>
#include <lanefuse/ops/norm/log_softmax_backward.h>
#include <lanefuse/ops/norm/rms_norm.h>
#include <lanefuse/ops/norm/rms_norm_backward.h>
#include <lanefuse/ops/norm/rms_norm_fp8.h>
#include <lanefuse/ops/norm/silu_and_mul.h>
#include <lanefuse/ops/norm/softmax.h>
#include <lanefuse/ops/norm/softmax_backward.h>
#include <lanefuse/ops/quant/dequantize.h>
#include <lanefuse/ops/quant/quantize_fp8.h>
#include <lanefuse/ops/reduce/reduce.h>
#include <lanefuse/ops/reduce/reduce_backward.h>
#include <lanefuse/ops/rope/rope.h>
#include <lanefuse/ops/rope/rope_and_cache.h>
#include <lanefuse/ops/rope/rope_backward.h>
#include <lanefuse/ops/rope/rope_table.h>
#include <lanefuse/ops/scan/cumprod.h>
#include <lanefuse/ops/scan/cumprod_backward.h>
#include <lanefuse/ops/scan/cumsum.h>

namespace lanefuse::detail {

using ShippedOps = std::tuple<
    ActAndMulBackwardArgs, AdaLayerNormArgs, AdaLayerNormBackwardArgs, AdaLayerNormZeroArgs, AttentionArgs,
    CropResizeNormalizeArgs, CrossEntropyArgs, CrossEntropyBackwardArgs, CrossEntropyChunkBackwardArgs,
    CumprodArgs, CumprodBackwardArgs, CumsumArgs, DequantizeArgs, FusedAddLayerNormArgs, FusedAddRmsNormArgs,
    FusedExpertsArgs, FusedMoeArgs, FusedTopKArgs, FusedTopKBackwardArgs, GatedRmsNormArgs,
    GatedRmsNormBackwardArgs, GeluAndMulArgs, GroupNormArgs, GroupNormBackwardArgs, LayerNormArgs,
    LayerNormBackwardArgs, LinearArgs, LogSoftmaxArgs, LogSoftmaxBackwardArgs, MoeGroupedGemmArgs,
    MoePermuteNopadArgs, MoeUnpermuteArgs, MoeUnpermuteBackwardArgs, QuantizeFp8Args, ReduceArgs,
    ReduceBackwardArgs, RmsNormArgs, RmsNormBackwardArgs, RmsNormFp8Args, RopeArgs, RopeAndCacheArgs,
    RopeBackwardArgs, RopeTableArgs, SampleArgs, SiluAndMulArgs, SoftmaxArgs, SoftmaxBackwardArgs
>;

}  // namespace lanefuse::detail
