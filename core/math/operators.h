#pragma once

#include <lanefuse/core/math/cast.h>

// C++'s operators as Operations, and through those the operators of row values and pixels.

namespace lanefuse {
namespace detail {

template <class V>
concept Number = AnyPixel<V> || Vector<V> || std::is_arithmetic_v<V>;

template <class A, class B>
concept PixelOperands = (AnyPixel<A> || AnyPixel<B>) && Number<A> && Number<B>;

template <class A, class B>
concept LacksLoad = (BoundOperand<A> || BoundOperand<B>) && Eager<A> && Eager<B>;

}  // namespace detail

// NOLINTBEGIN(bugprone-macro-parentheses)
#define LF_BINARY_OPERATOR(Name, symbol)                                            \
  namespace detail {                                                                \
  struct Name {                                                                     \
    template <NoPixel A, NoPixel B>                                                 \
    [[nodiscard]] LF_FN auto exec(A a, B b) const {                                 \
      return a symbol b;                                                            \
    }                                                                               \
  };                                                                                \
  LF_DETAIL_EITHER_LAST(LF_DETAIL_OVERLOAD_2, operator symbol, Name, LF_DETAIL_ROW) \
  LF_DETAIL_OVERLOAD_2(operator symbol, Name, LF_DETAIL_EAGER, LF_DETAIL_ROW)       \
  }                                                                                 \
  template <class A, class B>                                                       \
    requires detail::PixelOperands<A, B>                                            \
  LF_FN auto operator symbol(A a, B b) {                                            \
    return lanefuse::apply(detail::Name{}, a, b);                                   \
  }
// Not for the logical operators, which test an Optional operand.
#define LF_NUMERIC_OPERATOR(Name, symbol)              \
  LF_BINARY_OPERATOR(Name, symbol)                     \
  namespace detail {                                   \
  template <class A, LacksLoad<A> B>                   \
  LF_FN auto operator symbol(const A& a, const B& b) { \
    return lanefuse::apply(Name{}, a, b);              \
  }                                                    \
  }
#define LF_ASSIGNING_OPERATOR(Name, symbol)                    \
  LF_NUMERIC_OPERATOR(Name, symbol)                            \
  template <class T, int N, detail::Number B>                  \
  LF_FN Pixel<T, N>& operator symbol##=(Pixel<T, N>& a, B b) { \
    return a = lanefuse::cast<detail::Lane<T>>(a symbol b);    \
  }
#define LF_UNARY_OPERATOR(Name, symbol)                      \
  namespace detail {                                         \
  struct Name {                                              \
    template <NoPixel A>                                     \
    [[nodiscard]] LF_FN auto exec(A a) const {               \
      return symbol a;                                       \
    }                                                        \
  };                                                         \
  LF_DETAIL_OVERLOAD_1(operator symbol, Name, LF_DETAIL_ROW) \
  }                                                          \
  LF_DETAIL_OVERLOAD_1(operator symbol, detail::Name, detail::AnyPixel auto)
// NOLINTEND(bugprone-macro-parentheses)

LF_ASSIGNING_OPERATOR(Plus, +)
LF_ASSIGNING_OPERATOR(Minus, -)
LF_ASSIGNING_OPERATOR(Times, *)
LF_ASSIGNING_OPERATOR(Over, /)
LF_ASSIGNING_OPERATOR(Remainder, %)
LF_ASSIGNING_OPERATOR(BitAnd, &)
LF_ASSIGNING_OPERATOR(BitOr, |)
LF_ASSIGNING_OPERATOR(BitXor, ^)
LF_ASSIGNING_OPERATOR(ShiftLeft, <<)
LF_ASSIGNING_OPERATOR(ShiftRight, >>)
LF_NUMERIC_OPERATOR(IsEqual, ==)
LF_NUMERIC_OPERATOR(IsUnequal, !=)
LF_NUMERIC_OPERATOR(IsBelow, <)
LF_NUMERIC_OPERATOR(IsAtMost, <=)
LF_NUMERIC_OPERATOR(IsAbove, >)
LF_NUMERIC_OPERATOR(IsAtLeast, >=)
LF_BINARY_OPERATOR(Both, &&)
LF_BINARY_OPERATOR(Either, ||)
LF_UNARY_OPERATOR(Unchanged, +)
LF_UNARY_OPERATOR(Negated, -)
LF_UNARY_OPERATOR(Inverted, ~)
LF_UNARY_OPERATOR(Not, !)

namespace detail {
LF_DETAIL_OVERLOAD_1(operator-, Negated, const BoundOperand auto&)
}

#undef LF_BINARY_OPERATOR
#undef LF_NUMERIC_OPERATOR
#undef LF_ASSIGNING_OPERATOR
#undef LF_UNARY_OPERATOR

}  // namespace lanefuse
