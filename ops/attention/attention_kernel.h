#pragma once

#include <lanefuse/core/execution_model/attention/execute_attention.h>
#include <lanefuse/core/execution_model/call/shipped_op.h>
#include <lanefuse/ops/attention/attention.h>

namespace lanefuse::detail {

template <>
struct Definition<AttentionArgs> {
  static void check(const AttentionArgs& args) { check_attention(name_of(args), args); }

  static size_t scratch_bytes(const AttentionArgs& args) { return attention_sizes(args).scratch_bytes(); }

  template <TF kFusion, class T>
  static void launch(auto stream, const AttentionArgs& args) {
    const Attention<T> call{args.q.as<T>(), args.k.as<T>(), args.v.as<T>(),  args.out.as<T>(),
                            args.causal,    args.scale,     args.window,     args.softcap,
                            args.sinks,     args.lengths,   args.page_table, args.query_starts,
                            args.key_starts};
    run_attention<kFusion>(name_of(args), stream, args.scratch, call);
  }
};

}  // namespace lanefuse::detail
