#pragma once

#include <lanefuse/core/execution_model/execute_rows.h>
#include <lanefuse/core/execution_model/shipped_op.h>
#include <lanefuse/ops/memory/any.h>
#include <lanefuse/ops/moe/routing_checks.h>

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

struct PlainTopK {
  static constexpr RowKind kKind = RowKind::kSelecting;
  int top_k;
  Weighing weighing;

  LF_FN void exec(auto& row, auto logits, auto weights, auto ids) const {
    const auto all = row.keep(row.load(logits));
    auto best = row.top_k(all, top_k);
    best.store(ids, best.columns);
    weighing.store(row, all, best, best.values, best.greatest, weights);
  }
};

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

template <>
struct Definition<FusedTopKArgs> {
  static constexpr const char* kName = "fused_topk";

  static void check(const FusedTopKArgs& args) {
    check_routing(kName, args);
    const Dims winners{args.logits.shape()[0], args.top_k};
    check_view(kName, "weights", args.weights, winners, {DType::f32});
    check_view(kName, "ids", args.ids, winners, {DType::i32});
  }
  static auto views(const FusedTopKArgs& args) {
    return std::array{apart("logits", args.logits), apart("correction_bias", args.correction_bias),
                      apart("weights", args.weights), apart("ids", args.ids)};
  }
  static void dispatch(const FusedTopKArgs& args, const auto& with) {
    FloatTypes::dispatch(args.logits.dtype(), with);
  }
  template <TF kFusion, class T>
  static void launch(auto stream, const FusedTopKArgs& args, T /*type*/) {
    const Weighing weighing{args.scoring_func, args.renormalize};
    const auto logits = read_as<T>(args.logits);
    const PerRow weights{write_as<float>(args.weights)};
    const PerRow ids{write_as<int32_t>(args.ids)};
    const bool biased = args.correction_bias.is_given();
    if (!biased && args.top_groups == args.num_groups)
      return execute_rows<kFusion>(stream, PlainTopK{args.top_k, weighing}, logits, weights, ids);
    execute_rows<kFusion>(stream,
                          SteeredTopK{args.top_k, {args.num_groups, args.top_groups, biased}, weighing},
                          logits, read_if_given<float>(args.correction_bias), PerRow{logits}, weights, ids);
  }
};

}  // namespace lanefuse::detail
