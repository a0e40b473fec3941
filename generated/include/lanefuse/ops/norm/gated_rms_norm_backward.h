// Written by ./dev generate from ops/manifest. Do not edit.
#pragma once

#include <lanefuse/core/execution_model/call/op_object.h>
#include <lanefuse/ops/norm/gated_rms_norm.h>
#include <lanefuse/ops/norm/options.h>
#include <lanefuse/ops/norm/rms_norm.h>

namespace lanefuse {

/// The gradients of gated_rms_norm. The rows are added up in an order that only their number decides.
struct GatedRmsNormBackwardArgs {
  /// [..., N], in f32, f16 or bf16
  ConstAnyView x{};
  /// [..., N], in x's dtype; the gradient of the forward's result
  ConstAnyView dy{};
  /// [..., N], in x's dtype
  ConstAnyView gate{};
  /// [N], in x's dtype or f32
  ConstAnyView weight{};
  /// [..., N], in x's dtype
  AnyView dx{};
  /// [..., N], in x's dtype
  AnyView dgate{};
  /// [N], in f32
  AnyView dweight{};
  /// 0 or more
  float eps = 1e-06F;
  bool gate_first = false;
  /// scratch_bytes(args) bytes
  Scratch scratch{};
};

void gated_rms_norm_backward(CpuStream stream, const GatedRmsNormBackwardArgs& args);
void gated_rms_norm_backward(CudaStream stream, const GatedRmsNormBackwardArgs& args);
size_t scratch_bytes(const GatedRmsNormBackwardArgs& args);

template <>
struct detail::Signature<GatedRmsNormBackwardArgs> {
  static const Spec kSpec;
  using Types = DTypeSet<float, fp16, bf16>;
  static auto views([[maybe_unused]] auto& args) {
    return std::tie(args.x, args.dy, args.gate, args.weight, args.dx, args.dgate, args.dweight);
  }
  static auto options([[maybe_unused]] auto& args) {
    return std::tie(args.eps, args.gate_first);
  }
  static void call(auto stream, const GatedRmsNormBackwardArgs& args) { gated_rms_norm_backward(stream, args); }
};

}  // namespace lanefuse
