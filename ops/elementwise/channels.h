#pragma once

#include <lanefuse/core/math/channels.h>
#include <lanefuse/core/math/functions.h>

namespace lanefuse {

/// A pixel of these channels of its input: Reorder<2, 1, 0> swaps RGB and BGR, and drops an alpha.
template <int... kChannel>
struct Reorder {
  template <class V, int N>
    requires((kChannel >= 0 && kChannel < N) && ...)
  [[nodiscard]] LF_FN auto exec(Pixel<V, N> pixel) const {
    return Pixel{pixel[kChannel]...};
  }
};

/// One channel, as a plain value.
template <int kChannel>
struct Channel {
  template <class V, int N>
    requires(kChannel >= 0 && kChannel < N)
  [[nodiscard]] LF_FN V exec(Pixel<V, N> pixel) const {
    return pixel[kChannel];
  }
};

/// A pixel of the 1 to 4 values before it.
using Merge = detail::JoinChannels;

/// The BT.601 luma of RGB or RGBA, as a float.
struct Grey {
  template <class V, int N>
    requires(N >= 3)
  [[nodiscard]] LF_FN auto exec(Pixel<V, N> pixel) const {
    const auto rgb = lanefuse::cast<float>(pixel);
    return lanefuse::fma(rgb[0], 0.299F, lanefuse::fma(rgb[1], 0.587F, rgb[2] * 0.114F));
  }
};

}  // namespace lanefuse
