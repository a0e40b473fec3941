#pragma once

#include <lanefuse/core/math/functions.h>

// Arithmetic steps for chains. `Add{2.0F}` adds a constant, which may be a Pixel; `Add{}` adds the two values
// before it. Types mix as in C++, so integers divide as integers; over 0, they give 0.

namespace lanefuse {
namespace detail {

struct SecondInput {};

/// C++ leaves an integer over 0, and the lowest over -1, undefined: x86 traps and NVIDIA doesn't. The padding
/// of a batch brings such zeros.
struct Quotient {
  template <NoPixel A, NoPixel B>
  [[nodiscard]] LF_FN auto exec(A a, B b) const {
    using T = decltype(Lane<A>{} / Lane<B>{});
    if constexpr (std::integral<T>) {
      const auto overflows = std::is_signed_v<T> && lanefuse::cast<T>(a) == +std::numeric_limits<T>::min() &&
                             lanefuse::cast<T>(b) == T(-1);
      return lanefuse::select(b == 0, T{0}, a / lanefuse::select(b == 0 || overflows, T{1}, b));
    } else {
      return a / b;
    }
  }
};

template <class Binary, class T>
struct Arithmetic {
  T constant;

  template <class V>
  [[nodiscard]] LF_FN auto exec(V x) const {
    return lanefuse::apply(Binary{}, x, constant);
  }
};

template <class Binary>
struct Arithmetic<Binary, SecondInput> : Binary {};

}  // namespace detail

template <class T = detail::SecondInput>
struct Add : detail::Arithmetic<detail::Plus, T> {};
template <class T>
Add(T) -> Add<T>;

template <class T = detail::SecondInput>
struct Sub : detail::Arithmetic<detail::Minus, T> {};
template <class T>
Sub(T) -> Sub<T>;

template <class T = detail::SecondInput>
struct Mul : detail::Arithmetic<detail::Times, T> {};
template <class T>
Mul(T) -> Mul<T>;

template <class T = detail::SecondInput>
struct Div : detail::Arithmetic<detail::Quotient, T> {};
template <class T>
Div(T) -> Div<T>;

}  // namespace lanefuse
