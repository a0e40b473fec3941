#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

#include <lanefuse/core/math/apply.h>

// The exactly rounded operations that all else is built from. Each has its scalar meaning here; a backend
// with vector values supplies the matching lanewise_* function.

namespace lanefuse {
namespace detail {

struct Select {
  template <NoPixel C, NoPixel A, NoPixel B>
  [[nodiscard]] LF_FN auto exec(C condition, A a, B b) const {
    if constexpr (Vector<C> || Vector<A> || Vector<B>) {
      return lanewise_select(condition, a, b);
    } else {
      return condition ? a : b;
    }
  }
};

struct Fma {
  template <NoPixel A, NoPixel B, NoPixel C>
  [[nodiscard]] LF_FN auto exec(A a, B b, C c) const {
    static_assert(
        std::same_as<Lane<A>, float> && std::same_as<Lane<B>, float> && std::same_as<Lane<C>, float>,
        "lanefuse: fma takes floats; write constants as 0.5f");
    if constexpr (Vector<A> || Vector<B> || Vector<C>) {
      return lanewise_fma(a, b, c);
    } else {
      return ::fmaf(a, b, c);
    }
  }
};

struct Sqrt {
  template <NoPixel V>
  [[nodiscard]] LF_FN V exec(V x) const {
    static_assert(std::same_as<Lane<V>, float>, "lanefuse: sqrt takes a float; write constants as 0.5f");
    if constexpr (Vector<V>) {
      return lanewise_sqrt(x);
    } else {
      return ::sqrtf(x);
    }
  }
};

template <class To>
struct BitCast {
  template <NoPixel V>
  [[nodiscard]] LF_FN auto exec(V x) const {
    if constexpr (Vector<V>) {
      return lanewise_bit_cast(std::type_identity<To>{}, x);
    } else {
      return std::bit_cast<To>(x);
    }
  }
};

}  // namespace detail

/// select(condition, a, b) is `condition ? a : b`, with both sides evaluated.
LF_DETAIL_TERNARY(select, detail::Select)

/// fma(a, b, c) is `a * b + c`, rounded once. The compiler never fuses on its own.
LF_DETAIL_TERNARY(fma, detail::Fma)

LF_DETAIL_UNARY(sqrt, detail::Sqrt)

/// The same bits as another type of the same size.
template <class To, class V>
LF_FN auto bit_cast(V&& x) {
  return lanefuse::apply(detail::BitCast<To>{}, std::forward<V>(x));
}

}  // namespace lanefuse
