#pragma once

#include <lanefuse/core/data/scratch_parts.h>
#include <lanefuse/ops/norm/group_norm.h>

// How group_norm finds each group's elements as one row.

namespace lanefuse::detail {

/// [batch, C, ...] as [batch, ..., C].
inline Layout with_channels_last(Layout layout) {
  for (int dim = 1; dim + 1 < layout.shape().rank(); ++dim) layout = layout.transposed(dim, dim + 1);
  return layout;
}

/// What a channel's elements are mapped by: the numbers of a Standardization, a weight and a bias.
inline constexpr int kStatistics = 4;
inline constexpr int kChannelTerms = kStatistics + 2;

struct GroupLayout {
  int64_t batch;
  int64_t channels;
  int64_t area;
  Dims rows_shape;
  std::optional<Layout> x_rows;    ///< If the groups lie in dense rows.
  std::optional<Layout> x_pixels;  ///< If x has dense channels, and the output has room to turn it in.
  std::optional<Layout> out_rows;  ///< If results can be written as those rows are read.

  explicit GroupLayout(const GroupNormArgs& args)
      : batch(args.x.shape()[0]),
        channels(args.x.shape()[1]),
        area(args.x.extent().elements() / (batch * channels)),
        rows_shape{batch, args.groups, channels / args.groups * area},
        x_rows(as_rows(layout_of(args.x), rows_shape)) {
    if (args.out.shape() != args.x.shape()) return;
    const Layout& out = layout_of(args.out);
    if (args.out.data() != args.x.data() && (out.is_dense() || with_channels_last(out).is_dense()))
      x_pixels = as_rows(with_channels_last(layout_of(args.x)), {batch, area, channels});
    if (x_rows || x_pixels) out_rows = as_rows(out, rows_shape);
  }

  /// Both are empty where they are not needed.
  struct Parts {
    AnyView statistics;
    AnyView terms;
  };
  [[nodiscard]] Parts take(ScratchParts& parts) const {
    const int64_t images = out_rows ? 0 : batch;
    return {parts.take(DType::f32, {images, rows_shape[1], kStatistics}),
            parts.take(DType::f32, {kChannelTerms, images, channels})};
  }

 private:
  [[nodiscard]] static std::optional<Layout> as_rows(const Layout& layout, const Dims& shape) {
    const std::optional<Layout> rows = layout.reshaped(shape);
    return rows && rows->pitches().x == 1 ? rows : std::nullopt;
  }
};

}  // namespace lanefuse::detail
