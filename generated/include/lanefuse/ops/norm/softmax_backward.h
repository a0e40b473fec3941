// Written by ./dev generate from ops/manifest. Do not edit.
#pragma once

#include <lanefuse/core/execution_model/call/op_object.h>
#include <lanefuse/ops/norm/options.h>

namespace lanefuse {

/// The gradient of softmax, from its result y.
struct SoftmaxBackwardArgs {
  /// [..., N], in f32, f16 or bf16
  ConstAnyView y{};
  /// [..., N], in y's dtype; the gradient of the forward's result
  ConstAnyView dy{};
  /// [..., N], in y's dtype
  AnyView dx{};
};

void softmax_backward(CpuStream stream, const SoftmaxBackwardArgs& args);
void softmax_backward(CudaStream stream, const SoftmaxBackwardArgs& args);

template <>
struct detail::Signature<SoftmaxBackwardArgs> {
  static const Spec kSpec;
  using Types = DTypeSet<float, fp16, bf16>;
  static auto views([[maybe_unused]] auto& args) {
    return std::tie(args.y, args.dy, args.dx);
  }
  static auto options([[maybe_unused]] auto& args) {
    return std::tie();
  }
  static void call(auto stream, const SoftmaxBackwardArgs& args) { softmax_backward(stream, args); }
};

}  // namespace lanefuse
