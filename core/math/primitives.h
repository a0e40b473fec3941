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

/// Gives one message, where the steps of a function would give several.
template <class Function>
struct OfAFloat {
  template <NoPixel V>
  [[nodiscard]] LF_FN V exec(V x) const {
    constexpr bool kIsFloat = std::same_as<Lane<V>, float>;
    static_assert(kIsFloat,
                  "lanefuse: exp, log, sin and the like take a float; cast<float> an integer, and write "
                  "constants as 0.5f");
    if constexpr (kIsFloat) x = Function{}.exec(x);
    return x;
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

enum class Toward : uint8_t { kBelow, kAbove, kNearestEven };

template <Toward kToward>
struct ToWhole {
  template <NoPixel V>
  [[nodiscard]] LF_FN V exec(V x) const {
    static_assert(std::same_as<Lane<V>, float>, "lanefuse: floor, ceil and round take a float");
    if constexpr (Vector<V>) {
      return lanewise_whole(*this, x);
    } else {
      return kToward == Toward::kBelow ? ::floorf(x) : kToward == Toward::kAbove ? ::ceilf(x) : ::rintf(x);
    }
  }
};

/// The upper half of a product of uint32.
template <class V>
LF_FN V high_product(V a, uint32_t b) {
  if constexpr (Vector<V>) {
    return lanewise_high_product(a, b);
  } else {
    return static_cast<uint32_t>(uint64_t{a} * b >> 32);
  }
}

/// Lets a function skip work that no lane needs.
template <class V>
LF_FN bool any_lane(V condition) {
  if constexpr (Vector<V>) {
    return lanewise_any(condition);
  } else {
    return condition;
  }
}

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

/// Whole numbers, as floats. round() takes a half to the even neighbour.
LF_DETAIL_UNARY(floor, detail::ToWhole<detail::Toward::kBelow>)
LF_DETAIL_UNARY(ceil, detail::ToWhole<detail::Toward::kAbove>)
LF_DETAIL_UNARY(round, detail::ToWhole<detail::Toward::kNearestEven>)

/// The same bits as another type of the same size.
template <class To, class V>
LF_FN auto bit_cast(V&& x) {
  return lanefuse::apply(detail::BitCast<To>{}, std::forward<V>(x));
}

}  // namespace lanefuse
