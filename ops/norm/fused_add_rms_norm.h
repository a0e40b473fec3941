#pragma once

#include <lanefuse/core/data/any_view.h>

namespace lanefuse {

/// residual_out = x + residual, rounded; y = RMS(residual_out) * (weight_offset + weight), over the last
/// dimension. Either output may be exactly x or residual.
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

}  // namespace lanefuse
