#pragma once

#include <lanefuse/core/execution_model/call/shipped_op.h>
#include <lanefuse/core/execution_model/row/execute_rows.h>
#include <lanefuse/ops/logits/cross_entropy_backward.h>
#include <lanefuse/ops/memory/any.h>

namespace lanefuse::detail {

struct CrossEntropyBackward {
  static constexpr bool kFewKernels = true;
  int64_t ignore_index;
  float smoothing;

  /// The label's weight is apart from the others', since its probability less 1 would cancel.
  struct OthersAndOwn {
    template <NoPixel V>
    [[nodiscard]] LF_FN Pixel<V, 2> exec(V below_top, auto is_label) const {
      const V weight = QuickExp{}.exec(below_top);
      return {lanefuse::select(is_label, 0.0F, weight), lanefuse::select(is_label, weight, 0.0F)};
    }
  };

  LF_FN void exec(auto& row, auto x, auto labels, auto dlosses, auto dx) const {
    const int64_t label = labels[0];
    if (label == ignore_index) return row.store(dx, 0.0F);
    if (!is_below(label, row.length())) return row.store(dx, +kNan);
    const auto logits = row.keep(row.load(x));
    const auto below_top = logits - row.max(logits);
    const auto is_label = row.columns() == static_cast<int32_t>(label);
    const auto weights = row.sum(lanefuse::apply(OthersAndOwn{}, below_top, is_label));
    const float gradient = dlosses[0];
    const float factor = gradient / (weights[0] + weights[1]);
    const float spread = gradient * smoothing / static_cast<float>(row.length());
    row.store(dx, lanefuse::select(is_label, gradient * smoothing - spread - weights[0] * factor,
                                   lanefuse::fma(lanefuse::exp_neg_abs(below_top), factor, -spread)));
  }
};

template <>
struct Definition<CrossEntropyBackwardArgs> {
  static void check(const CrossEntropyBackwardArgs& args) {
    if (args.logits.extent().width > INT32_MAX)
      refuse(name_of(args), "logits must have fewer than 2^31 classes, but has shape ", args.logits.shape());
  }

  template <TF kFusion, class T>
  static void launch(auto stream, const CrossEntropyBackwardArgs& args) {
    check_values(name_of(args), "labels", args.labels,
                 {0, args.logits.extent().width - 1, args.ignore_index});
    execute_rows<kFusion>(stream, CrossEntropyBackward{args.ignore_index, args.label_smoothing},
                          read_as<T>(args.logits), PerRow{read_indices(with_unit_dims(args.labels, 1))},
                          PerRow{read_as<float>(with_unit_dims(args.dlosses, 1))}, write_as<T>(args.dlogits));
  }
};

}  // namespace lanefuse::detail
