// Written by ./dev generate from ops/manifest. Do not edit.
#pragma once

#include <lanefuse/core/execution_model/call/op_object.h>
#include <lanefuse/ops/moe/moe_unpermute.h>
#include <lanefuse/ops/moe/options.h>
#include <lanefuse/ops/quant/weight.h>

namespace lanefuse {

/// down(activation(gate(h)) · up(h)) for each of a token's experts, combined as in moe_unpermute. Without
/// `gated` there is no gate: it is down(activation(up(h))). An id of −1, or of an expert held elsewhere, adds
/// nothing, so with a map the result is this rank's partial sum. Any other id out of range throws on the CPU,
/// and makes its token NaN on the GPU.
struct FusedExpertsArgs {
  /// [tokens, hidden size], in f32, f16 or bf16
  ConstAnyView hidden{};
  /// [tokens, top_k], in f32
  ConstAnyView topk_weights{};
  /// [tokens, top_k], in i32 or i64
  ConstAnyView topk_ids{};
  /// [local experts, n, hidden size], in hidden's dtype, or a QuantizedWeight; for up to 1024 experts; n is
  /// twice the ffn size, gate rows first, or once without `gated`
  AnyWeight w_gate_up{};
  /// [local experts, hidden size, ffn size], in hidden's dtype, or a QuantizedWeight
  AnyWeight w_down{};
  /// [tokens, hidden size], in hidden's dtype; it may be exactly hidden or shared_output
  AnyView out{};
  /// relu2 is the square of relu, and gpt_oss gives (up + 1) · gate · σ(1.702 · gate); a kernel file may give
  /// any other
  ExpertActivation activation = ExpertActivation::kSilu;
  /// optional [experts], in i32; each expert's place in the weights, or −1
  ConstAnyView expert_map{};
  float routed_scaling_factor = 1.0F;
  /// optional [tokens, hidden size], in hidden's dtype; added unscaled
  ConstAnyView shared_output{};
  /// scratch_bytes(args) bytes; about tokens · top_k · (hidden size + ffn size) elements; more in f16
  Scratch scratch{};
  /// optional [local experts, n], in hidden's dtype
  ConstAnyView bias_gate_up{};
  /// optional [local experts, hidden size], in hidden's dtype
  ConstAnyView bias_down{};
  bool gated = true;
  /// gate and up rows alternate, and so do their biases
  bool interleaved = false;
  /// 0 or more; before the activation, the gate is held to at most this, and up to ± this; by default 7 for
  /// gpt_oss, and otherwise none
  std::optional<float> limit{};
  /// for fp8 weights: the rows become e4m3 first, with a scale for each 128 columns
  bool quantize_input = false;
};

void fused_experts(CpuStream stream, const FusedExpertsArgs& args);
void fused_experts(CudaStream stream, const FusedExpertsArgs& args);
size_t scratch_bytes(const FusedExpertsArgs& args);

class FusedExpertsFwdOp : public detail::OpObject<FusedExpertsArgs, FusedExpertsConfig> {
 public:
  explicit FusedExpertsFwdOp(const Config& config = {})
      : OpObject(config, {{config.num_tokens, config.top_k, config.hidden_size, config.ffn_size}}) {}

  [[nodiscard]] size_t scratch_bytes(const ConstAnyView& topk_ids, const AnyWeight& w_down) const {
    return lanefuse::scratch_bytes(FusedExpertsArgs{
        .topk_ids = topk_ids, .w_down = w_down, .activation = config().activation,
        .routed_scaling_factor = config().routed_scaling_factor, .gated = config().gated,
        .interleaved = config().interleaved, .limit = config().limit,
        .quantize_input = config().quantize_input
    });
  }

  void forward(
      AnyStream auto stream, const ConstAnyView& hidden, const ConstAnyView& topk_weights,
      const ConstAnyView& topk_ids, const AnyWeight& w_gate_up, const AnyWeight& w_down, const AnyView& out,
      const Scratch& scratch = {}, const ConstAnyView& expert_map = {},
      const ConstAnyView& shared_output = {}, const ConstAnyView& bias_gate_up = {},
      const ConstAnyView& bias_down = {}
  ) const {
    call(stream, {
        hidden, topk_weights, topk_ids, w_gate_up, w_down, out, config().activation, expert_map,
        config().routed_scaling_factor, shared_output, scratch, bias_gate_up, bias_down, config().gated,
        config().interleaved, config().limit, config().quantize_input
    });
  }
};

template <>
struct detail::Signature<FusedExpertsArgs> {
  static const Spec kSpec;
  using Types = DTypeSet<float, fp16, bf16>;
  static auto views([[maybe_unused]] auto& args) {
    return std::tie(
        args.hidden, args.topk_weights, args.topk_ids, args.w_gate_up, args.w_down, args.expert_map,
        args.shared_output, args.bias_gate_up, args.bias_down, args.out
    );
  }
  static auto options([[maybe_unused]] auto& args) {
    return std::tie(
        args.activation, args.routed_scaling_factor, args.gated, args.interleaved, args.limit,
        args.quantize_input
    );
  }
  static void call(auto stream, const FusedExpertsArgs& args) { fused_experts(stream, args); }
};

}  // namespace lanefuse
