#pragma once

#include <lanefuse/core/data/any_view.h>

namespace lanefuse {

enum class GeluApproximation : uint8_t { kNone, kTanh };

/// out = gelu(the first half of each row) * its second half.
struct GeluAndMulArgs {
  ConstAnyView x{};  ///< f32, f16 or bf16, of shape [..., 2N]
  AnyView out{};     ///< [..., N] in x's dtype
  GeluApproximation approximate = GeluApproximation::kNone;
};

void gelu_and_mul(CpuStream stream, const GeluAndMulArgs& args);
void gelu_and_mul(CudaStream stream, const GeluAndMulArgs& args);

}  // namespace lanefuse
