#pragma once

#include <lanefuse/core/execution_model/call/shipped_op.h>
#include <lanefuse/core/execution_model/row/execute_rows.h>
#include <lanefuse/core/execution_model/transform/execute_operations.h>
#include <lanefuse/ops/memory/any.h>
#include <lanefuse/ops/memory/fill.h>
#include <lanefuse/ops/moe/fused_topk_backward.h>
#include <lanefuse/ops/moe/indices.h>
#include <lanefuse/ops/moe/moe_unpermute_backward.h>
#include <lanefuse/ops/moe/weighing.h>

namespace lanefuse::detail {

struct TopKBackward {
  static constexpr RowKind kKind = RowKind::kSelecting;
  Weighing weighing;

  template <class Floats>
  LF_FN void exec(auto& row, auto logits, Floats weights, auto ids, Floats dweights, auto dlogits) const {
    float mean = 0.0F;  // Of the gradients, by weight.
    for (int64_t k = 0; k < weights.size; ++k) {
      if (!is_below(ids[k], row.length())) return row.store(dlogits, +kNan);
      mean = lanefuse::fma(weights[k], dweights[k], mean);
    }
    const auto all = row.keep(row.load(logits));
    // The gradient of the logarithm of each chosen score.
    const auto chosen = row.sum_terms(weights.size, [&](int64_t k) {
      return lanefuse::select(row.columns() == ids[k],
                              weights[k] * (dweights[k] - (weighing.renormalize ? mean : 0.0F)), 0.0F);
    });
    if (weighing.scoring_func == ScoringFunc::kSigmoid)
      return row.store(dlogits, chosen * lanefuse::sigmoid(-all));
    if (weighing.renormalize) return row.store(dlogits, chosen);
    const auto scores = row.keep(lanefuse::apply(SoftmaxNumerator{row.max(all)}, lanefuse::cast<float>(all)));
    row.store(dlogits, chosen - scores * (mean / row.sum(scores)));
  }
};

/// A row gathers from the tokens that used it, so that none is written twice.
struct GradientOfRows {
  static constexpr RowKind kKind = RowKind::kColumnwise;
  float scale;
  View<const float> weights;

  template <class Places>
  LF_FN void exec(auto& row, auto dy, Places bounds, Places pairs, auto fwd_idx, auto drows) const {
    const int64_t first = bounds[0];
    const int64_t end = bounds[1];
    if (first < 0 || end < first || end > pairs.size) return row.store(drows, +kNan);
    const auto sum = row.sum_terms(end - first, [&](int64_t i) {
      const int64_t pair = pairs[first + i];
      const bool is_own = fwd_idx.contains(pair) && fwd_idx[pair] == row.index();
      const int64_t top_k = weights.extent().width;
      return row.load(dy[pair / top_k]) * (is_own ? weights[{pair % top_k, pair / top_k}] : +kNan);
    });
    row.store(drows, sum * scale);
  }
};

/// A row is a token.
struct GradientOfWeights {
  static constexpr bool kFewKernels = true;
  float scale;

  LF_FN void exec(auto& row, auto dy, auto rows, auto fwd_idx, auto dweights) const {
    const auto gradient = row.keep(row.load(dy));
    for (int64_t k = 0; k < dweights.size; ++k) {
      const int32_t source = fwd_idx[k];
      const float product = row.sum(gradient * row.load(rows[source])) * scale;
      row.store_at(dweights, k, rows.contains(source) ? product : source == kSkipped ? 0.0F : +kNan);
    }
  }
};

template <>
struct Definition<FusedTopKBackwardArgs> {
  static void check(const FusedTopKBackwardArgs& args) {
    if (args.logits.extent().width > kMaxSelectionLength)
      refuse(name_of(args), "logits may have at most ", kMaxSelectionLength, " experts, but has shape ",
             args.logits.shape());
  }

  template <TF kFusion, class T>
  static void launch(auto stream, const FusedTopKBackwardArgs& args) {
    check_values(name_of(args), "ids", args.ids, {0, args.logits.extent().width - 1});
    execute_rows<kFusion>(stream, TopKBackward{{args.scoring_func, args.renormalize}},
                          read_as<T>(args.logits), PerRow{read_as<float>(args.weights)},
                          PerRow{read_as<int32_t>(args.ids)}, PerRow{read_as<float>(args.dweights)},
                          write_as<T>(args.dlogits));
  }
};

template <>
struct Definition<MoeUnpermuteBackwardArgs> {
  template <TF kFusion, class T>
  static void launch(auto stream, const MoeUnpermuteBackwardArgs& args) {
    const int64_t rows = args.rows.shape()[0];
    const int64_t pairs = args.pairs.shape()[0];
    check_indices(name_of(args), "fwd_idx", args.fwd_idx, rows);
    check_values(name_of(args), "pairs", args.pairs, {0, pairs - 1});
    check_values(name_of(args), "starts", args.starts, {0, pairs});
    const float scale = args.routed_scaling_factor;
    if (args.rows.extent().width == 0)  // No row would be visited.
      return execute_operations<TF::DISABLED>(stream, ZerosRead{args.dweights.extent()},
                                              write_as<float>(args.dweights));
    const View<const int64_t> starts = args.starts.as<int64_t>();
    const View<const int64_t> bounds(starts.data(), {rows, 2}, {starts.strides()[0], starts.strides()[0]},
                                     starts.device());
    const View<const int32_t> fwd_idx = args.fwd_idx.as<int32_t>();
    execute_rows<kFusion>(stream, GradientOfRows{scale, args.weights.as<float>()}, Table{read_as<T>(args.dy)},
                          PerRow{PerThreadRead{bounds}},
                          PerRow{PerThreadRead{args.pairs.as<int64_t>().reshape({1, pairs})}},
                          PerRow{PerThreadRead{fwd_idx.reshape({1, pairs})}}, write_as<T>(args.drows));
    execute_rows<kFusion>(stream, GradientOfWeights{scale}, read_as<T>(args.dy), Table{read_as<T>(args.rows)},
                          PerRow{PerThreadRead{by_token(fwd_idx, args.weights.shape())}},
                          PerRow{write_as<float>(args.dweights)});
  }
};

}  // namespace lanefuse::detail
