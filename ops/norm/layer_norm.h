#pragma once

#include <lanefuse/ops/norm/norm_object.h>

namespace lanefuse {

/// out = (x - mean(x)) / sqrt(var(x) + eps) * weight + bias, over the last dimension. The variance is the
/// biased one.
struct LayerNormArgs {
  ConstAnyView x{};       ///< f32, f16 or bf16, of shape [..., N]
  ConstAnyView weight{};  ///< optional [N], in x's dtype or f32
  ConstAnyView bias{};    ///< optional [N], in x's dtype or f32
  AnyView out{};          ///< as x, and may be exactly x
  float eps = 1e-5F;
};

void layer_norm(CpuStream stream, const LayerNormArgs& args);
void layer_norm(CudaStream stream, const LayerNormArgs& args);

class LayerNormFwdOp : public detail::NormObject<LayerNormConfig> {
 public:
  using NormObject::NormObject;

  void forward(AnyStream auto stream, const ConstAnyView& x, const ConstAnyView& weight,
               const ConstAnyView& bias, const AnyView& out) const {
    call("LayerNormFwdOp", stream, LayerNormArgs{x, weight, bias, out, config().eps});
  }
};

}  // namespace lanefuse
