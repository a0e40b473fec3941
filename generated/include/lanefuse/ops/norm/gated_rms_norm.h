// Written by ./dev generate from ops/manifest. Do not edit.
#pragma once

#include <lanefuse/core/execution_model/call/op_object.h>
#include <lanefuse/ops/norm/options.h>
#include <lanefuse/ops/norm/rms_norm.h>

namespace lanefuse {

/// rms_norm(x, weight) · silu(gate), or with gate_first rms_norm(x · silu(gate), weight). Qwen3-Next has the
/// first form, and Mamba 2 the second.
struct GatedRmsNormArgs {
  /// [..., N], in f32, f16 or bf16
  ConstAnyView x{};
  /// [..., N], in x's dtype
  ConstAnyView gate{};
  /// [N], in x's dtype or f32
  ConstAnyView weight{};
  /// [..., N], in x's dtype; it may be exactly x or gate
  AnyView out{};
  /// 0 or more
  float eps = 1e-06F;
  bool gate_first = false;
};

void gated_rms_norm(CpuStream stream, const GatedRmsNormArgs& args);
void gated_rms_norm(CudaStream stream, const GatedRmsNormArgs& args);

template <>
struct detail::Signature<GatedRmsNormArgs> {
  static const Spec kSpec;
  using Types = DTypeSet<float, fp16, bf16>;
  static auto views([[maybe_unused]] auto& args) {
    return std::tie(args.x, args.gate, args.weight, args.out);
  }
  static auto options([[maybe_unused]] auto& args) {
    return std::tie(args.eps, args.gate_first);
  }
  static void call(auto stream, const GatedRmsNormArgs& args) { gated_rms_norm(stream, args); }
};

}  // namespace lanefuse
