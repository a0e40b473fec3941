#pragma once

#include <lanefuse/core/data/any_view.h>

namespace lanefuse {

/// out = exp(x) / sum(exp(x)), over the last dimension. -infinity gives 0, but a row of nothing else gives
/// NaN.
struct SoftmaxArgs {
  ConstAnyView x{};  ///< f32, f16 or bf16, of shape [..., N]
  AnyView out{};     ///< as x, and may be exactly x
};

void softmax(CpuStream stream, const SoftmaxArgs& args);
void softmax(CudaStream stream, const SoftmaxArgs& args);

}  // namespace lanefuse
