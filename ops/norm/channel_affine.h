#pragma once

#include <lanefuse/ops/norm/parts.h>

namespace lanefuse::detail {

/// The sigmoid to six digits, as two factors. group_norm is bound by its instructions, and the exact one
/// takes half as many again.
template <class V>
LF_FN Pixel<V, 2> quick_sigmoid(V x) {
  const V decay = QuickExp{}.exec(-lanefuse::abs(x));
  return {lanefuse::select(x < 0.0F, lanefuse::select(x < -86.0F, 0.0F, decay), 1.0F),
          ModerateReciprocal{}.exec(1.0F + decay)};
}

/// Each channel's weight and bias, in a row for each group.
template <class T>
struct AffineRead {
  /// It is read for each pack, so it does without a view's general offsets.
  struct Parameter {
    const void* data;
    int64_t stride;
    bool is_wide;

    explicit Parameter(const ConstAnyView& view)
        : data(view.data()), stride(layout_of(view).pitches().x), is_wide(holds_floats(view)) {}

    [[nodiscard]] LF_FN float at(int64_t channel, float absent) const {
      if (is_wide) return static_cast<const float*>(data)[channel * stride];
      return data != nullptr ? static_cast<float>(static_cast<const T*>(data)[channel * stride]) : absent;
    }
  };

  static constexpr bool kBroadcasts = true;
  Parameter weight;
  Parameter bias;
  Extent size;

  [[nodiscard]] LF_FN Extent extent() const { return size; }
  [[nodiscard]] LF_FN Pixel<float, 2> exec(Position at) const {
    const int64_t channel = at.y * size.width + at.x;
    return {weight.at(channel, 1.0F), bias.at(channel, 0.0F)};
  }
};

}  // namespace lanefuse::detail
