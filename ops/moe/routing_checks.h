#pragma once

#include <lanefuse/core/data/checks.h>
#include <lanefuse/core/execution_model/row.h>
#include <lanefuse/ops/moe/fused_topk.h>

namespace lanefuse::detail {

/// The logits and options that fused_topk and fused_moe both take.
void check_routing(const char* op, const auto& args) {
  FloatTypes::check(op, "logits", args.logits);
  check_rank(op, "logits", args.logits, 2, "[tokens, experts]");
  const int64_t experts = args.logits.shape()[1];
  if (experts > kMaxSelectionLength) {
    refuse(op, "logits may have at most ", kMaxSelectionLength, " experts, but has shape ",
           args.logits.shape());
  }
  if (args.top_k < 1 || args.top_k > kMaxSelected || args.top_k > experts) {
    refuse(op, "top_k must be from 1 to ", kMaxSelected, " and at most the ", experts, " experts, but is ",
           args.top_k);
  }
  if (args.correction_bias.is_given())
    check_view(op, "correction_bias", args.correction_bias, {experts}, {DType::f32});
  if (args.num_groups < 1 || experts % args.num_groups != 0)
    refuse(op, "num_groups must be a divisor of the ", experts, " experts, but is ", args.num_groups);
  if (args.top_groups < 1 || args.top_groups > args.num_groups)
    refuse(op, "top_groups must be from 1 to num_groups = ", args.num_groups, ", but is ", args.top_groups);
  if (experts / args.num_groups * args.top_groups < args.top_k) {
    refuse(op, "top_groups = ", args.top_groups, " groups of ", experts / args.num_groups,
           " experts can't supply top_k = ", args.top_k);
  }
}

}  // namespace lanefuse::detail
