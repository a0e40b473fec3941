#pragma once

#include <utility>

#include <lanefuse/core/data/layout.h>
#include <lanefuse/core/error.h>
#include <lanefuse/core/math/cast.h>

namespace lanefuse::detail {

/// A value that stands in for a Read's, as its type. It may be rounded if both are floats; otherwise it must
/// be kept exactly.
template <class Value, class Fill>
Value checked_fill(const char* op, const char* name, const Fill& fill) {
  static_assert(NoPixel<Fill> || (AnyPixel<Value> && kChannelsOf<Fill> == kChannelsOf<Value>),
                "lanefuse: a fill is one value, or a Pixel with the image's number of channels");
  static_assert(std::integral<ChannelOf<Fill>> || !std::integral<ChannelOf<Value>>,
                "lanefuse: an image of integers takes a fill of integers");
  const Value value(lanefuse::cast<Value>(fill));
  if constexpr (std::integral<ChannelOf<Value>> && std::integral<ChannelOf<Fill>>) {
    using Limits = std::numeric_limits<ChannelOf<Value>>;
    for (int c = 0; c < kChannelsOf<Value>; ++c) {
      if (std::cmp_not_equal(+channel_of(value, c), +channel_of(fill, c)))
        refuse(op, name, " must be from ", +Limits::min(), " to ", +Limits::max(), ", but is ",
               +channel_of(fill, c));
    }
  }
  return value;
}

struct ZerosRead {
  Extent size;

  [[nodiscard]] LF_FN Extent extent() const { return size; }
  [[nodiscard]] static LF_FN float exec(Position /*at*/) { return 0.0F; }
};

}  // namespace lanefuse::detail
