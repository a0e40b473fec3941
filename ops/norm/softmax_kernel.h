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
  static constexpr const char* kName = "softmax";

  static void check(const SoftmaxArgs& args) { NormChecks(kName, args.x).like_x("out", args.out); }
  static auto views(const SoftmaxArgs& args) {
    return std::array{sharable("x", args.x), sharable("out", args.out)};
  }
  static void dispatch(const SoftmaxArgs& args, const auto& with) {
    FloatTypes::dispatch(args.x.dtype(), with);
  }
  template <TF kFusion, class T>
  static void launch(auto stream, const SoftmaxArgs& args, T /*type*/) {
    execute_rows<kFusion>(stream, Softmax{}, read_as<T>(args.x), write_as<T>(args.out));
  }
};

}  // namespace lanefuse::detail
