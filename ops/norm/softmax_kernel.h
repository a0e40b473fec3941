#pragma once

#include <lanefuse/ops/norm/parts.h>
#include <lanefuse/ops/norm/softmax.h>

namespace lanefuse::detail {

struct Softmax {
  static LF_FN void exec(auto& row, auto x, auto out) {
    const auto logits = row.keep(row.load(x));
    const auto scores = row.keep(lanefuse::exp_neg_abs(logits - row.max(logits)));
    row.store(out, scores * (1.0F / row.sum(scores)));
  }
};

template <>
struct Definition<SoftmaxArgs> {
  template <TF kFusion, class T>
  static void launch(auto stream, const SoftmaxArgs& args) {
    execute_rows<kFusion>(stream, Softmax{}, read_as<T>(args.x), write_as<T>(args.out));
  }
};

}  // namespace lanefuse::detail
