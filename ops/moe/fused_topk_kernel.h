#pragma once

#include <lanefuse/core/execution_model/execute_rows.h>
#include <lanefuse/core/execution_model/shipped_op.h>
#include <lanefuse/ops/memory/per_thread.h>
#include <lanefuse/ops/moe/fused_topk.h>

namespace lanefuse::detail {

/// A softmax score before its division. It is finite for infinite and NaN logits too, so that one bad token
/// still gets usable weights.
struct SoftmaxNumerator {
  float top;

  template <class V>
  [[nodiscard]] LF_FN V exec(V logit) const {
    logit = lanefuse::select(lanefuse::is_nan(logit), -kInfinity, logit);
    return lanefuse::exp(lanefuse::select(logit == top, 0.0F, logit - top));
  }
};

struct FusedTopK {
  static constexpr RowKind kKind = RowKind::kSelecting;
  int top_k;
  ScoringFunc scoring_func;
  bool renormalize;

  LF_FN void exec(auto& row, auto logits, auto weights, auto ids) const {
    const auto all = row.keep(row.load(logits));
    auto best = row.top_k(all, top_k);
    best.store(ids, best.columns);
    if (scoring_func == ScoringFunc::kSoftmax) {
      const SoftmaxNumerator numerator{best.greatest};
      const auto scores = best.keep(lanefuse::apply(numerator, best.values));
      best.store(weights,
                 scores / (renormalize ? best.sum(scores) : row.sum(lanefuse::apply(numerator, all))));
    } else {
      const auto scores = best.keep(lanefuse::sigmoid(best.values));
      const float total = renormalize ? best.sum(scores) : 1.0F;
      best.store(weights, lanefuse::select(total == 0.0F, 1.0F / static_cast<float>(top_k), scores / total));
    }
  }
};

template <>
struct Definition<FusedTopKArgs> {
  static constexpr const char* kName = "fused_topk";

  static void check(const FusedTopKArgs& args) {
    FloatTypes::check(kName, "logits", args.logits);
    check_rank(kName, "logits", args.logits, 2, "[tokens, experts]");
    const int64_t experts = args.logits.shape()[1];
    if (experts > kMaxSelectionLength) {
      refuse(kName, "logits may have at most ", kMaxSelectionLength, " experts, but has shape ",
             args.logits.shape());
    }
    if (args.top_k < 1 || args.top_k > kMaxSelected || args.top_k > experts) {
      refuse(kName, "top_k must be from 1 to ", kMaxSelected, " and at most the ", experts,
             " experts, but is ", args.top_k);
    }
    const Dims winners{args.logits.shape()[0], args.top_k};
    check_view(kName, "weights", args.weights, winners, {DType::f32});
    check_view(kName, "ids", args.ids, winners, {DType::i32});
  }
  static auto views(const FusedTopKArgs& args) {
    return std::array{apart("logits", args.logits), apart("weights", args.weights), apart("ids", args.ids)};
  }
  static void dispatch(const FusedTopKArgs& args, const auto& with) {
    FloatTypes::dispatch(args.logits.dtype(), with);
  }
  template <TF kFusion, class T>
  static void launch(auto stream, const FusedTopKArgs& args, T /*type*/) {
    execute_rows<kFusion>(stream, FusedTopK{args.top_k, args.scoring_func, args.renormalize},
                          PerThreadRead{args.logits.as<T>()},
                          PerRow{PerThreadWrite{args.weights.as<float>()}},
                          PerRow{PerThreadWrite{args.ids.as<int32_t>()}});
  }
};

}  // namespace lanefuse::detail
