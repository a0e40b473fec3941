#pragma once

#include <lanefuse/core/execution_model/op_object.h>

namespace lanefuse {

/// out[t] = routed_scaling_factor * the sum, in ascending k, of weights[t, k] * rows[fwd_idx[t * K + k]],
/// plus shared_output[t]. An index of -1 adds nothing. Any other out of range throws on the CPU, and makes
/// its token NaN on the GPU.
struct MoeUnpermuteArgs {
  ConstAnyView rows{};     ///< f32, f16 or bf16, of shape [R, H]
  ConstAnyView fwd_idx{};  ///< i32 [T * K]
  ConstAnyView weights{};  ///< f32 [T, K]
  AnyView out{};           ///< [T, H] in rows' dtype
  float routed_scaling_factor = 1.0F;
  ConstAnyView shared_output{};  ///< optional [T, H] in rows' dtype, added unscaled; out may be exactly it
};

void moe_unpermute(CpuStream stream, const MoeUnpermuteArgs& args);
void moe_unpermute(CudaStream stream, const MoeUnpermuteArgs& args);

struct MoeUnpermuteConfig {
  Commitment<int64_t> num_tokens{};
  Commitment<int64_t> top_k{};
  Commitment<int64_t> hidden_size{};
  Commitment<DType> dtype{};
  float routed_scaling_factor = 1.0F;
};

class MoeUnpermuteFwdOp : public detail::OpObject<MoeUnpermuteConfig> {
 public:
  using OpObject::OpObject;

  void forward(AnyStream auto stream, const ConstAnyView& rows, const ConstAnyView& fwd_idx,
               const ConstAnyView& weights, const AnyView& out,
               const ConstAnyView& shared_output = {}) const {
    const detail::Inferred from_weights{"MoeUnpermuteFwdOp", "weights", weights};
    from_weights.expect("num_tokens", config().num_tokens, weights.extent().rows());
    from_weights.expect("top_k", config().top_k, weights.extent().width);
    const detail::Inferred from_rows{from_weights.op, "rows", rows};
    from_rows.expect("hidden_size", config().hidden_size, rows.extent().width);
    from_rows.expect("dtype", config().dtype, rows.dtype());
    call(stream,
         MoeUnpermuteArgs{rows, fwd_idx, weights, out, config().routed_scaling_factor, shared_output});
  }
};

}  // namespace lanefuse
