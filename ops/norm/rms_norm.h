#pragma once

#include <lanefuse/ops/norm/norm_object.h>

namespace lanefuse {

/// out = x / sqrt(mean(x^2) + eps) * (weight_offset + weight), over the last dimension. Without a weight,
/// that last factor is 1.
struct RmsNormArgs {
  ConstAnyView x{};       ///< f32, f16 or bf16, of shape [..., N]
  ConstAnyView weight{};  ///< optional [N], in x's dtype or f32
  AnyView out{};          ///< as x, and may be exactly x
  float eps = 1e-6F;
  float weight_offset = 0.0F;  ///< 1 for Gemma
};

void rms_norm(CpuStream stream, const RmsNormArgs& args);
void rms_norm(CudaStream stream, const RmsNormArgs& args);

class RMSNormFwdOp : public detail::NormObject<RmsNormConfig> {
 public:
  using NormObject::NormObject;

  void forward(AnyStream auto stream, const ConstAnyView& x, const ConstAnyView& weight,
               const AnyView& out) const {
    call("RMSNormFwdOp", stream, RmsNormArgs{x, weight, out, config().eps, config().weight_offset});
  }
};

}  // namespace lanefuse
