#pragma once

#include <lanefuse/ops/image/crop_resize_normalize.h>
#include <lanefuse/ops/moe/fused_moe.h>
#include <lanefuse/ops/moe/moe_grouped_gemm.h>
#include <lanefuse/ops/moe/moe_permute_nopad.h>
#include <lanefuse/ops/moe/moe_unpermute.h>
#include <lanefuse/ops/norm/ada_layer_norm.h>
#include <lanefuse/ops/norm/ada_layer_norm_zero.h>
#include <lanefuse/ops/norm/fused_add_layer_norm.h>
#include <lanefuse/ops/norm/fused_add_rms_norm.h>
#include <lanefuse/ops/norm/gelu_and_mul.h>
#include <lanefuse/ops/norm/layer_norm.h>
#include <lanefuse/ops/norm/rms_norm.h>
#include <lanefuse/ops/norm/rms_norm_fp8.h>
#include <lanefuse/ops/norm/silu_and_mul.h>
#include <lanefuse/ops/norm/softmax.h>
#include <lanefuse/ops/scan/cumprod.h>
#include <lanefuse/ops/scan/cumsum.h>

// Each shipped op, by the type of its arguments.

namespace lf = lanefuse;

void call_op(auto stream, const lf::RmsNormArgs& args) { lf::rms_norm(stream, args); }
void call_op(auto stream, const lf::LayerNormArgs& args) { lf::layer_norm(stream, args); }
void call_op(auto stream, const lf::FusedAddRmsNormArgs& args) { lf::fused_add_rms_norm(stream, args); }
void call_op(auto stream, const lf::FusedAddLayerNormArgs& args) { lf::fused_add_layer_norm(stream, args); }
void call_op(auto stream, const lf::AdaLayerNormArgs& args) { lf::ada_layer_norm(stream, args); }
void call_op(auto stream, const lf::AdaLayerNormZeroArgs& args) { lf::ada_layer_norm_zero(stream, args); }
void call_op(auto stream, const lf::RmsNormFp8Args& args) { lf::rms_norm_fp8(stream, args); }
void call_op(auto stream, const lf::SoftmaxArgs& args) { lf::softmax(stream, args); }
void call_op(auto stream, const lf::SiluAndMulArgs& args) { lf::silu_and_mul(stream, args); }
void call_op(auto stream, const lf::GeluAndMulArgs& args) { lf::gelu_and_mul(stream, args); }
void call_op(auto stream, const lf::CumsumArgs& args) { lf::cumsum(stream, args); }
void call_op(auto stream, const lf::CumprodArgs& args) { lf::cumprod(stream, args); }
void call_op(auto stream, const lf::CropResizeNormalizeArgs& args) {
  lf::crop_resize_normalize(stream, args);
}
void call_op(auto stream, const lf::FusedTopKArgs& args) { lf::fused_topk(stream, args); }
void call_op(auto stream, const lf::MoePermuteNopadArgs& args) { lf::moe_permute_nopad(stream, args); }
void call_op(auto stream, const lf::MoeGroupedGemmArgs& args) { lf::moe_grouped_gemm(stream, args); }
void call_op(auto stream, const lf::FusedExpertsArgs& args) { lf::fused_experts(stream, args); }
void call_op(auto stream, const lf::FusedMoeArgs& args) { lf::fused_moe(stream, args); }
void call_op(auto stream, const lf::MoeUnpermuteArgs& args) { lf::moe_unpermute(stream, args); }
