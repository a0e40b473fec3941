#pragma once

#include <lanefuse/core/math/logarithms.h>
#include <lanefuse/ops/norm/log_softmax.h>
#include <lanefuse/ops/norm/parts.h>

namespace lanefuse::detail {

struct LogSoftmax {
  static LF_FN void exec(auto& row, auto x, auto out) {
    const auto logits = row.keep(row.load(x));
    const auto below_top = logits - row.max(logits);
    row.store(out, below_top - lanefuse::log(row.sum(lanefuse::exp_neg_abs(below_top))));
  }
};

template <>
struct Definition<LogSoftmaxArgs> {
  template <TF kFusion, class T>
  static void launch(auto stream, const LogSoftmaxArgs& args) {
    execute_rows<kFusion>(stream, LogSoftmax{}, read_as<T>(args.x), write_as<T>(args.out));
  }
};

}  // namespace lanefuse::detail
