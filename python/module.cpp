#include <lanefuse/ops/image/crop_resize_normalize.h>
#include <lanefuse/ops/moe/moe_grouped_gemm.h>
#include <lanefuse/ops/moe/moe_permute_nopad.h>
#include <lanefuse/ops/moe/moe_unpermute.h>
#include <lanefuse/ops/norm/ada_layer_norm.h>
#include <lanefuse/ops/norm/ada_layer_norm_zero.h>
#include <lanefuse/ops/norm/fused_add_layer_norm.h>
#include <lanefuse/ops/norm/fused_add_rms_norm.h>
#include <lanefuse/ops/norm/layer_norm.h>
#include <lanefuse/ops/norm/rms_norm.h>
#include <lanefuse/ops/norm/rms_norm_fp8.h>
#include <lanefuse/ops/norm/silu_and_mul.h>
#include <lanefuse/ops/norm/softmax.h>
#include <lanefuse/ops/scan/cumprod.h>
#include <lanefuse/ops/scan/cumsum.h>

#include "plain_calls.h"
#include "shipped_binding.h"

// lanefuse._core: each shipped op and object, as a kernel that fills tensors which Python has allocated.

#define FIELDS LANEFUSE_DETAIL_FIELDS
#define FIELDS_AND_SCRATCH LANEFUSE_DETAIL_FIELDS_AND_SCRATCH
#define OP(name, fields) \
  BoundOp(module, #name, fields, [](auto stream, const auto& args) { lanefuse::name(stream, args); })
// The last arguments are forward()'s, in terms of the op's `a`.
#define OBJECT(Name, config, ...) \
  object<Name>(#Name, config,     \
               [](const Name& op, auto stream, const auto& a) { op.forward(stream, __VA_ARGS__); })

namespace lanefuse::python::detail {
namespace {

void define_norms(nb::module_& module) {
  const auto rms = FIELDS(RmsNormConfig, M, N, dtype, eps, weight_offset);
  const auto layer = FIELDS(LayerNormConfig, M, N, dtype, eps);
  OP(rms_norm, FIELDS(RmsNormArgs, x, weight, out, eps, weight_offset))
      .OBJECT(RMSNormFwdOp, rms, a.x, a.weight, a.out);
  OP(layer_norm, FIELDS(LayerNormArgs, x, weight, bias, out, eps))
      .OBJECT(LayerNormFwdOp, layer, a.x, a.weight, a.bias, a.out);
  OP(fused_add_rms_norm,
     FIELDS(FusedAddRmsNormArgs, x, residual, weight, y, residual_out, eps, weight_offset))
      .OBJECT(FusedAddRMSNormFwdOp, rms, a.x, a.residual, a.weight, a.y, a.residual_out);
  OP(fused_add_layer_norm, FIELDS(FusedAddLayerNormArgs, x, residual, weight, bias, y, residual_out, eps))
      .OBJECT(FusedAddLayerNormFwdOp, layer, a.x, a.residual, a.weight, a.bias, a.y, a.residual_out);
  OP(ada_layer_norm, FIELDS(AdaLayerNormArgs, x, scale, shift, out, eps))
      .OBJECT(AdaLayerNormFwdOp, layer, a.x, a.scale, a.shift, a.out);
  OP(ada_layer_norm_zero, FIELDS(AdaLayerNormZeroArgs, x, scale, shift, gate, out, eps))
      .OBJECT(AdaLayerNormZeroFwdOp, layer, a.x, a.scale, a.shift, a.gate, a.out);
  OP(rms_norm_fp8, FIELDS(RmsNormFp8Args, x, weight, values, scales, residual, residual_out, eps));
  OP(softmax, FIELDS(SoftmaxArgs, x, out));
  OP(silu_and_mul, FIELDS(SiluAndMulArgs, x, out));
  OP(gelu_and_mul, FIELDS(GeluAndMulArgs, x, out, approximate));
}

void define_scans(nb::module_& module) {
  const auto config = FIELDS(ScanConfig, M, N, dtype, dim, exclusive, reverse);
  OP(cumsum, FIELDS_AND_SCRATCH(CumsumArgs, x, out, dim, exclusive, reverse, segment_ids))
      .OBJECT(CumsumFwdOp, config, a.x, a.out, a.scratch, a.segment_ids);
  OP(cumprod, FIELDS_AND_SCRATCH(CumprodArgs, x, out, dim, exclusive, reverse, segment_ids))
      .OBJECT(CumprodFwdOp, config, a.x, a.out, a.scratch, a.segment_ids);
}

void define_routing(nb::module_& module) {
  OP(fused_topk, FIELDS(FusedTopKArgs, logits, weights, ids, top_k, scoring_func, renormalize,
                        correction_bias, num_groups, top_groups))
      .OBJECT(FusedTopKOp,
              FIELDS(FusedTopKConfig, num_tokens, num_experts, dtype, top_k, scoring_func, renormalize,
                     num_groups, top_groups),
              a.logits, a.weights, a.ids, a.correction_bias);
  OP(moe_permute_nopad,
     FIELDS_AND_SCRATCH(MoePermuteNopadArgs, hidden, topk_ids, num_experts, perm_h, true_offsets, true_sizes,
                        expert_first_token_offset, fwd_idx, expert_map))
      .OBJECT(MoePermuteNopadFwdOp,
              FIELDS(MoePermuteNopadConfig, num_tokens, top_k, hidden_size, dtype, num_experts), a.hidden,
              a.topk_ids, a.perm_h, a.true_offsets, a.true_sizes, a.expert_first_token_offset, a.fwd_idx,
              a.scratch, a.expert_map);
  OP(moe_unpermute,
     FIELDS(MoeUnpermuteArgs, rows, fwd_idx, weights, out, routed_scaling_factor, shared_output))
      .OBJECT(MoeUnpermuteFwdOp,
              FIELDS(MoeUnpermuteConfig, num_tokens, top_k, hidden_size, dtype, routed_scaling_factor),
              a.rows, a.fwd_idx, a.weights, a.out, a.shared_output);
}

void define_experts(nb::module_& module) {
  OP(moe_grouped_gemm, FIELDS(MoeGroupedGemmArgs, rows, weights, true_sizes, true_offsets, out))
      .OBJECT(MoeGroupedGemmNopadFwdOp, FIELDS(MoeGroupedGemmConfig, num_rows, num_experts, n, k, dtype),
              a.rows, a.weights, a.true_sizes, a.true_offsets, a.out);
  OP(fused_experts, FIELDS_AND_SCRATCH(FusedExpertsArgs, hidden, topk_weights, topk_ids, w_gate_up, w_down,
                                       out, activation, expert_map, routed_scaling_factor, shared_output))
      .OBJECT(FusedExpertsFwdOp,
              FIELDS(FusedExpertsConfig, num_tokens, top_k, hidden_size, ffn_size, dtype, activation,
                     routed_scaling_factor),
              a.hidden, a.topk_weights, a.topk_ids, a.w_gate_up, a.w_down, a.out, a.scratch, a.expert_map,
              a.shared_output);
  OP(fused_moe, FIELDS_AND_SCRATCH(FusedMoeArgs, hidden, logits, w_gate_up, w_down, out, top_k, scoring_func,
                                   renormalize, correction_bias, num_groups, top_groups, activation,
                                   expert_map, routed_scaling_factor, shared_output))
      .OBJECT(FusedMoeFwdOp,
              FIELDS(FusedMoeConfig, num_tokens, num_experts, hidden_size, ffn_size, dtype, top_k,
                     scoring_func, renormalize, num_groups, top_groups, activation, routed_scaling_factor),
              a.hidden, a.logits, a.w_gate_up, a.w_down, a.out, a.scratch, a.correction_bias, a.expert_map,
              a.shared_output);
}

/// Each backend that was built, and what it runs on here.
nb::dict backends() {
  nb::dict all;
#if LANEFUSE_HAS_CPU
  all["cpu"] = hardware_name(CpuStream{});
#endif
#if LANEFUSE_HAS_CUDA
  all["cuda"] = cuda_device_count() > 0 ? nb::cast(hardware_name(CudaStream{})) : nb::none();
#endif
  return all;
}

void define_all(nb::module_& module) {
  torch.load();
  define_norms(module);
  define_scans(module);
  define_routing(module);
  define_experts(module);
  OP(crop_resize_normalize, FIELDS(CropResizeNormalizeArgs, image, boxes, out, mean, stddev));
  const PlainCalls plain_calls;
  module.def("is_plain", [=](const nb::tuple& arguments) { return plain_calls.is_plain(arguments); });
  module.def("is_addressable", [=](nb::handle value) { return plain_calls.is_addressable(value); });
  module.def("is_intercepted", [=] { return plain_calls.is_intercepted(); });
  module.def("backends", backends);
  module.attr("version") = LANEFUSE_VERSION;
}

}  // namespace
}  // namespace lanefuse::python::detail

NB_MODULE(_core, module) {  // NOLINT: nanobind's own code.
  // Op objects may live in globals, which are still there when nanobind looks for leaks.
  nanobind::set_leak_warnings(false);
  lanefuse::python::detail::define_all(module);
}
