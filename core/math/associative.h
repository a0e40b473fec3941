#pragma once

#include <limits>

#include <lanefuse/core/math/functions.h>

// The associative Operations that reductions and scans use most. Each is an exec() of two values and an
// identity(); a user's own needs no more, and need not commute.

namespace lanefuse {

namespace detail {

/// Applies an arithmetic Operation to two T, so that signed integers wrap around too.
template <class T, class Op, class V>
LF_FN V wrapping(const Op& op, V a, V b) {
  if constexpr (std::signed_integral<ChannelOf<T>>) {
    using Unsigned = std::make_unsigned_t<ChannelOf<T>>;
    return lanefuse::cast<T>(lanefuse::apply(op, lanefuse::cast<Unsigned>(a), lanefuse::cast<Unsigned>(b)));
  } else {
    return lanefuse::apply(op, a, b);
  }
}

}  // namespace detail

/// Integers wrap around. A scan of floats carries huge terms apart, so only its results can overflow.
template <class T>
struct Sum {
  static_assert(!std::same_as<T, bool>, "lanefuse: to count, cast to an integer first");

  [[nodiscard]] LF_FN T identity() const { return T{0}; }

  template <class V>
  [[nodiscard]] LF_FN V exec(V a, V b) const {
    return detail::wrapping<T>(detail::Plus{}, a, b);
  }
};

/// Integers wrap around. Scans and reductions of floats carry the exponent apart, so only their results can
/// overflow or underflow.
template <class T>
struct Product {
  [[nodiscard]] LF_FN T identity() const { return T{1}; }

  template <class V>
  [[nodiscard]] LF_FN V exec(V a, V b) const {
    return detail::wrapping<T>(detail::Times{}, a, b);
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

namespace detail {

/// Marks a reduction in a branch that few rows take. It gives the same bits more slowly, and compiles sooner.
template <class Op>
struct Seldom : Op {};

/// Max<float> or Min<float>, free to give either of two zeros. Hardware has instructions for that.
template <class Op>
struct EitherZero : Op {
  template <class V>
  [[nodiscard]] LF_FN V exec(V a, V b) const {
    if constexpr (requires { lanewise_extreme(*this, a, b); }) {
      return lanewise_extreme(*this, a, b);
    } else {
      return Op::exec(a, b);
    }
  }
};

/// Whether a reduction's bits don't depend on the order.
template <class Op>
inline constexpr bool kTakesAnyOrder = false;
template <class Op>
inline constexpr bool kTakesAnyOrder<EitherZero<Op>> = true;
template <template <class> class Op, class T>
  requires std::same_as<ChannelOf<T>, int32_t>
inline constexpr bool kTakesAnyOrder<Op<T>> = OneOf<Op<T>, Sum<T>, Max<T>, Min<T>>;

}  // namespace detail
}  // namespace lanefuse
