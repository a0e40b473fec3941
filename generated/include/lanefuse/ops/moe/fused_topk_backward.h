// Written by ./dev generate from ops/manifest. Do not edit.
#pragma once

#include <lanefuse/core/execution_model/call/op_object.h>
#include <lanefuse/ops/moe/fused_topk.h>
#include <lanefuse/ops/moe/options.h>

namespace lanefuse {

/// The gradient of fused_topk's weights. The choice itself has none, and so neither has a correction bias. An
/// id out of range throws on the CPU, and makes its token NaN on the GPU.
struct FusedTopKBackwardArgs {
  /// [tokens, experts], in f32, f16 or bf16; of up to 1024 experts
  ConstAnyView logits{};
  /// [tokens, top_k], in f32; as fused_topk gave them, like the ids
  ConstAnyView weights{};
  /// [tokens, top_k], in i32
  ConstAnyView ids{};
  /// [tokens, top_k], in f32
  ConstAnyView dweights{};
  /// [tokens, experts], in logits's dtype
  AnyView dlogits{};
  ScoringFunc scoring_func = ScoringFunc::kSoftmax;
  /// divides the weights by the winners' sum
  bool renormalize = false;
};

void fused_topk_backward(CpuStream stream, const FusedTopKBackwardArgs& args);
void fused_topk_backward(CudaStream stream, const FusedTopKBackwardArgs& args);

template <>
struct detail::Signature<FusedTopKBackwardArgs> {
  static const Spec kSpec;
  using Types = DTypeSet<float, fp16, bf16>;
  static auto views([[maybe_unused]] auto& args) {
    return std::tie(args.logits, args.weights, args.ids, args.dweights, args.dlogits);
  }
  static auto options([[maybe_unused]] auto& args) {
    return std::tie(args.scoring_func, args.renormalize);
  }
  static void call(auto stream, const FusedTopKBackwardArgs& args) { fused_topk_backward(stream, args); }
};

}  // namespace lanefuse
