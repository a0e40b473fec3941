#pragma once

#include <lanefuse/core/data/scratch_parts.h>
#include <lanefuse/core/execution_model/call/shipped_op.h>
#include <lanefuse/core/execution_model/reduce/execute_reduce.h>
#include <lanefuse/core/math/logarithms.h>
#include <lanefuse/core/math/split_sum.h>
#include <lanefuse/ops/logits/cross_entropy.h>
#include <lanefuse/ops/memory/any.h>

namespace lanefuse::detail {

/// All that the loss needs of a piece of a row: its greatest logit, and how far the others lie below that,
/// as a sum of exponentials and as a share of the row's mean.
using PieceOfLogits = Pixel<float, 3>;

struct MeasurePieces {
  static constexpr RowKind kKind = RowKind::kPieces;
  bool smooths;

  LF_FN void exec(auto& row, auto x, auto pieces) const {
    const auto logits = row.keep(row.load(x));
    const float top = row.max(logits);
    const auto below = logits - (top == -kInfinity ? 0.0F : top);  // A mask may hide a whole piece.
    const float weight = row.sum(lanefuse::apply(QuickExp{}, below));
    const float drop = smooths ? row.sum(below * (-1.0F / static_cast<float>(row.length()))) : 0.0F;
    row.store_at(pieces, row.position().x / kPieceLength, PieceOfLogits{top, weight, drop});
  }
};

/// A row is that of a token's pieces. It gives the loss, and 1 if that counts.
struct LossOfPieces {
  int64_t ignore_index;
  float smoothing;

  LF_FN void exec(auto& row, auto pieces, auto logits, auto labels, auto losses, auto counts) const {
    const int64_t label = labels[0];
    row.store_at(counts, 0, label == ignore_index ? 0.0F : 1.0F);
    if (label == ignore_index) return row.store_at(losses, 0, 0.0F);
    const auto all = row.keep(row.load(pieces));
    const auto part = [&](int channel) { return lanefuse::apply(PickChannel{channel}, all); };
    const float top = row.max(part(0));
    const float log_weight = lanefuse::log(row.sum(part(1) * lanefuse::exp_neg_abs(part(0) - top)));
    float loss = top - lanefuse::cast<float>(logits[label]) + log_weight;
    if (smoothing > 0.0F) {
      const auto classes = static_cast<float>(logits.size);
      const auto last_length = static_cast<float>(logits.size - (row.length() - 1) * kPieceLength);
      const auto lengths =
          lanefuse::select(row.columns() == row.length() - 1, last_length, float{kPieceLength});
      const float of_all = row.sum((top - part(0)) * (lengths / classes) + part(2)) + log_weight;
      loss = (1.0F - smoothing) * loss + smoothing * of_all;
    }
    row.store_at(losses, 0, logits.contains(label) ? loss : +kNan);
  }
};

/// Of (the two parts of a Split, count). A label that a mask hides has a loss near the greatest float.
struct TotalLoss : Sum<Pixel<float, 3>> {
  bool is_mean;

  [[nodiscard]] static LF_FN Pixel<float, 3> enter(Pixel<float, 2> row) {
    const Split loss = ToSplit{}.exec(row[0]);
    return {loss[0], loss[1], row[1]};
  }
  [[nodiscard]] LF_FN float finish(Pixel<float, 3> total) const {
    return FromSplit{}.exec(Split{total[0], total[1]} / (is_mean ? total[2] : 1.0F));
  }
};

template <>
struct Definition<CrossEntropyArgs> {
  static void check(const CrossEntropyArgs& args) {
    if (args.logits.extent().width == 0 && args.logits.extent().rows() > 0)
      refuse(name_of(args), "logits must have at least one class, but has shape ", args.logits.shape());
    check_view(name_of(args), "out", args.out,
               args.reduction == LossReduction::kNone ? args.labels.shape() : Dims{}, {DType::f32});
  }

  static size_t scratch_bytes(const CrossEntropyArgs& args) {
    ScratchParts parts;
    (void)take(parts, args.logits.extent());
    return parts.used();
  }

  template <TF kFusion, class T>
  static void launch(auto stream, const CrossEntropyArgs& args) {
    const int64_t classes = args.logits.extent().width;
    check_values(name_of(args), "labels", args.labels, {0, classes - 1, args.ignore_index});
    ScratchParts scratch(args.scratch);
    const Parts parts = take(scratch, args.logits.extent());
    const Dims& rows = args.labels.shape();
    const auto pieces =
        as_pixels<3>(parts.pieces.as<float>()).reshape(with_last(rows, ceil_div(classes, kPieceLength)));
    const auto of_rows = [&](int channel) {
      return parts.pairs.as<float>().slice(1, channel, channel + 1).reshape(with_last(rows, 1));
    };
    const bool reduces = args.reduction != LossReduction::kNone;
    execute_rows<kFusion>(stream, MeasurePieces{args.label_smoothing > 0}, read_as<T>(args.logits),
                          PerRow{PerThreadWrite{pieces}});
    execute_rows<TF::DISABLED>(
        stream, LossOfPieces{args.ignore_index, args.label_smoothing}, PerThreadRead{pieces},
        PerRow{read_as<T>(args.logits)}, PerRow{read_indices(with_unit_dims(args.labels, 1))},
        PerRow{PerThreadWrite{reduces ? of_rows(0) : with_unit_dims(args.out, 1).as<float>()}},
        PerRow{PerThreadWrite{of_rows(1)}});
    if (!reduces) return;
    execute_reduce<TF::DISABLED>(stream, parts.total, PerThreadRead{as_pixels<2>(parts.pairs.as<float>())},
                                 TotalLoss{{}, args.reduction == LossReduction::kMean},
                                 write_as<float>(args.out));
  }

 private:
  struct Parts {
    AnyView pieces;
    AnyView pairs;  ///< Each row's loss and count.
    Scratch total;
  };

  static Parts take(ScratchParts& parts, const Extent& logits) {
    return {parts.take(DType::f32, {logits.rows() * ceil_div(logits.width, kPieceLength), 3}),
            parts.take(DType::f32, {logits.rows(), 2}),
            parts.take(reduce_scratch_bytes<Pixel<float, 3>>({logits.rows()}))};
  }
};

}  // namespace lanefuse::detail
