#pragma once

#include <limits>

#include <lanefuse/core/math/functions.h>

// The associative Operations that reductions and scans use most. Each is an exec() of two values and an
// identity(); a user's own needs no more, and need not commute.

namespace lanefuse {

/// Integers wrap around.
template <class T>
struct Sum {
  static_assert(!std::same_as<T, bool>, "lanefuse: to count, cast to an integer first");

  [[nodiscard]] LF_FN T identity() const { return T{0}; }

  template <class V>
  [[nodiscard]] LF_FN V exec(V a, V b) const {
    if constexpr (std::signed_integral<detail::ChannelOf<T>>) {
      using Unsigned = std::make_unsigned_t<detail::ChannelOf<T>>;
      return lanefuse::cast<T>(lanefuse::cast<Unsigned>(a) + lanefuse::cast<Unsigned>(b));
    } else {
      return a + b;
    }
  }
};

template <class T>
struct Max {
  [[nodiscard]] LF_FN T identity() const {
    using Limits = std::numeric_limits<detail::ChannelOf<T>>;
    return Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
  }

  template <class V>
  [[nodiscard]] LF_FN V exec(V a, V b) const {
    return lanefuse::max(a, b);
  }
};

template <class T>
struct Min {
  [[nodiscard]] LF_FN T identity() const {
    using Limits = std::numeric_limits<detail::ChannelOf<T>>;
    return Limits::has_infinity ? Limits::infinity() : Limits::max();
  }

  template <class V>
  [[nodiscard]] LF_FN V exec(V a, V b) const {
    return lanefuse::min(a, b);
  }
};

}  // namespace lanefuse
