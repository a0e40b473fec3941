// Written by ./dev generate from ops/manifest. Do not edit.
#pragma once

#include <lanefuse/core/execution_model/call/op_object.h>
#include <lanefuse/ops/norm/options.h>

namespace lanefuse {

/// The gradient of log_softmax, from its input x. The result would not do: in half precision, it has too few
/// digits for exp.
struct LogSoftmaxBackwardArgs {
  /// [..., N], in f32, f16 or bf16
  ConstAnyView x{};
  /// [..., N], in x's dtype; the gradient of the forward's result
  ConstAnyView dy{};
  /// [..., N], in x's dtype
  AnyView dx{};
};

void log_softmax_backward(CpuStream stream, const LogSoftmaxBackwardArgs& args);
void log_softmax_backward(CudaStream stream, const LogSoftmaxBackwardArgs& args);

template <>
struct detail::Signature<LogSoftmaxBackwardArgs> {
  static const Spec kSpec;
  using Types = DTypeSet<float, fp16, bf16>;
  static auto views([[maybe_unused]] auto& args) {
    return std::tie(args.x, args.dy, args.dx);
  }
  static auto options([[maybe_unused]] auto& args) {
    return std::tie();
  }
  static void call(auto stream, const LogSoftmaxBackwardArgs& args) { log_softmax_backward(stream, args); }
};

}  // namespace lanefuse
