// Written by ./dev generate from ops/manifest. Do not edit.
#pragma once

#include <lanefuse/core/execution_model/call/op_object.h>
#include <lanefuse/ops/norm/options.h>
#include <lanefuse/ops/norm/rms_norm.h>

namespace lanefuse {

/// residual_out = x + residual, and y = rms_norm(residual_out, weight). The statistics come from the sum as
/// it is stored, after rounding.
struct FusedAddRmsNormArgs {
  /// [..., N], in f32, f16 or bf16
  ConstAnyView x{};
  /// [..., N], in x's dtype or f32
  ConstAnyView residual{};
  /// [N], in x's dtype or f32
  ConstAnyView weight{};
  /// [..., N], in x's dtype; it may be exactly x or residual
  AnyView y{};
  /// [..., N], in residual's dtype; it may be exactly residual or x
  AnyView residual_out{};
  /// 0 or more
  float eps = 1e-06F;
  /// 1 for Gemma
  float weight_offset = 0.0F;
};

void fused_add_rms_norm(CpuStream stream, const FusedAddRmsNormArgs& args);
void fused_add_rms_norm(CudaStream stream, const FusedAddRmsNormArgs& args);

class FusedAddRMSNormFwdOp : public detail::OpObject<FusedAddRmsNormArgs, RmsNormConfig> {
 public:
  explicit FusedAddRMSNormFwdOp(const Config& config = {})
      : OpObject(config, {{config.M, config.N}}) {}

  void forward(
      AnyStream auto stream, const ConstAnyView& x, const ConstAnyView& residual, const ConstAnyView& weight,
      const AnyView& y, const AnyView& residual_out
  ) const {
    call(stream, {x, residual, weight, y, residual_out, config().eps, config().weight_offset});
  }
};

template <>
struct detail::Signature<FusedAddRmsNormArgs> {
  static const Spec kSpec;
  using Types = DTypeSet<float, fp16, bf16>;
  static auto views([[maybe_unused]] auto& args) {
    return std::tie(args.x, args.residual, args.weight, args.y, args.residual_out);
  }
  static auto options([[maybe_unused]] auto& args) {
    return std::tie(args.eps, args.weight_offset);
  }
  static void call(auto stream, const FusedAddRmsNormArgs& args) { fused_add_rms_norm(stream, args); }
};

}  // namespace lanefuse
