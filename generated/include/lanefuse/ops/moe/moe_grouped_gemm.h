// Written by ./dev generate from ops/manifest. Do not edit.
#pragma once

#include <lanefuse/core/execution_model/call/op_object.h>
#include <lanefuse/ops/moe/options.h>
#include <lanefuse/ops/quant/weight.h>

namespace lanefuse {

/// out[r] = rows[r] · weights[e]ᵀ, for each row r of expert e. Rows in no group are zero. Groups that overlap
/// or leave the rows throw on the CPU. The GPU gives NaN in rows that two groups share; and if a group leaves
/// the rows, in its own and those in no group.
struct MoeGroupedGemmArgs {
  /// [rows, k], in f32, f16 or bf16
  ConstAnyView rows{};
  /// [experts, n, k], in rows's dtype, or a QuantizedWeight; of up to 1024 experts
  AnyWeight weights{};
  /// [experts], in i32; how many rows each expert has
  ConstAnyView true_sizes{};
  /// [experts], in i32; where they start
  ConstAnyView true_offsets{};
  /// [rows, n], in rows's dtype
  AnyView out{};
  /// scratch_bytes(args) bytes; none without `quantize_input`
  Scratch scratch{};
  /// for fp8 weights: the rows become e4m3 first, with a scale for each 128 columns
  bool quantize_input = false;
};

void moe_grouped_gemm(CpuStream stream, const MoeGroupedGemmArgs& args);
void moe_grouped_gemm(CudaStream stream, const MoeGroupedGemmArgs& args);
size_t scratch_bytes(const MoeGroupedGemmArgs& args);

class MoeGroupedGemmNopadFwdOp : public detail::OpObject<MoeGroupedGemmArgs, MoeGroupedGemmConfig> {
 public:
  explicit MoeGroupedGemmNopadFwdOp(const Config& config = {})
      : OpObject(config, {{config.num_rows, config.num_experts, config.n, config.k}}) {}

  [[nodiscard]] size_t scratch_bytes(const ConstAnyView& rows) const {
    return lanefuse::scratch_bytes(MoeGroupedGemmArgs{
        .rows = rows, .quantize_input = config().quantize_input
    });
  }

  void forward(
      AnyStream auto stream, const ConstAnyView& rows, const AnyWeight& weights,
      const ConstAnyView& true_sizes, const ConstAnyView& true_offsets, const AnyView& out,
      const Scratch& scratch = {}
  ) const {
    call(stream, {rows, weights, true_sizes, true_offsets, out, scratch, config().quantize_input});
  }
};

template <>
struct detail::Signature<MoeGroupedGemmArgs> {
  static const Spec kSpec;
  using Types = DTypeSet<float, fp16, bf16>;
  static auto views([[maybe_unused]] auto& args) {
    return std::tie(args.rows, args.weights, args.true_sizes, args.true_offsets, args.out);
  }
  static auto options([[maybe_unused]] auto& args) {
    return std::tie(args.quantize_input);
  }
  static void call(auto stream, const MoeGroupedGemmArgs& args) { moe_grouped_gemm(stream, args); }
};

}  // namespace lanefuse
