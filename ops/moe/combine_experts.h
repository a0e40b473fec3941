#pragma once

#include <lanefuse/core/execution_model/row/execute_rows.h>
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
      return row.load(rows[source]) * (rows.contains(source) ? weight : source == kSkipped ? 0.0F : kNan);
    });
    shared ? row.store(out, sum * scale + row.load(shared)) : row.store(out, sum * scale);
  }
};

/// moe_unpermute from rows of one type to tokens of another.
template <TF kFusion, class Row, class T>
void combine_experts(auto stream, const MoeUnpermuteArgs& args) {
  const auto fwd_idx = by_token(args.fwd_idx.as<int32_t>(), args.weights.shape());
  execute_rows<kFusion>(stream, CombineExperts{args.routed_scaling_factor}, Table{read_as<Row>(args.rows)},
                        PerRow{PerThreadRead{fwd_idx}}, PerRow{read_as<float>(args.weights)},
                        read_if_given<T>(args.shared_output), write_as<T>(args.out));
}

}  // namespace lanefuse::detail
