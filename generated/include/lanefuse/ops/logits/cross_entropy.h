// Written by ./dev generate from ops/manifest. Do not edit.
#pragma once

#include <lanefuse/core/execution_model/call/op_object.h>
#include <lanefuse/ops/logits/options.h>

namespace lanefuse {

/// −log_softmax(logits)[label] for each row, mixed with the mean over all classes by label_smoothing. A row
/// whose label is ignore_index gives 0, and does not count in the mean. Any other label out of range throws
/// on the CPU, and gives NaN on the GPU. The mean of no rows is NaN.
struct CrossEntropyArgs {
  /// [..., classes], in f32, f16 or bf16
  ConstAnyView logits{};
  /// [...], in i64 or i32
  ConstAnyView labels{};
  /// a view, in f32; of the labels' shape if nothing is reduced, and else of none
  AnyView out{};
  int ignore_index = -100;
  /// from 0 to 1
  float label_smoothing = 0.0F;
  LossReduction reduction = LossReduction::kMean;
  /// scratch_bytes(args) bytes
  Scratch scratch{};
};

void cross_entropy(CpuStream stream, const CrossEntropyArgs& args);
void cross_entropy(CudaStream stream, const CrossEntropyArgs& args);
size_t scratch_bytes(const CrossEntropyArgs& args);

template <>
struct detail::Signature<CrossEntropyArgs> {
  static const Spec kSpec;
  using Types = DTypeSet<float, fp16, bf16>;
  static auto views([[maybe_unused]] auto& args) {
    return std::tie(args.logits, args.labels, args.out);
  }
  static auto options([[maybe_unused]] auto& args) {
    return std::tie(args.ignore_index, args.label_smoothing, args.reduction);
  }
  static void call(auto stream, const CrossEntropyArgs& args) { cross_entropy(stream, args); }
};

}  // namespace lanefuse
