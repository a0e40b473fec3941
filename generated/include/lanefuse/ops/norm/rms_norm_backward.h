// Written by ./dev generate from ops/manifest. Do not edit.
#pragma once

#include <lanefuse/core/execution_model/call/op_object.h>
#include <lanefuse/ops/norm/options.h>
#include <lanefuse/ops/norm/rms_norm.h>

namespace lanefuse {

/// The gradients of rms_norm and of fused_add_rms_norm. The rows are added up in an order that only their
/// number decides.
struct RmsNormBackwardArgs {
  /// [..., N], in f32, f16 or bf16
  ConstAnyView x{};
  /// [..., N], in x's dtype; the gradient of the forward's result
  ConstAnyView dy{};
  /// optional [N], in x's dtype or f32
  ConstAnyView weight{};
  /// optional [..., N], in x's dtype; added to dx; after a fused add, x is residual_out and this its gradient
  ConstAnyView dresidual{};
  /// [..., N], in x's dtype
  AnyView dx{};
  /// [N], in f32
  AnyView dweight{};
  /// 0 or more
  float eps = 1e-06F;
  /// 1 for Gemma
  float weight_offset = 0.0F;
  /// scratch_bytes(args) bytes
  Scratch scratch{};
};

void rms_norm_backward(CpuStream stream, const RmsNormBackwardArgs& args);
void rms_norm_backward(CudaStream stream, const RmsNormBackwardArgs& args);
size_t scratch_bytes(const RmsNormBackwardArgs& args);

template <>
struct detail::Signature<RmsNormBackwardArgs> {
  static const Spec kSpec;
  using Types = DTypeSet<float, fp16, bf16>;
  static auto views([[maybe_unused]] auto& args) {
    return std::tie(args.x, args.dy, args.weight, args.dresidual, args.dx, args.dweight);
  }
  static auto options([[maybe_unused]] auto& args) {
    return std::tie(args.eps, args.weight_offset);
  }
  static void call(auto stream, const RmsNormBackwardArgs& args) { rms_norm_backward(stream, args); }
};

}  // namespace lanefuse
