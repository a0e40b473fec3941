// Written by ./dev generate from ops/manifest. Do not edit.

#include <lanefuse/ops/attention/attention_kernel.h>
#include <lanefuse/ops/linear/linear_kernel.h>
#include <lanefuse/ops/logits/cross_entropy_kernel.h>
#include <lanefuse/ops/moe/experts_kernel.h>
#include <lanefuse/ops/moe/moe_permute_nopad_kernel.h>
#include <lanefuse/ops/norm/group_norm_backward_kernel.h>
#include <lanefuse/ops/norm/group_norm_kernel.h>
#include <lanefuse/ops/norm/layer_norm_backward_kernel.h>
#include <lanefuse/ops/norm/rms_norm_backward_kernel.h>
#include <lanefuse/ops/reduce/reduce_kernel.h>
#include <lanefuse/ops/scan/cumprod_backward_kernel.h>
#include <lanefuse/ops/scan/cumprod_kernel.h>
#include <lanefuse/ops/scan/cumsum_kernel.h>

namespace lanefuse {

size_t scratch_bytes(const AttentionArgs& args) {
  return detail::Definition<AttentionArgs>::scratch_bytes(args);
}

size_t scratch_bytes(const CrossEntropyArgs& args) {
  return detail::Definition<CrossEntropyArgs>::scratch_bytes(args);
}

size_t scratch_bytes(const CumprodArgs& args) {
  return detail::Definition<CumprodArgs>::scratch_bytes(args);
}

size_t scratch_bytes(const CumprodBackwardArgs& args) {
  return detail::Definition<CumprodBackwardArgs>::scratch_bytes(args);
}

size_t scratch_bytes(const CumsumArgs& args) {
  return detail::Definition<CumsumArgs>::scratch_bytes(args);
}

size_t scratch_bytes(const FusedExpertsArgs& args) {
  return detail::Definition<FusedExpertsArgs>::scratch_bytes(args);
}

size_t scratch_bytes(const FusedMoeArgs& args) {
  return detail::Definition<FusedMoeArgs>::scratch_bytes(args);
}

size_t scratch_bytes(const GatedRmsNormBackwardArgs& args) {
  return detail::Definition<GatedRmsNormBackwardArgs>::scratch_bytes(args);
}

size_t scratch_bytes(const GroupNormArgs& args) {
  return detail::Definition<GroupNormArgs>::scratch_bytes(args);
}

size_t scratch_bytes(const GroupNormBackwardArgs& args) {
  return detail::Definition<GroupNormBackwardArgs>::scratch_bytes(args);
}

size_t scratch_bytes(const LayerNormBackwardArgs& args) {
  return detail::Definition<LayerNormBackwardArgs>::scratch_bytes(args);
}

size_t scratch_bytes(const LinearArgs& args) {
  return detail::Definition<LinearArgs>::scratch_bytes(args);
}

size_t scratch_bytes(const MoeGroupedGemmArgs& args) {
  return detail::Definition<MoeGroupedGemmArgs>::scratch_bytes(args);
}

size_t scratch_bytes(const MoePermuteNopadArgs& args) {
  return detail::Definition<MoePermuteNopadArgs>::scratch_bytes(args);
}

size_t scratch_bytes(const ReduceArgs& args) {
  return detail::Definition<ReduceArgs>::scratch_bytes(args);
}

size_t scratch_bytes(const RmsNormBackwardArgs& args) {
  return detail::Definition<RmsNormBackwardArgs>::scratch_bytes(args);
}

}  // namespace lanefuse
