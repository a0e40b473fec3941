// Written by ./dev generate from ops/manifest. Do not edit.
#pragma once

#include <lanefuse/core/execution_model/call/op_object.h>
#include <lanefuse/ops/moe/options.h>

namespace lanefuse {

/// Each token's top_k experts, best first, and their softmax or sigmoid scores. A tie goes to the lower id. A
/// NaN logit makes all of its token's weights NaN, with distinct ids in range. Where the winners' sum is 0,
/// renormalised weights are 1 / top_k. A group scores as its best expert, or with a bias as the sum of its
/// two best.
struct FusedTopKArgs {
  /// [tokens, experts], in f32, f16 or bf16; of up to 1024 experts
  ConstAnyView logits{};
  /// [tokens, top_k], in f32
  AnyView weights{};
  /// [tokens, top_k], in i32
  AnyView ids{};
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
};

void fused_topk(CpuStream stream, const FusedTopKArgs& args);
void fused_topk(CudaStream stream, const FusedTopKArgs& args);

class FusedTopKOp : public detail::OpObject<FusedTopKArgs, FusedTopKConfig> {
 public:
  explicit FusedTopKOp(const Config& config = {})
      : OpObject(config, {{config.num_tokens, config.num_experts}}) {}

  void forward(
      AnyStream auto stream, const ConstAnyView& logits, const AnyView& weights, const AnyView& ids,
      const ConstAnyView& correction_bias = {}
  ) const {
    call(stream, {
        logits, weights, ids, config().top_k, config().scoring_func, config().renormalize, correction_bias,
        config().num_groups, config().top_groups
    });
  }
};

template <>
struct detail::Signature<FusedTopKArgs> {
  static const Spec kSpec;
  using Types = DTypeSet<float, fp16, bf16>;
  static auto views([[maybe_unused]] auto& args) {
    return std::tie(args.logits, args.correction_bias, args.weights, args.ids);
  }
  static auto options([[maybe_unused]] auto& args) {
    return std::tie(args.top_k, args.scoring_func, args.renormalize, args.num_groups, args.top_groups);
  }
  static void call(auto stream, const FusedTopKArgs& args) { fused_topk(stream, args); }
};

}  // namespace lanefuse
