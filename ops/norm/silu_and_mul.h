#pragma once

#include <lanefuse/core/data/any_view.h>

namespace lanefuse {

/// out = silu(the first half of each row) * its second half.
struct SiluAndMulArgs {
  ConstAnyView x{};  ///< f32, f16 or bf16, of shape [..., 2N]
  AnyView out{};     ///< [..., N] in x's dtype
};

void silu_and_mul(CpuStream stream, const SiluAndMulArgs& args);
void silu_and_mul(CudaStream stream, const SiluAndMulArgs& args);

}  // namespace lanefuse
