// Written by ./dev generate from ops/manifest. Do not edit.
#pragma once

#include <lanefuse/core/execution_model/call/op_object.h>
#include <lanefuse/ops/norm/layer_norm.h>
#include <lanefuse/ops/norm/options.h>
#include <lanefuse/ops/norm/rms_norm_backward.h>

namespace lanefuse {

/// The gradients of layer_norm and of fused_add_layer_norm. The rows are added up in an order that only their
/// number decides.
struct LayerNormBackwardArgs {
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
  /// [N], in f32
  AnyView dbias{};
  /// 0 or more
  float eps = 1e-05F;
  /// scratch_bytes(args) bytes
  Scratch scratch{};
};

void layer_norm_backward(CpuStream stream, const LayerNormBackwardArgs& args);
void layer_norm_backward(CudaStream stream, const LayerNormBackwardArgs& args);
size_t scratch_bytes(const LayerNormBackwardArgs& args);

template <>
struct detail::Signature<LayerNormBackwardArgs> {
  static const Spec kSpec;
  using Types = DTypeSet<float, fp16, bf16>;
  static auto views([[maybe_unused]] auto& args) {
    return std::tie(args.x, args.dy, args.weight, args.dresidual, args.dx, args.dweight, args.dbias);
  }
  static auto options([[maybe_unused]] auto& args) {
    return std::tie(args.eps);
  }
  static void call(auto stream, const LayerNormBackwardArgs& args) { layer_norm_backward(stream, args); }
};

}  // namespace lanefuse
