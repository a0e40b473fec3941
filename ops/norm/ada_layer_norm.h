#pragma once

#include <lanefuse/ops/norm/norm_object.h>

namespace lanefuse {

/// out = scale * layer_norm(x) + shift. The factor is scale itself, not 1 + scale.
struct AdaLayerNormArgs {
  ConstAnyView x{};      ///< f32, f16 or bf16, of shape [..., N]
  ConstAnyView scale{};  ///< broadcasts to x, as [B, 1, N] does to [B, T, N]; in x's dtype or f32
  ConstAnyView shift{};  ///< likewise
  AnyView out{};         ///< as x, and may be exactly an input
  float eps = 1e-5F;
};

void ada_layer_norm(CpuStream stream, const AdaLayerNormArgs& args);
void ada_layer_norm(CudaStream stream, const AdaLayerNormArgs& args);

class AdaLayerNormFwdOp : public detail::NormObject<LayerNormConfig> {
 public:
  using NormObject::NormObject;

  void forward(AnyStream auto stream, const ConstAnyView& x, const ConstAnyView& scale,
               const ConstAnyView& shift, const AnyView& out) const {
    call("AdaLayerNormFwdOp", stream, AdaLayerNormArgs{x, scale, shift, out, config().eps});
  }
};

}  // namespace lanefuse
