// Written by ./dev generate from ops/manifest. Do not edit.
#pragma once

#include <lanefuse/core/execution_model/call/op_object.h>
#include <lanefuse/ops/logits/cross_entropy.h>
#include <lanefuse/ops/logits/options.h>

namespace lanefuse {

/// The gradient of cross_entropy. A row whose label is ignore_index gets zeros. Any other label out of range
/// throws on the CPU, and gives NaN on the GPU.
struct CrossEntropyBackwardArgs {
  /// [..., classes], in f32, f16 or bf16
  ConstAnyView logits{};
  /// [...], in i64 or i32
  ConstAnyView labels{};
  /// [...], in f32; the gradient of each row's loss; for a mean, the result's over the rows that count
  ConstAnyView dlosses{};
  /// [..., classes], in logits's dtype; it may be exactly logits
  AnyView dlogits{};
  int ignore_index = -100;
  /// from 0 to 1
  float label_smoothing = 0.0F;
};

void cross_entropy_backward(CpuStream stream, const CrossEntropyBackwardArgs& args);
void cross_entropy_backward(CudaStream stream, const CrossEntropyBackwardArgs& args);

template <>
struct detail::Signature<CrossEntropyBackwardArgs> {
  static const Spec kSpec;
  using Types = DTypeSet<float, fp16, bf16>;
  static auto views([[maybe_unused]] auto& args) {
    return std::tie(args.logits, args.labels, args.dlosses, args.dlogits);
  }
  static auto options([[maybe_unused]] auto& args) {
    return std::tie(args.ignore_index, args.label_smoothing);
  }
  static void call(auto stream, const CrossEntropyBackwardArgs& args) { cross_entropy_backward(stream, args); }
};

}  // namespace lanefuse
