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
  template <class C, class A, class B>
  [[nodiscard]] LF_FN auto exec(C condition, A a, B b) const {
    if constexpr (Vector<C> || Vector<A> || Vector<B>) {
      return lanewise_select(condition, a, b);
    } else {
      return condition ? a : b;
    }
  }
};

struct Fma {
  template <class A, class B, class C>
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
  template <class V>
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
  template <class V>
  [[nodiscard]] LF_FN auto exec(V x) const {
    if constexpr (Vector<V>) {
      return lanewise_bit_cast(std::type_identity<To>{}, x);
    } else {
      return std::bit_cast<To>(x);
    }
  }
};

}  // namespace detail

/// `condition ? a : b`, with both sides evaluated.
template <class C, class A, class B>
LF_FN auto select(C&& condition, A&& a, B&& b) {
  return lanefuse::apply(detail::Select{}, std::forward<C>(condition), std::forward<A>(a),
                         std::forward<B>(b));
}

/// `a * b + c`, rounded once. The compiler never fuses on its own.
template <class A, class B, class C>
LF_FN auto fma(A&& a, B&& b, C&& c) {
  return lanefuse::apply(detail::Fma{}, std::forward<A>(a), std::forward<B>(b), std::forward<C>(c));
}

template <class V>
LF_FN auto sqrt(V&& x) {
  return lanefuse::apply(detail::Sqrt{}, std::forward<V>(x));
}

/// The same bits as another type of the same size.
template <class To, class V>
LF_FN auto bit_cast(V&& x) {
  return lanefuse::apply(detail::BitCast<To>{}, std::forward<V>(x));
}

}  // namespace lanefuse
