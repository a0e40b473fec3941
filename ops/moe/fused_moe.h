#pragma once

#include <lanefuse/ops/moe/fused_experts.h>
#include <lanefuse/ops/moe/fused_topk.h>

namespace lanefuse {

/// fused_topk and then fused_experts, whose arguments these are. Nothing waits for the device, so a CUDA
/// graph of it replays with new logits.
struct FusedMoeArgs {
  ConstAnyView hidden{};     ///< f32, f16 or bf16, of shape [T, H]
  ConstAnyView logits{};     ///< [T, E] in any of those dtypes, with E up to 1024
  ConstAnyView w_gate_up{};  ///< [L, 2F, H] in hidden's dtype, gate rows first; without a map, L is E
  ConstAnyView w_down{};     ///< [L, H, F] in hidden's dtype
  AnyView out{};             ///< [T, H] in hidden's dtype; it may be exactly hidden or shared_output
  int top_k = 0;             ///< from 1 to 32, and at most E
  ScoringFunc scoring_func = ScoringFunc::kSoftmax;
  bool renormalize = false;
  ConstAnyView correction_bias{};  ///< optional f32 [E], with sigmoid scores
  int num_groups = 1;
  int top_groups = 1;
  ExpertActivation activation = ExpertActivation::kSilu;
  ConstAnyView expert_map{};  ///< optional i32 [E]: each expert's place in the weights, or -1
  float routed_scaling_factor = 1.0F;
  ConstAnyView shared_output{};  ///< optional [T, H] in hidden's dtype, added unscaled
  Scratch scratch{};             ///< scratch_bytes(args)
};

void fused_moe(CpuStream stream, const FusedMoeArgs& args);
void fused_moe(CudaStream stream, const FusedMoeArgs& args);

/// T * K * (H + F) elements, and the indices.
inline size_t scratch_bytes(const FusedMoeArgs& args) {
  detail::ScratchParts parts;
  const auto routing = detail::take_routing_scratch(
      parts, {args.hidden.extent().rows(), std::clamp(args.top_k, 0, detail::kMaxSelected)});
  return parts.used() + scratch_bytes(FusedExpertsArgs{.topk_ids = routing.ids, .w_down = args.w_down});
}

struct FusedMoeConfig {
  Commitment<int64_t> num_tokens{};
  Commitment<int64_t> num_experts{};
  Commitment<int64_t> hidden_size{};
  Commitment<int64_t> ffn_size{};
  Commitment<DType> dtype{};
  int top_k = 0;
  ScoringFunc scoring_func = ScoringFunc::kSoftmax;
  bool renormalize = false;
  int num_groups = 1;
  int top_groups = 1;
  ExpertActivation activation = ExpertActivation::kSilu;
  float routed_scaling_factor = 1.0F;
};

class FusedMoeFwdOp : public detail::OpObject<FusedMoeConfig> {
 public:
  using OpObject::OpObject;

  [[nodiscard]] size_t scratch_bytes(const ConstAnyView& hidden, const ConstAnyView& w_down) const {
    return lanefuse::scratch_bytes(FusedMoeArgs{.hidden = hidden, .w_down = w_down, .top_k = config().top_k});
  }

  void forward(AnyStream auto stream, const ConstAnyView& hidden, const ConstAnyView& logits,
               const ConstAnyView& w_gate_up, const ConstAnyView& w_down, const AnyView& out,
               const Scratch& scratch, const ConstAnyView& correction_bias = {},
               const ConstAnyView& expert_map = {}, const ConstAnyView& shared_output = {}) const {
    constexpr const char* kName = "FusedMoeFwdOp";
    const Config& own = config();
    detail::expect_layer(kName, own, hidden, w_down);
    detail::Inferred{kName, "logits", logits}.expect("num_experts", own.num_experts, logits.extent().width);
    call(stream, FusedMoeArgs{hidden, logits, w_gate_up, w_down, out, own.top_k, own.scoring_func,
                              own.renormalize, correction_bias, own.num_groups, own.top_groups,
                              own.activation, expert_map, own.routed_scaling_factor, shared_output, scratch});
  }
};

}  // namespace lanefuse
