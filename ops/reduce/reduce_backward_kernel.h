#pragma once

#include <lanefuse/core/execution_model/call/shipped_op.h>
#include <lanefuse/core/execution_model/row/execute_rows.h>
#include <lanefuse/ops/memory/any.h>
#include <lanefuse/ops/reduce/reduce_backward.h>

namespace lanefuse::detail {

/// Each element gets its share of the weights: 1 for an extreme, or its exponential.
struct ReduceBackward {
  static constexpr bool kFewKernels = true;
  WeighedReduceOp op;

  LF_FN void exec(auto& row, auto x, auto dy, auto dx) const {
    auto weights = row.keep(row.load(x) * (op == WeighedReduceOp::kMin ? -1.0F : 1.0F));
    const float top = row.max(weights);
    op == WeighedReduceOp::kLogsumexp ? row.update(weights, lanefuse::exp_neg_abs(weights - top))
                                      : row.update(weights, lanefuse::select(weights == top, 1.0F, 0.0F));
    row.store(dx, weights * (lanefuse::cast<float>(dy[0]) / row.sum(weights)));
  }
};

template <>
struct Definition<ReduceBackwardArgs> {
  template <TF kFusion, class T>
  static void launch(auto stream, const ReduceBackwardArgs& args) {
    execute_rows<kFusion>(stream, ReduceBackward{args.op}, read_as<T>(args.x),
                          PerRow{read_as<T>(with_unit_dims(args.dy, 1))}, write_as<T>(args.dx));
  }
};

}  // namespace lanefuse::detail
