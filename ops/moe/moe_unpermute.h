#pragma once

#include <lanefuse/core/data/any_view.h>

namespace lanefuse {

/// out[t] = routed_scaling_factor * the sum, in ascending k, of weights[t, k] * rows[fwd_idx[t * K + k]].
/// An index of -1 adds nothing. Any other out of range throws on the CPU and adds nothing on the GPU.
struct MoeUnpermuteArgs {
  ConstAnyView rows{};     ///< f32, f16 or bf16, of shape [R, H]
  ConstAnyView fwd_idx{};  ///< i32 [T * K]
  ConstAnyView weights{};  ///< f32 [T, K]
  AnyView out{};           ///< [T, H] in rows' dtype
  float routed_scaling_factor = 1.0F;
};

void moe_unpermute(CpuStream stream, const MoeUnpermuteArgs& args);
void moe_unpermute(CudaStream stream, const MoeUnpermuteArgs& args);

}  // namespace lanefuse
