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

/// What a channel's elements are mapped by: the three numbers of a Standardization, a weight and a bias.
inline constexpr int kChannelTerms = 5;

struct GroupLayout {
  int64_t batch;
  int64_t channels;
  int64_t area;
  Dims rows_shape;
  std::optional<Layout> x_rows;  ///< If the groups lie in dense rows.
  std::optional<Layout> out_rows;
  bool out_has_room;  ///< For x in such rows, until the results are written.

  explicit GroupLayout(const GroupNormArgs& args)
      : batch(args.x.shape()[0]),
        channels(args.x.shape()[1]),
        area(args.x.extent().elements() / (batch * channels)),
        rows_shape{batch, args.groups, channels / args.groups * area},
        x_rows(as_rows(layout_of(args.x))),
        out_rows(args.out.shape() == args.x.shape() ? as_rows(layout_of(args.out)) : std::nullopt),
        out_has_room(args.out.is_given() && args.out.data() != args.x.data() &&
                     (layout_of(args.out).is_dense() || with_channels_last(layout_of(args.out)).is_dense())) {
  }

  /// Each part is empty where it is not needed.
  struct Parts {
    AnyView copy;
    AnyView statistics;
    AnyView terms;
  };
  [[nodiscard]] Parts take(ScratchParts& parts, const GroupNormArgs& args) const {
    const int64_t images = out_rows ? 0 : batch;
    return {parts.take(args.x.dtype(), x_rows || out_has_room ? Dims{0} : rows_shape),
            parts.take(DType::f32, {images, args.groups, 3}),
            parts.take(DType::f32, {kChannelTerms, images, channels})};
  }

 private:
  [[nodiscard]] std::optional<Layout> as_rows(const Layout& layout) const {
    const std::optional<Layout> rows = layout.reshaped(rows_shape);
    return rows && rows->pitches().x == 1 ? rows : std::nullopt;
  }
};

}  // namespace lanefuse::detail
