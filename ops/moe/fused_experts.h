#pragma once

#include <lanefuse/core/execution_model/op_object.h>
#include <lanefuse/ops/moe/expert_scratch.h>

namespace lanefuse {

/// For any other, see custom_activation.h.
enum class ExpertActivation : uint8_t { kSilu, kGelu, kGeluTanh };

/// Each of a token's K experts computes down(activation(gate(h)) * up(h)), and the results are combined as
/// moe_unpermute does. An id of -1, or of an expert held elsewhere, adds nothing. Any other id out of range
/// throws on the CPU, and makes its token NaN on the GPU.
struct FusedExpertsArgs {
  ConstAnyView hidden{};        ///< f32, f16 or bf16, of shape [T, H]
  ConstAnyView topk_weights{};  ///< f32 [T, K]
  ConstAnyView topk_ids{};      ///< i32 or i64 [T, K]
  ConstAnyView w_gate_up{};     ///< [L, 2F, H] in hidden's dtype, gate rows first, with L up to 1024
  ConstAnyView w_down{};        ///< [L, H, F] in hidden's dtype
  AnyView out{};                ///< [T, H] in hidden's dtype; it may be exactly hidden or shared_output
  ExpertActivation activation = ExpertActivation::kSilu;
  ConstAnyView expert_map{};  ///< optional i32 [E]: each expert's place in the weights, or -1
  float routed_scaling_factor = 1.0F;
  ConstAnyView shared_output{};  ///< optional [T, H] in hidden's dtype, added unscaled
  Scratch scratch{};             ///< scratch_bytes(args)
};

void fused_experts(CpuStream stream, const FusedExpertsArgs& args);
void fused_experts(CudaStream stream, const FusedExpertsArgs& args);

/// T * K * (H + F) elements, and the indices. In f16, as many floats and T * K * F halves.
inline size_t scratch_bytes(const FusedExpertsArgs& args) {
  detail::ScratchParts parts;
  detail::take_expert_scratch(parts, args.topk_ids.extent().elements(), args.w_down);
  return parts.used();
}

namespace detail {

/// The commitments that FusedExpertsFwdOp and FusedMoeFwdOp share.
void expect_layer(const char* op, const auto& config, const ConstAnyView& hidden,
                  const ConstAnyView& w_down) {
  const Inferred from_hidden{op, "hidden", hidden};
  from_hidden.expect("num_tokens", config.num_tokens, hidden.extent().rows());
  from_hidden.expect("hidden_size", config.hidden_size, hidden.extent().width);
  from_hidden.expect("dtype", config.dtype, hidden.dtype());
  Inferred{op, "w_down", w_down}.expect("ffn_size", config.ffn_size, w_down.extent().width);
}

}  // namespace detail

struct FusedExpertsConfig {
  Commitment<int64_t> num_tokens{};
  Commitment<int64_t> top_k{};
  Commitment<int64_t> hidden_size{};
  Commitment<int64_t> ffn_size{};
  Commitment<DType> dtype{};
  ExpertActivation activation = ExpertActivation::kSilu;
  float routed_scaling_factor = 1.0F;
};

class FusedExpertsFwdOp : public detail::OpObject<FusedExpertsConfig> {
 public:
  using OpObject::OpObject;

  // NOLINTNEXTLINE(readability-convert-member-functions-to-static): as in the other objects.
  [[nodiscard]] size_t scratch_bytes(const ConstAnyView& topk_ids, const ConstAnyView& w_down) const {
    return lanefuse::scratch_bytes(FusedExpertsArgs{.topk_ids = topk_ids, .w_down = w_down});
  }

  void forward(AnyStream auto stream, const ConstAnyView& hidden, const ConstAnyView& topk_weights,
               const ConstAnyView& topk_ids, const ConstAnyView& w_gate_up, const ConstAnyView& w_down,
               const AnyView& out, const Scratch& scratch, const ConstAnyView& expert_map = {},
               const ConstAnyView& shared_output = {}) const {
    constexpr const char* kName = "FusedExpertsFwdOp";
    detail::expect_layer(kName, config(), hidden, w_down);
    detail::Inferred{kName, "topk_ids", topk_ids}.expect("top_k", config().top_k, topk_ids.extent().width);
    call(stream, FusedExpertsArgs{hidden, topk_weights, topk_ids, w_gate_up, w_down, out, config().activation,
                                  expert_map, config().routed_scaling_factor, shared_output, scratch});
  }
};

}  // namespace lanefuse
