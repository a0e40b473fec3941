#pragma once

#include <lanefuse/core/math/functions.h>
#include <lanefuse/ops/moe/options.h>

namespace lanefuse::detail {

/// A softmax score before its division. Infinite logits that tie for the top share the weight.
struct SoftmaxNumerator {
  float top;

  template <class V>
  [[nodiscard]] LF_FN V exec(V logit) const {
    return lanefuse::exp(lanefuse::select(logit == top, 0.0F, logit - top));
  }
};

/// Turns the winners' logits into their weights. A NaN always wins, and then makes them all NaN.
struct Weighing {
  ScoringFunc scoring_func;
  bool renormalize;

  /// `top` is the greatest of the logits that a softmax divides by.
  LF_FN void store(auto& row, const auto& all, auto& best, const auto& logits, float top,
                   const auto& weights) const {
    const float one = lanefuse::is_nan(best.greatest) ? kNan : 1.0F;
    if (scoring_func == ScoringFunc::kSoftmax) {
      const SoftmaxNumerator numerator{top * one};
      const auto scores = best.keep(lanefuse::apply(numerator, logits));
      best.store(weights,
                 scores / (renormalize ? best.sum(scores) : row.sum(lanefuse::apply(numerator, all))));
    } else {
      const auto scores = best.keep(lanefuse::sigmoid(logits) * one);
      const float total = renormalize ? best.sum(scores) : 1.0F;
      best.store(weights,
                 lanefuse::select(total == 0.0F, 1.0F / static_cast<float>(best.length()), scores / total));
    }
  }
};

}  // namespace lanefuse::detail
