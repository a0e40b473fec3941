#pragma once

#include <lanefuse/core/execution_model/row/row.h>
#include <lanefuse/ops/moe/weighing.h>

namespace lanefuse::detail {

template <class Entries>
struct LogitOf {
  static constexpr bool kLaneByLane = true;
  const Entries* logits;

  [[nodiscard]] LF_FN float exec(int32_t expert) const { return widened((*logits)[expert]); }
};

/// With a bias or groups. It has a kernel of its own, as it scores every expert where PlainTopK scores K.
struct SteeredTopK {
  static constexpr RowKind kKind = RowKind::kSelecting;
  int top_k;
  BestRuns groups;
  Weighing weighing;

  LF_FN void exec(auto& row, auto logits, auto bias, auto by_expert, auto weights, auto ids) const {
    const auto all = row.keep(row.load(logits));
    const bool is_softmax = weighing.scoring_func == ScoringFunc::kSoftmax;
    const float top = is_softmax ? row.max(all) : 0.0F;
    const auto merits = merits_of(row, all, top, bias);
    auto best = row.top_k(merits, top_k, groups);
    best.store(ids, best.columns);
    const auto chosen = best.keep(lanefuse::apply(LogitOf<decltype(by_expert)>{&by_expert}, best.columns));
    // A bias may choose experts whose scores all underflow beside the top one.
    weighing.store(row, all, best, chosen, is_softmax && weighing.renormalize ? best.max(chosen) : top,
                   weights);
  }

  /// What the experts are chosen by.
  LF_FN auto merits_of(auto& row, const auto& all, float top, const auto& bias) const {
    if (!bias) return row.keep(lanefuse::cast<float>(all));
    if (weighing.scoring_func == ScoringFunc::kSigmoid)
      return row.keep(lanefuse::sigmoid(all) + row.load(bias));
    const auto numerators = row.keep(lanefuse::apply(SoftmaxNumerator{top}, all));
    return row.keep(numerators * (1.0F / row.sum(numerators)) + row.load(bias));
  }
};

}  // namespace lanefuse::detail
