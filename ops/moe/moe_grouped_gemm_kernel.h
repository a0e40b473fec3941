#pragma once

#include <lanefuse/core/execution_model/execute_grouped_gemm.h>
#include <lanefuse/core/execution_model/shipped_op.h>
#include <lanefuse/ops/memory/any.h>
#include <lanefuse/ops/moe/moe_grouped_gemm.h>

namespace lanefuse::detail {

/// The product alone, rounded to Out.
template <TF kFusion, class Out, class T>
void project(auto stream, const GroupedGemm<T>& gemm, const AnyView& out) {
  execute_grouped_gemm<kFusion>(stream, gemm, Cast<Out>{}, write_as<Out>(out));
}

template <>
struct Definition<MoeGroupedGemmArgs> {
  static constexpr const char* kName = "moe_grouped_gemm";

  static void check(const MoeGroupedGemmArgs& args) {
    FloatTypes::check(kName, "rows", args.rows);
    check_rank(kName, "rows", args.rows, 2, "[rows, k]");
    check_gemm_lengths(kName, "rows", args.rows);
    check_dtype(kName, "weights", args.weights, {args.rows.dtype()});
    check_gemm_weights(kName, "weights", args.weights, "[experts, n, k]");
    const int64_t experts = args.weights.shape()[0];
    const int64_t width = args.weights.shape()[1];
    check_view(kName, "weights", args.weights, {experts, width, args.rows.shape()[1]}, {args.rows.dtype()});
    check_view(kName, "true_sizes", args.true_sizes, {experts}, {DType::i32});
    check_view(kName, "true_offsets", args.true_offsets, {experts}, {DType::i32});
    check_view(kName, "out", args.out, {args.rows.shape()[0], width}, {args.rows.dtype()});
  }
  static auto views(const MoeGroupedGemmArgs& args) {
    return std::array{apart("rows", args.rows), apart("weights", args.weights),
                      apart("true_sizes", args.true_sizes), apart("true_offsets", args.true_offsets),
                      apart("out", args.out)};
  }
  static void dispatch(const MoeGroupedGemmArgs& args, const auto& with) {
    FloatTypes::dispatch(args.rows.dtype(), with);
  }
  template <TF kFusion, class T>
  static void launch(auto stream, const MoeGroupedGemmArgs& args, T /*type*/) {
    const GroupedGemm<T> gemm{.rows = args.rows.as<T>(),
                              .weights = args.weights.as<T>(),
                              .sizes = args.true_sizes.as<int32_t>(),
                              .offsets = args.true_offsets.as<int32_t>(),
                              .zeroes_other_rows = true,
                              .checks_groups = true};
    if (stream.device() == Device::cpu())
      check_groups(kName, "true_", row_groups_of(gemm, args.rows.shape()[0]));
    project<kFusion, T>(stream, gemm, args.out);
  }
};

}  // namespace lanefuse::detail
