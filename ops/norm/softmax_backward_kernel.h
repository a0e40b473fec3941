#pragma once

#include <lanefuse/ops/elementwise/channels.h>
#include <lanefuse/ops/norm/log_softmax_backward.h>
#include <lanefuse/ops/norm/parts.h>
#include <lanefuse/ops/norm/softmax_backward.h>

namespace lanefuse::detail {

/// One program for both, which halves the kernels.
struct SoftmaxBackward {
  bool is_log;

  LF_FN void exec(auto& row, auto saved, auto dy, auto dx) const {
    const auto values = row.keep(row.load(saved));
    const auto gradient = row.keep(row.load(dy));
    if (!is_log) return row.store(dx, values * (gradient - row.sum(values * gradient)));
    const auto scores = row.keep(lanefuse::exp_neg_abs(values - row.max(values)));
    const auto sums = row.sum(lanefuse::apply(Merge{}, scores, lanefuse::cast<float>(gradient)));
    row.store(dx, gradient - scores * (sums[1] / sums[0]));
  }
};

template <>
struct Definition<SoftmaxBackwardArgs> {
  template <TF kFusion, class T>
  static void launch(auto stream, const SoftmaxBackwardArgs& args) {
    execute_rows<kFusion>(stream, SoftmaxBackward{false}, read_as<T>(args.y), read_as<T>(args.dy),
                          write_as<T>(args.dx));
  }
};

template <>
struct Definition<LogSoftmaxBackwardArgs> {
  template <TF kFusion, class T>
  static void launch(auto stream, const LogSoftmaxBackwardArgs& args) {
    execute_rows<kFusion>(stream, SoftmaxBackward{true}, read_as<T>(args.x), read_as<T>(args.dy),
                          write_as<T>(args.dx));
  }
};

}  // namespace lanefuse::detail
