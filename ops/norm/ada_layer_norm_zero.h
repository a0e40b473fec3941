#pragma once

#include <lanefuse/ops/norm/norm_object.h>

namespace lanefuse {

/// out = gate * (scale * layer_norm(x) + shift).
struct AdaLayerNormZeroArgs {
  ConstAnyView x{};      ///< f32, f16 or bf16, of shape [..., N]
  ConstAnyView scale{};  ///< broadcasts to x, as [B, 1, N] does to [B, T, N]; in x's dtype or f32
  ConstAnyView shift{};  ///< likewise
  ConstAnyView gate{};   ///< likewise
  AnyView out{};         ///< as x, and may be exactly an input
  float eps = 1e-5F;
};

void ada_layer_norm_zero(CpuStream stream, const AdaLayerNormZeroArgs& args);
void ada_layer_norm_zero(CudaStream stream, const AdaLayerNormZeroArgs& args);

class AdaLayerNormZeroFwdOp : public detail::NormObject<LayerNormConfig> {
 public:
  using NormObject::NormObject;

  void forward(AnyStream auto stream, const ConstAnyView& x, const ConstAnyView& scale,
               const ConstAnyView& shift, const ConstAnyView& gate, const AnyView& out) const {
    call("AdaLayerNormZeroFwdOp", stream, AdaLayerNormZeroArgs{x, scale, shift, gate, out, config().eps});
  }
};

}  // namespace lanefuse
