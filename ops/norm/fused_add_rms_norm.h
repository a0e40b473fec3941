#pragma once

#include <lanefuse/ops/norm/norm_object.h>

namespace lanefuse {

/// residual_out = x + residual, rounded; y = the rms_norm of residual_out. Either output may be exactly x or
/// residual.
struct FusedAddRmsNormArgs {
  ConstAnyView x{};         ///< f32, f16 or bf16, of shape [..., N]
  ConstAnyView residual{};  ///< as x
  ConstAnyView weight{};    ///< [N], in x's dtype or f32
  AnyView y{};              ///< as x
  AnyView residual_out{};   ///< as x
  float eps = 1e-6F;
  float weight_offset = 0.0F;  ///< 1 for Gemma
};

void fused_add_rms_norm(CpuStream stream, const FusedAddRmsNormArgs& args);
void fused_add_rms_norm(CudaStream stream, const FusedAddRmsNormArgs& args);

class FusedAddRMSNormFwdOp : public detail::NormObject<RmsNormConfig> {
 public:
  using NormObject::NormObject;

  void forward(AnyStream auto stream, const ConstAnyView& x, const ConstAnyView& residual,
               const ConstAnyView& weight, const AnyView& y, const AnyView& residual_out) const {
    call("FusedAddRMSNormFwdOp", stream,
         FusedAddRmsNormArgs{x, residual, weight, y, residual_out, config().eps, config().weight_offset});
  }
};

}  // namespace lanefuse
