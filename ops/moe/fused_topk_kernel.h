#pragma once

#include <lanefuse/core/execution_model/execute_rows.h>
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

template <AnyStream Stream>
void check(Stream stream, const FusedTopKArgs& args) {
  constexpr const char* kOp = "fused_topk";
  FloatTypes::check(kOp, "logits", args.logits);
  check_rank(kOp, "logits", args.logits, 2, "[tokens, experts]");
  const int64_t experts = args.logits.shape()[1];
  if (experts > kMaxSelectionLength) {
    refuse(kOp, "logits may have at most ", kMaxSelectionLength, " experts, but has shape ",
           args.logits.shape());
  }
  if (args.top_k < 1 || args.top_k > kMaxSelected || args.top_k > experts) {
    refuse(kOp, "top_k must be from 1 to ", kMaxSelected, " and at most the ", experts, " experts, but is ",
           args.top_k);
  }
  const Dims winners{args.logits.shape()[0], args.top_k};
  check_view(kOp, "weights", args.weights, winners, {DType::f32});
  check_view(kOp, "ids", args.ids, winners, {DType::i32});
  check_memory(kOp, stream, {{{"logits"}, args.logits}, {{"weights"}, args.weights}, {{"ids"}, args.ids}});
}

template <TF kFusion, AnyStream Stream>
void run(Stream stream, const FusedTopKArgs& args) {
  check(stream, args);
  FloatTypes::dispatch(args.logits.dtype(), [&]<class T>(T) {
    execute_rows<kFusion>(stream, FusedTopK{args.top_k, args.scoring_func, args.renormalize},
                          PerThreadRead{args.logits.as<T>()},
                          PerRow{PerThreadWrite{args.weights.as<float>()}},
                          PerRow{PerThreadWrite{args.ids.as<int32_t>()}});
  });
}

}  // namespace lanefuse::detail
