#pragma once

#include <lanefuse/core/execution_model/call/shipped_op.h>
#include <lanefuse/ops/moe/combine_experts.h>
#include <lanefuse/ops/moe/moe_unpermute.h>

namespace lanefuse::detail {

template <>
struct Definition<MoeUnpermuteArgs> {
  template <TF kFusion, class T>
  static void launch(auto stream, const MoeUnpermuteArgs& args) {
    check_indices(name_of(args), "fwd_idx", args.fwd_idx.as<int32_t>(), args.rows.shape()[0]);
    combine_experts<kFusion, T, T>(stream, args);
  }
};

}  // namespace lanefuse::detail
