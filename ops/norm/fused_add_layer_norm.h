#pragma once

#include <lanefuse/ops/norm/norm_object.h>

namespace lanefuse {

/// residual_out = x + residual, rounded; y = the layer_norm of residual_out. Either output may be exactly x
/// or residual.
struct FusedAddLayerNormArgs {
  ConstAnyView x{};         ///< f32, f16 or bf16, of shape [..., N]
  ConstAnyView residual{};  ///< as x
  ConstAnyView weight{};    ///< [N], in x's dtype or f32
  ConstAnyView bias{};      ///< likewise
  AnyView y{};              ///< as x
  AnyView residual_out{};   ///< as x
  float eps = 1e-5F;
};

void fused_add_layer_norm(CpuStream stream, const FusedAddLayerNormArgs& args);
void fused_add_layer_norm(CudaStream stream, const FusedAddLayerNormArgs& args);

class FusedAddLayerNormFwdOp : public detail::NormObject<LayerNormConfig> {
 public:
  using NormObject::NormObject;

  void forward(AnyStream auto stream, const ConstAnyView& x, const ConstAnyView& residual,
               const ConstAnyView& weight, const ConstAnyView& bias, const AnyView& y,
               const AnyView& residual_out) const {
    call("FusedAddLayerNormFwdOp", stream,
         FusedAddLayerNormArgs{x, residual, weight, bias, y, residual_out, config().eps});
  }
};

}  // namespace lanefuse
