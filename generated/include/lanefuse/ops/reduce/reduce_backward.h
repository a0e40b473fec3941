// Written by ./dev generate from ops/manifest. Do not edit.
#pragma once

#include <lanefuse/core/execution_model/call/op_object.h>
#include <lanefuse/ops/reduce/options.h>

namespace lanefuse {

/// The gradient of reduce's max, min or logsumexp along the last dimension. Equal extremes share it evenly,
/// as with torch's amax.
struct ReduceBackwardArgs {
  /// [..., N], in f32, f16 or bf16
  ConstAnyView x{};
  /// [...], in x's dtype; the gradient of the forward's result
  ConstAnyView dy{};
  /// [..., N], in x's dtype
  AnyView dx{};
  WeighedReduceOp op{};
};

void reduce_backward(CpuStream stream, const ReduceBackwardArgs& args);
void reduce_backward(CudaStream stream, const ReduceBackwardArgs& args);

template <>
struct detail::Signature<ReduceBackwardArgs> {
  static const Spec kSpec;
  using Types = DTypeSet<float, fp16, bf16>;
  static auto views([[maybe_unused]] auto& args) {
    return std::tie(args.x, args.dy, args.dx);
  }
  static auto options([[maybe_unused]] auto& args) {
    return std::tie(args.op);
  }
  static void call(auto stream, const ReduceBackwardArgs& args) { reduce_backward(stream, args); }
};

}  // namespace lanefuse
