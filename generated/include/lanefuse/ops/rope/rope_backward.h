// Written by ./dev generate from ops/manifest. Do not edit.
#pragma once

#include <lanefuse/core/execution_model/call/op_object.h>
#include <lanefuse/ops/rope/options.h>
#include <lanefuse/ops/rope/rope.h>

namespace lanefuse {

/// The gradient of rope without a norm: it turns each head back. With a norm, rms_norm_backward follows.
struct RopeBackwardArgs {
  /// [..., heads, D], in f32, f16 or bf16; the gradient of the forward's result
  ConstAnyView dy{};
  /// [...], in i64 or i32
  ConstAnyView positions{};
  /// [length, 2 · rotary_dim / 2], in f32; from rope_table
  ConstAnyView table{};
  /// [..., heads, D], in dy's dtype; it may be exactly dy
  AnyView dx{};
  /// pairs neighbours, and not the two halves
  bool interleaved = false;
};

void rope_backward(CpuStream stream, const RopeBackwardArgs& args);
void rope_backward(CudaStream stream, const RopeBackwardArgs& args);

template <>
struct detail::Signature<RopeBackwardArgs> {
  static const Spec kSpec;
  using Types = DTypeSet<float, fp16, bf16>;
  static auto views([[maybe_unused]] auto& args) {
    return std::tie(args.dy, args.positions, args.table, args.dx);
  }
  static auto options([[maybe_unused]] auto& args) {
    return std::tie(args.interleaved);
  }
  static void call(auto stream, const RopeBackwardArgs& args) { rope_backward(stream, args); }
};

}  // namespace lanefuse
