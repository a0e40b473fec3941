#pragma once

#include <lanefuse/core/math/functions.h>

// Arithmetic steps for chains. `Add{2.0F}` adds a constant, which may be a Pixel; `Add{}` adds the two values
// before it. Types mix as in C++, so integers divide as integers.

namespace lanefuse {
namespace detail {

struct SecondInput {};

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
struct Div : detail::Arithmetic<detail::Over, T> {};
template <class T>
Div(T) -> Div<T>;

}  // namespace lanefuse
