// Written by ./dev generate from ops/manifest. Do not edit.
#pragma once

#include <lanefuse/core/execution_model/call/op_object.h>
#include <lanefuse/ops/moe/fused_experts.h>
#include <lanefuse/ops/moe/fused_topk.h>
#include <lanefuse/ops/moe/moe_unpermute.h>
#include <lanefuse/ops/moe/options.h>
#include <lanefuse/ops/quant/weight.h>

namespace lanefuse {

/// fused_topk, and then fused_experts. The edge cases are those of both. Nothing waits for the device, so a
/// CUDA graph of it replays with new logits.
struct FusedMoeArgs {
  /// [tokens, hidden size], in f32, f16 or bf16
  ConstAnyView hidden{};
  /// [tokens, experts], in f32, f16 or bf16; of up to 1024 experts
  ConstAnyView logits{};
  /// [local experts, n, hidden size], in hidden's dtype, or a QuantizedWeight; for up to 1024 experts; n is
  /// twice the ffn size, gate rows first, or once without `gated`
  AnyWeight w_gate_up{};
  /// [local experts, hidden size, ffn size], in hidden's dtype, or a QuantizedWeight
  AnyWeight w_down{};
  /// [tokens, hidden size], in hidden's dtype; it may be exactly hidden or shared_output
  AnyView out{};
  /// from 1 to 32
  int top_k{};
  ScoringFunc scoring_func = ScoringFunc::kSoftmax;
  /// divides the weights by the winners' sum
  bool renormalize = false;
  /// optional [experts], in f32; added to the scores to choose, but not to weigh
  ConstAnyView correction_bias{};
  /// the experts form this many equal runs
  int num_groups = 1;
  /// only this many runs, the best, can be chosen from
  int top_groups = 1;
  /// relu2 is the square of relu, and gpt_oss gives (up + 1) · gate · σ(1.702 · gate); a kernel file may give
  /// any other
  ExpertActivation activation = ExpertActivation::kSilu;
  /// optional [experts], in i32; each expert's place in the weights, or −1
  ConstAnyView expert_map{};
  float routed_scaling_factor = 1.0F;
  /// optional [tokens, hidden size], in hidden's dtype; added unscaled
  ConstAnyView shared_output{};
  /// scratch_bytes(args) bytes; a little more than fused_experts takes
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

void fused_moe(CpuStream stream, const FusedMoeArgs& args);
void fused_moe(CudaStream stream, const FusedMoeArgs& args);
size_t scratch_bytes(const FusedMoeArgs& args);

class FusedMoeFwdOp : public detail::OpObject<FusedMoeArgs, FusedMoeConfig> {
 public:
  explicit FusedMoeFwdOp(const Config& config = {})
      : OpObject(config, {{config.num_tokens, config.num_experts, config.hidden_size, config.ffn_size}}) {}

  [[nodiscard]] size_t scratch_bytes(const ConstAnyView& hidden, const AnyWeight& w_down) const {
    return lanefuse::scratch_bytes(FusedMoeArgs{
        .hidden = hidden, .w_down = w_down, .top_k = config().top_k, .scoring_func = config().scoring_func,
        .renormalize = config().renormalize, .num_groups = config().num_groups,
        .top_groups = config().top_groups, .activation = config().activation,
        .routed_scaling_factor = config().routed_scaling_factor, .gated = config().gated,
        .interleaved = config().interleaved, .limit = config().limit,
        .quantize_input = config().quantize_input
    });
  }

  void forward(
      AnyStream auto stream, const ConstAnyView& hidden, const ConstAnyView& logits,
      const AnyWeight& w_gate_up, const AnyWeight& w_down, const AnyView& out, const Scratch& scratch = {},
      const ConstAnyView& correction_bias = {}, const ConstAnyView& expert_map = {},
      const ConstAnyView& shared_output = {}, const ConstAnyView& bias_gate_up = {},
      const ConstAnyView& bias_down = {}
  ) const {
    call(stream, {
        hidden, logits, w_gate_up, w_down, out, config().top_k, config().scoring_func, config().renormalize,
        correction_bias, config().num_groups, config().top_groups, config().activation, expert_map,
        config().routed_scaling_factor, shared_output, scratch, bias_gate_up, bias_down, config().gated,
        config().interleaved, config().limit, config().quantize_input
    });
  }
};

template <>
struct detail::Signature<FusedMoeArgs> {
  static const Spec kSpec;
  using Types = DTypeSet<float, fp16, bf16>;
  static auto views([[maybe_unused]] auto& args) {
    return std::tie(
        args.hidden, args.logits, args.w_gate_up, args.w_down, args.correction_bias, args.expert_map,
        args.shared_output, args.bias_gate_up, args.bias_down, args.out
    );
  }
  static auto options([[maybe_unused]] auto& args) {
    return std::tie(
        args.top_k, args.scoring_func, args.renormalize, args.num_groups, args.top_groups, args.activation,
        args.routed_scaling_factor, args.gated, args.interleaved, args.limit, args.quantize_input
    );
  }
  static void call(auto stream, const FusedMoeArgs& args) { fused_moe(stream, args); }
};

}  // namespace lanefuse
