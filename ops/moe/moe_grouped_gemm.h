#pragma once

#include <lanefuse/core/execution_model/op_object.h>

namespace lanefuse {

/// Multiplies each expert's rows by the transpose of its weights. Rows in no group become zero.
/// Wrong groups throw on the CPU. The GPU, which alone reads them, cuts them to the rows; if they overlap,
/// what it leaves in `out` is unspecified.
struct MoeGroupedGemmArgs {
  ConstAnyView rows{};          ///< f32, f16 or bf16, of shape [R, k]
  ConstAnyView weights{};       ///< [L, n, k] in rows' dtype, with L up to 1024
  ConstAnyView true_sizes{};    ///< i32 [L]: how many rows each expert has
  ConstAnyView true_offsets{};  ///< i32 [L]: where they start
  AnyView out{};                ///< [R, n] in rows' dtype
};

void moe_grouped_gemm(CpuStream stream, const MoeGroupedGemmArgs& args);
void moe_grouped_gemm(CudaStream stream, const MoeGroupedGemmArgs& args);

struct MoeGroupedGemmConfig {
  Commitment<int64_t> num_rows{};
  Commitment<int64_t> num_experts{};
  Commitment<int64_t> n{};
  Commitment<int64_t> k{};
  Commitment<DType> dtype{};
};

class MoeGroupedGemmNopadFwdOp : public detail::OpObject<MoeGroupedGemmConfig> {
 public:
  using OpObject::OpObject;

  void forward(AnyStream auto stream, const ConstAnyView& rows, const ConstAnyView& weights,
               const ConstAnyView& true_sizes, const ConstAnyView& true_offsets, const AnyView& out) const {
    const detail::Inferred from_rows{"MoeGroupedGemmNopadFwdOp", "rows", rows};
    from_rows.expect("num_rows", config().num_rows, rows.extent().rows());
    from_rows.expect("k", config().k, rows.extent().width);
    from_rows.expect("dtype", config().dtype, rows.dtype());
    const detail::Inferred from_weights{from_rows.op, "weights", weights};
    from_weights.expect("num_experts", config().num_experts, weights.extent().depth);
    from_weights.expect("n", config().n, weights.extent().height);
    call(stream, MoeGroupedGemmArgs{rows, weights, true_sizes, true_offsets, out});
  }
};

}  // namespace lanefuse
