// Written by ./dev generate from ops/manifest. Do not edit.
#pragma once

#include <lanefuse/core/execution_model/call/op_object.h>
#include <lanefuse/ops/norm/options.h>
#include <lanefuse/ops/norm/silu_and_mul.h>

namespace lanefuse {

/// The gradients of silu_and_mul and of gelu_and_mul. Without up, dx holds the gate's gradient and then up's,
/// as x does their values.
struct ActAndMulBackwardArgs {
  /// [..., 2 · N], in f32, f16 or bf16; with up, it is the gate alone: [..., N]
  ConstAnyView x{};
  /// [..., N], in x's dtype; the gradient of the forward's result
  ConstAnyView dy{};
  /// optional [..., N], in x's dtype
  ConstAnyView up{};
  /// [..., 2 · N], in x's dtype
  AnyView dx{};
  /// with up, [..., N], in x's dtype
  AnyView dup{};
  GateActivation activation = GateActivation::kSilu;
};

void act_and_mul_backward(CpuStream stream, const ActAndMulBackwardArgs& args);
void act_and_mul_backward(CudaStream stream, const ActAndMulBackwardArgs& args);

template <>
struct detail::Signature<ActAndMulBackwardArgs> {
  static const Spec kSpec;
  using Types = DTypeSet<float, fp16, bf16>;
  static auto views([[maybe_unused]] auto& args) {
    return std::tie(args.x, args.dy, args.up, args.dx, args.dup);
  }
  static auto options([[maybe_unused]] auto& args) {
    return std::tie(args.activation);
  }
  static void call(auto stream, const ActAndMulBackwardArgs& args) { act_and_mul_backward(stream, args); }
};

}  // namespace lanefuse
