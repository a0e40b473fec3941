// Written by ./dev generate from ops/manifest. Do not edit.
#pragma once

#include <lanefuse/core/execution_model/call/op_object.h>
#include <lanefuse/ops/norm/layer_norm.h>
#include <lanefuse/ops/norm/options.h>

namespace lanefuse {

/// residual_out = x + residual, and y = layer_norm(residual_out, weight, bias). The statistics come from the
/// sum as it is stored, after rounding.
struct FusedAddLayerNormArgs {
  /// [..., N], in f32, f16 or bf16
  ConstAnyView x{};
  /// [..., N], in x's dtype or f32
  ConstAnyView residual{};
  /// [N], in x's dtype or f32
  ConstAnyView weight{};
  /// [N], in x's dtype or f32
  ConstAnyView bias{};
  /// [..., N], in x's dtype; it may be exactly x or residual
  AnyView y{};
  /// [..., N], in residual's dtype; it may be exactly residual or x
  AnyView residual_out{};
  /// 0 or more
  float eps = 1e-05F;
};

void fused_add_layer_norm(CpuStream stream, const FusedAddLayerNormArgs& args);
void fused_add_layer_norm(CudaStream stream, const FusedAddLayerNormArgs& args);

class FusedAddLayerNormFwdOp : public detail::OpObject<FusedAddLayerNormArgs, LayerNormConfig> {
 public:
  explicit FusedAddLayerNormFwdOp(const Config& config = {})
      : OpObject(config, {{config.M, config.N}}) {}

  void forward(
      AnyStream auto stream, const ConstAnyView& x, const ConstAnyView& residual, const ConstAnyView& weight,
      const ConstAnyView& bias, const AnyView& y, const AnyView& residual_out
  ) const {
    call(stream, {x, residual, weight, bias, y, residual_out, config().eps});
  }
};

template <>
struct detail::Signature<FusedAddLayerNormArgs> {
  static const Spec kSpec;
  using Types = DTypeSet<float, fp16, bf16>;
  static auto views([[maybe_unused]] auto& args) {
    return std::tie(args.x, args.residual, args.weight, args.bias, args.y, args.residual_out);
  }
  static auto options([[maybe_unused]] auto& args) {
    return std::tie(args.eps);
  }
  static void call(auto stream, const FusedAddLayerNormArgs& args) { fused_add_layer_norm(stream, args); }
};

}  // namespace lanefuse
