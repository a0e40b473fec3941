#pragma once

#include <lanefuse/core/execution_model/call/spec.h>
#include <lanefuse/core/execution_model/scratch_sizes.h>

namespace lanefuse::detail {

/// How the logits and the options of fused_topk and fused_moe must fit each other.
void check_routing(const auto& args) {
  const char* const op = name_of(args);
  const int64_t experts = args.logits.shape()[1];
  if (experts > kMaxSelectionLength) {
    refuse(op, "logits may have at most ", kMaxSelectionLength, " experts, but has shape ",
           args.logits.shape());
  }
  if (args.top_k > experts)
    refuse(op, "top_k must be at most the ", experts, " experts, but is ", args.top_k);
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
