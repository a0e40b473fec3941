#pragma once

#include <lanefuse/core/execution_model/call/shipped_op.h>
#include <lanefuse/core/execution_model/row/execute_rows.h>
#include <lanefuse/ops/memory/any.h>
#include <lanefuse/ops/moe/fused_topk.h>
#include <lanefuse/ops/moe/routing_checks.h>
#include <lanefuse/ops/moe/steered_topk.h>

namespace lanefuse::detail {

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

template <>
struct Definition<FusedTopKArgs> {
  static void check(const FusedTopKArgs& args) { check_routing(args); }

  template <TF kFusion, class T>
  static void launch(auto stream, const FusedTopKArgs& args) {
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
