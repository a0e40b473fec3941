#pragma once

#include <lanefuse/core/execution_model/shipped_op.h>
#include <lanefuse/ops/moe/combine_experts.h>
#include <lanefuse/ops/moe/moe_unpermute.h>

namespace lanefuse::detail {

template <>
struct Definition<MoeUnpermuteArgs> {
  static constexpr const char* kName = "moe_unpermute";

  static void check(const MoeUnpermuteArgs& args) {
    FloatTypes::check(kName, "rows", args.rows);
    check_rank(kName, "rows", args.rows, 2, "[rows, hidden size]");
    check_dtype(kName, "weights", args.weights, {DType::f32});
    check_rank(kName, "weights", args.weights, 2, "[tokens, top_k]");
    check_view(kName, "fwd_idx", args.fwd_idx, {args.weights.extent().elements()}, {DType::i32});
    check_view(kName, "out", args.out, {args.weights.shape()[0], args.rows.shape()[1]}, {args.rows.dtype()});
    if (args.shared_output.is_given())
      check_view(kName, "shared_output", args.shared_output, args.out.shape(), {args.rows.dtype()});
  }
  static auto views(const MoeUnpermuteArgs& args) {
    return std::array{apart("rows", args.rows), apart("fwd_idx", args.fwd_idx),
                      apart("weights", args.weights), sharable("shared_output", args.shared_output),
                      sharable("out", args.out)};
  }
  static void dispatch(const MoeUnpermuteArgs& args, const auto& with) {
    FloatTypes::dispatch(args.rows.dtype(), with);
  }
  template <TF kFusion, class T>
  static void launch(auto stream, const MoeUnpermuteArgs& args, T /*type*/) {
    check_indices(kName, "fwd_idx", args.fwd_idx.as<int32_t>(), args.rows.shape()[0]);
    combine_experts<kFusion, T, T>(stream, args, PerThreadRead{args.weights.as<float>()});
  }
};

}  // namespace lanefuse::detail
