#include "scan_case.h"

namespace bench {
namespace {

Case gelu_case(const Workload& workload) {
  return workload.option("approximate") == "tanh" ? norm_case<norms::kGeluTanh>(workload)
                                                  : norm_case<norms::kGelu>(workload);
}

}  // namespace

Case case_for(const Workload& workload) {
  static const std::map<std::string, Case (*)(const Workload&)> makers{
      {"rms_norm", norm_case<norms::kRms>},
      {"layer_norm", norm_case<norms::kLayer>},
      {"fused_add_rms_norm", norm_case<norms::kAddRms>},
      {"fused_add_layer_norm", norm_case<norms::kAddLayer>},
      {"ada_layer_norm", norm_case<norms::kAda>},
      {"ada_layer_norm_zero", norm_case<norms::kAdaZero>},
      {"rms_norm_fp8", norm_case<norms::kFp8>},
      {"softmax", norm_case<norms::kSoftmax>},
      {"silu_and_mul", norm_case<norms::kSilu>},
      {"gelu_and_mul", gelu_case},
      {"cumsum", scan_case<lf::CumsumArgs>},
      {"cumprod", scan_case<lf::CumprodArgs>},
      {"fused_topk", fused_topk_case},
      {"moe_permute_nopad", permute_case},
      {"moe_unpermute", unpermute_case},
      {"moe_grouped_gemm", grouped_gemm_case},
      {"fused_experts", experts_case},
      {"fused_moe", experts_case}};
  if (!makers.contains(workload.op))
    throw std::invalid_argument("bench/case_for.cpp has no case for " + workload.op);
  return makers.at(workload.op)(workload);
}

}  // namespace bench
