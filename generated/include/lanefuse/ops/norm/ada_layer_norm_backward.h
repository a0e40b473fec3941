// Written by ./dev generate from ops/manifest. Do not edit.
#pragma once

#include <lanefuse/core/execution_model/call/op_object.h>
#include <lanefuse/ops/norm/ada_layer_norm.h>
#include <lanefuse/ops/norm/layer_norm.h>
#include <lanefuse/ops/norm/options.h>

namespace lanefuse {

/// The gradients of ada_layer_norm, with scale's for each element of x. Where scale was broadcast, add up
/// dscale. Shift's gradient is dy, added up likewise. For ada_layer_norm_zero, give gate · scale as the
/// scale.
struct AdaLayerNormBackwardArgs {
  /// [..., N], in f32, f16 or bf16
  ConstAnyView x{};
  /// [..., N], in x's dtype; the gradient of the forward's result
  ConstAnyView dy{};
  /// broadcasts to x, in x's dtype or f32; as [B, 1, N] does to [B, T, N]
  ConstAnyView scale{};
  /// [..., N], in x's dtype
  AnyView dx{};
  /// [..., N], in f32
  AnyView dscale{};
  /// 0 or more
  float eps = 1e-05F;
};

void ada_layer_norm_backward(CpuStream stream, const AdaLayerNormBackwardArgs& args);
void ada_layer_norm_backward(CudaStream stream, const AdaLayerNormBackwardArgs& args);

template <>
struct detail::Signature<AdaLayerNormBackwardArgs> {
  static const Spec kSpec;
  using Types = DTypeSet<float, fp16, bf16>;
  static auto views([[maybe_unused]] auto& args) {
    return std::tie(args.x, args.dy, args.scale, args.dx, args.dscale);
  }
  static auto options([[maybe_unused]] auto& args) {
    return std::tie(args.eps);
  }
  static void call(auto stream, const AdaLayerNormBackwardArgs& args) { ada_layer_norm_backward(stream, args); }
};

}  // namespace lanefuse
