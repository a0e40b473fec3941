#pragma once

#include <lanefuse/core/execution_model/execute_rows.h>
#include <lanefuse/core/execution_model/shipped_op.h>
#include <lanefuse/ops/memory/any.h>
#include <lanefuse/ops/moe/indices.h>
#include <lanefuse/ops/moe/moe_unpermute.h>

namespace lanefuse::detail {

struct CombineExperts {
  static constexpr RowKind kKind = RowKind::kColumnwise;
  float scale;

  LF_FN void exec(auto& row, auto rows, auto fwd_idx, auto weights, auto shared, auto out) const {
    const auto sum = row.sum_terms(weights.size, [&](int64_t k) {
      const int32_t source = fwd_idx[k];
      const float weight = weights[k];
      // A skipped pair's weight may be NaN.
      return row.load(rows[source]) * (rows.contains(source) ? weight : 0.0F);
    });
    shared ? row.store(out, sum * scale + row.load(shared)) : row.store(out, sum * scale);
  }
};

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
    const auto fwd_idx = by_token(args.fwd_idx.as<int32_t>(), args.weights.shape());
    execute_rows<kFusion>(stream, CombineExperts{args.routed_scaling_factor},
                          Table{PerThreadRead{args.rows.as<T>()}}, PerRow{PerThreadRead{fwd_idx}},
                          PerRow{PerThreadRead{args.weights.as<float>()}},
                          read_if_given<T>(args.shared_output), PerThreadWrite{args.out.as<T>()});
  }
};

}  // namespace lanefuse::detail
