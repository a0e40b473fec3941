// Written by ./dev generate from ops/manifest. Do not edit.
#pragma once

#include <lanefuse/core/execution_model/call/op_object.h>
#include <lanefuse/ops/logits/options.h>

namespace lanefuse {

/// A token drawn from softmax(logits / temperature), after the filters top_k, top_p and min_p in that order.
/// A tie at a filter's cut goes to the lower id, and a token of probability 0 is never drawn. The draw
/// depends only on the row's logits, options, seed and offset. A row with NaN, or of only −∞, gives −1. A
/// row's own option out of range throws on the CPU, and gives −1 on the GPU.
struct SampleArgs {
  /// [..., vocabulary], in f32, f16 or bf16
  ConstAnyView logits{};
  /// [...], in i64; the keys of Philox
  ConstAnyView seeds{};
  /// [...], in i64; its counters; give a sequence a new one for each token
  ConstAnyView offsets{};
  /// [...], in i64
  AnyView ids{};
  /// 0 or more; 0 takes the greatest logit
  float temperature = 1.0F;
  /// 0 or more; keeps this many tokens, or all for 0
  int top_k = 0;
  /// from 0 to 1; keeps the fewest that have this much probability
  float top_p = 1.0F;
  /// from 0 to 1; keeps those with this share of the best one's
  float min_p = 0.0F;
  /// optional [...], in f32; one for each row, in place of the option
  ConstAnyView temperatures{};
  /// optional [...], in i64 or i32; likewise
  ConstAnyView top_ks{};
  /// optional [...], in f32; likewise
  ConstAnyView top_ps{};
  /// optional [...], in f32; likewise
  ConstAnyView min_ps{};
};

void sample(CpuStream stream, const SampleArgs& args);
void sample(CudaStream stream, const SampleArgs& args);

template <>
struct detail::Signature<SampleArgs> {
  static const Spec kSpec;
  using Types = DTypeSet<float, fp16, bf16>;
  static auto views([[maybe_unused]] auto& args) {
    return std::tie(
        args.logits, args.seeds, args.offsets, args.temperatures, args.top_ks, args.top_ps, args.min_ps,
        args.ids
    );
  }
  static auto options([[maybe_unused]] auto& args) {
    return std::tie(args.temperature, args.top_k, args.top_p, args.min_p);
  }
  static void call(auto stream, const SampleArgs& args) { sample(stream, args); }
};

}  // namespace lanefuse
