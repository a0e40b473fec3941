#pragma once

#include <utility>

#include <lanefuse/core/math/functions.h>

namespace lanefuse {

/// Limits a value to [low, high], which are scalars or pixels. NaN stays.
template <class T>
struct Clamp {
  T low;
  T high;

  [[nodiscard]] LF_FN auto exec(auto x) const { return lanefuse::min(lanefuse::max(x, low), high); }
};
template <class T>
Clamp(T, T) -> Clamp<T>;

/// Converts to the nearest value that `To` has, with ties to even. So nothing wraps, and a narrow float never
/// becomes infinite. NaN becomes an integer 0.
template <class To>
struct SaturateCast {
  template <detail::NoPixel V>
  [[nodiscard]] LF_FN auto exec(V x) const {
    using From = detail::Lane<V>;
    if constexpr (detail::NarrowFloat<To>) {
      constexpr float kLargest = To::Format::kLargest;
      return lanefuse::cast<To>(Clamp{-kLargest, +kLargest}.exec(lanefuse::cast<float>(x)));
    } else if constexpr (!std::integral<To> || std::same_as<From, bool>) {
      return lanefuse::cast<To>(x);
    } else if constexpr (std::integral<From>) {
      using Has = std::numeric_limits<From>;
      using Fits = std::numeric_limits<To>;
      constexpr From kLow =
          std::cmp_less(Has::min(), Fits::min()) ? static_cast<From>(Fits::min()) : Has::min();
      constexpr From kHigh =
          std::cmp_greater(Has::max(), Fits::max()) ? static_cast<From>(Fits::max()) : Has::max();
      return lanefuse::cast<To>(Clamp<From>{kLow, kHigh}.exec(x));
    } else {
      // From 2^23 on every float is whole, so the sum rounds a smaller one.
      const auto size = lanefuse::abs(lanefuse::cast<float>(x));
      const auto whole = lanefuse::select(size < 0x1p23F, size + 0x1p23F - 0x1p23F, size);
      return lanefuse::cast<To>(detail::with_sign_of(lanefuse::cast<float>(x), whole));
    }
  }
};

template <class To, int N>
struct SaturateCast<Pixel<To, N>> : SaturateCast<To> {};

}  // namespace lanefuse
