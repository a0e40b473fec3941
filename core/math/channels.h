#pragma once

#include <lanefuse/core/data/pixel.h>

namespace lanefuse::detail {

/// Channels into a pixel, and one channel out of it.
struct JoinChannels {
  template <NoPixel... V>
  [[nodiscard]] LF_FN auto exec(V... channels) const {
    return Pixel{channels...};
  }
};
struct PickChannel {
  int channel;

  template <class V, int N>
  [[nodiscard]] LF_FN V exec(Pixel<V, N> pixel) const {
    return pixel[channel];
  }
};

}  // namespace lanefuse::detail
