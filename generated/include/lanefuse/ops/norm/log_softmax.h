// Written by ./dev generate from ops/manifest. Do not edit.
#pragma once

#include <lanefuse/core/execution_model/call/op_object.h>
#include <lanefuse/ops/norm/options.h>

namespace lanefuse {

/// x − log(Σ exp(x)), over the last dimension. A row of only −∞, or with +∞ or NaN, gives NaN.
struct LogSoftmaxArgs {
  /// [..., N], in f32, f16 or bf16
  ConstAnyView x{};
  /// [..., N], in x's dtype; it may be exactly x
  AnyView out{};
};

void log_softmax(CpuStream stream, const LogSoftmaxArgs& args);
void log_softmax(CudaStream stream, const LogSoftmaxArgs& args);

template <>
struct detail::Signature<LogSoftmaxArgs> {
  static const Spec kSpec;
  using Types = DTypeSet<float, fp16, bf16>;
  static auto views([[maybe_unused]] auto& args) {
    return std::tie(args.x, args.out);
  }
  static auto options([[maybe_unused]] auto& args) {
    return std::tie();
  }
  static void call(auto stream, const LogSoftmaxArgs& args) { log_softmax(stream, args); }
};

}  // namespace lanefuse
