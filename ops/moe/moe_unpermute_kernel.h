#pragma once

#include <lanefuse/core/execution_model/execute_rows.h>
#include <lanefuse/ops/memory/per_thread.h>
#include <lanefuse/ops/moe/indices.h>
#include <lanefuse/ops/moe/moe_unpermute.h>

namespace lanefuse::detail {

struct CombineExperts {
  static constexpr RowKind kKind = RowKind::kColumnwise;
  float scale;

  LF_FN void exec(auto& row, auto rows, auto fwd_idx, auto weights, auto out) const {
    const auto sum = row.sum_terms(weights.size, [&](int64_t k) {
      const int32_t source = fwd_idx[k];
      const float weight = weights[k];
      // A skipped pair's weight may be NaN.
      return row.load(rows[source]) * (rows.contains(source) ? weight : 0.0F);
    });
    row.store(out, sum * scale);
  }
};

template <AnyStream Stream>
void check(Stream stream, const MoeUnpermuteArgs& args) {
  constexpr const char* kOp = "moe_unpermute";
  FloatTypes::check(kOp, "rows", args.rows);
  check_rank(kOp, "rows", args.rows, 2, "[rows, hidden size]");
  check_dtype(kOp, "weights", args.weights, {DType::f32});
  check_rank(kOp, "weights", args.weights, 2, "[tokens, top_k]");
  check_view(kOp, "fwd_idx", args.fwd_idx, {args.weights.extent().elements()}, {DType::i32});
  check_view(kOp, "out", args.out, {args.weights.shape()[0], args.rows.shape()[1]}, {args.rows.dtype()});
  check_memory(
      kOp, stream,
      {{{"rows"}, args.rows}, {{"fwd_idx"}, args.fwd_idx}, {{"weights"}, args.weights}, {{"out"}, args.out}});
  check_indices(kOp, "fwd_idx", args.fwd_idx.as<int32_t>(), args.rows.shape()[0]);
}

template <TF kFusion, AnyStream Stream>
void run(Stream stream, const MoeUnpermuteArgs& args) {
  check(stream, args);
  const auto fwd_idx = by_token(args.fwd_idx.as<int32_t>(), args.weights.shape());
  FloatTypes::dispatch(args.rows.dtype(), [&]<class T>(T) {
    execute_rows<kFusion>(stream, CombineExperts{args.routed_scaling_factor},
                          Table{PerThreadRead{args.rows.as<T>()}}, PerRow{PerThreadRead{fwd_idx}},
                          PerRow{PerThreadRead{args.weights.as<float>()}}, PerThreadWrite{args.out.as<T>()});
  });
}

}  // namespace lanefuse::detail
