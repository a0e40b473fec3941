#pragma once

#include <lanefuse/core/data/any_view.h>

namespace lanefuse {

/// rms_norm, or fused_add_rms_norm if there is a residual, quantised to fp8 row by row: the result is about
/// values * scales. A row's scale is its largest magnitude / 448, but at least 2^-126; for a row of zeros it
/// is 1.
struct RmsNormFp8Args {
  ConstAnyView x{};         ///< f32, f16 or bf16, of shape [..., N]
  ConstAnyView weight{};    ///< [N], in x's dtype or f32
  AnyView values{};         ///< e4m3, of the shape of x
  AnyView scales{};         ///< f32, of shape [...] or [..., 1]
  ConstAnyView residual{};  ///< optional, as x
  AnyView residual_out{};   ///< optional with residual, as x; may be exactly x or residual
  float eps = 1e-6F;
};

void rms_norm_fp8(CpuStream stream, const RmsNormFp8Args& args);
void rms_norm_fp8(CudaStream stream, const RmsNormFp8Args& args);

}  // namespace lanefuse
