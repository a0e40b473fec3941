#pragma once

#include <limits>

#include <lanefuse/core/data/dtype.h>

namespace lanefuse {
namespace detail {

/// Out of range, C++ leaves the result open and x86 and NVIDIA differ, so it is fixed here.
template <std::integral To>
LF_FN To truncate_saturated(float x) {
  using Limits = std::numeric_limits<To>;
  if (x >= static_cast<float>(Limits::max())) return Limits::max();
  if (x > static_cast<float>(Limits::min())) return static_cast<To>(x);
  return x <= 0.0F ? Limits::min() : To{0};
}

}  // namespace detail

/// The Operation that converts to `To`. Floats round to nearest even. A float becomes an integer by
/// truncating and saturating, with 0 for NaN. An integer wraps into a narrower one. Of a pixel, it
/// converts each channel.
template <class To>
struct Cast {
  template <detail::NoPixel V>
  [[nodiscard]] LF_FN auto exec(V x) const {
    if constexpr (std::same_as<detail::Lane<V>, To>) {
      return x;
    } else if constexpr (detail::Vector<V>) {
      return lanewise_cast(std::type_identity<To>{}, x);
    } else if constexpr (detail::NarrowFloat<V>) {
      return exec(static_cast<float>(x));
    } else if constexpr (detail::NarrowFloat<To>) {
      return To(static_cast<float>(x));
    } else if constexpr (std::same_as<V, float> && std::integral<To> && !std::same_as<To, bool>) {
      return detail::truncate_saturated<To>(x);
    } else {
      return static_cast<To>(x);
    }
  }
};

template <class To, int N>
struct Cast<Pixel<To, N>> : Cast<To> {};

template <class To, class V>
LF_FN auto cast(V&& x) {
  return lanefuse::apply(Cast<To>{}, std::forward<V>(x));
}

namespace detail {

/// A value as an exec() sees it.
template <class V>
LF_FN auto widened(const V& value) {
  return lanefuse::cast<Widened<Lane<V>>>(value);
}

}  // namespace detail

}  // namespace lanefuse
