#pragma once

#include <lanefuse/core/execution_model/call/shipped_op.h>
#include <lanefuse/core/execution_model/row/execute_rows.h>
#include <lanefuse/ops/elementwise/channels.h>
#include <lanefuse/ops/logits/cross_entropy_backward.h>
#include <lanefuse/ops/logits/cross_entropy_chunk_backward.h>
#include <lanefuse/ops/memory/any.h>

namespace lanefuse::detail {

struct CrossEntropyBackward {
  static constexpr bool kFewKernels = true;
  int64_t ignore_index;
  float smoothing;

  /// A masked logit's is 0.
  struct Weight {
    template <NoPixel V>
    [[nodiscard]] LF_FN V exec(V below_top) const {
      return lanefuse::select(below_top < -86.0F, 0.0F, QuickExp{}.exec(below_top));
    }
  };

  LF_FN void exec(auto& row, auto x, auto labels, auto dlosses, auto dx) const {
    const int64_t label = labels[0];
    if (label == ignore_index) return row.store(dx, 0.0F);
    if (!is_below(label, row.length())) return row.store(dx, +kNan);
    const auto logits = row.keep(row.load(x));
    const auto all = row.keep(lanefuse::apply(Weight{}, logits - row.max(logits)));
    const auto is_label = row.columns() == static_cast<int32_t>(label);
    // The label's weight is apart from the others', since its probability less 1 would cancel.
    const auto weights = row.sum(lanefuse::apply(Merge{}, lanefuse::select(is_label, 0.0F, all),
                                                 lanefuse::select(is_label, all, 0.0F)));
    const float gradient = dlosses[0];
    const float factor = gradient / (weights[0] + weights[1]);
    const float spread = gradient * smoothing / static_cast<float>(row.length());
    row.store(dx, lanefuse::select(is_label, gradient * smoothing - spread - weights[0] * factor,
                                   lanefuse::fma(all, factor, -spread)));
  }
};

struct CrossEntropyChunkBackward {
  static constexpr RowKind kKind = RowKind::kColumnwise;
  int32_t first_class;
  int32_t classes;
  int64_t ignore_index;
  float smoothing;

  LF_FN void exec(auto& row, auto x, auto logsumexps, auto labels, auto dlosses, auto dx) const {
    const int64_t label = labels[0];
    if (label == ignore_index) return row.store(dx, 0.0F);
    const float gradient = is_below(label, classes) ? dlosses[0] : kNan;
    const float spread = smoothing / static_cast<float>(classes);
    const auto is_label = row.columns() == static_cast<int32_t>(label - first_class);
    row.store(dx, (lanefuse::exp(row.load(x) - logsumexps[0]) -
                   lanefuse::select(is_label, 1.0F - smoothing + spread, spread)) *
                      gradient);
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

template <>
struct Definition<CrossEntropyChunkBackwardArgs> {
  static void check(const CrossEntropyChunkBackwardArgs& args) {
    if (args.first_class + args.logits.extent().width > args.classes) {
      refuse(name_of(args), "logits of shape ", args.logits.shape(), " from first_class ", args.first_class,
             " on must lie among the ", args.classes, " classes");
    }
  }

  template <TF kFusion, class T>
  static void launch(auto stream, const CrossEntropyChunkBackwardArgs& args) {
    check_values(name_of(args), "labels", args.labels, {0, args.classes - 1, args.ignore_index});
    execute_rows<kFusion>(
        stream,
        CrossEntropyChunkBackward{args.first_class, args.classes, args.ignore_index, args.label_smoothing},
        read_as<float>(args.logits), PerRow{read_as<float>(with_unit_dims(args.logsumexps, 1))},
        PerRow{read_as<int64_t>(with_unit_dims(args.labels, 1))},
        PerRow{read_as<float>(with_unit_dims(args.dlosses, 1))}, write_as<T>(args.dlogits));
  }
};

}  // namespace lanefuse::detail
