// Written by ./dev generate from ops/manifest. Do not edit.
#pragma once

#include <lanefuse/core/execution_model/call/op_object.h>
#include <lanefuse/ops/norm/options.h>

namespace lanefuse {

/// exp(x) / Σ exp(x), over the last dimension. −∞ gives 0. A row of only −∞, or with +∞ or NaN, gives NaN.
struct SoftmaxArgs {
  /// [..., N], in f32, f16 or bf16
  ConstAnyView x{};
  /// [..., N], in x's dtype; it may be exactly x
  AnyView out{};
};

void softmax(CpuStream stream, const SoftmaxArgs& args);
void softmax(CudaStream stream, const SoftmaxArgs& args);

template <>
struct detail::Signature<SoftmaxArgs> {
  static const Spec kSpec;
  using Types = DTypeSet<float, fp16, bf16>;
  static auto views([[maybe_unused]] auto& args) {
    return std::tie(args.x, args.out);
  }
  static auto options([[maybe_unused]] auto& args) {
    return std::tie();
  }
  static void call(auto stream, const SoftmaxArgs& args) { softmax(stream, args); }
};

}  // namespace lanefuse
