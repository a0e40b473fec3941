#pragma once

#include <concepts>
#include <type_traits>
#include <utility>

#include <lanefuse/core/annotation.h>

// An exec() sees one of three kinds of value: a plain scalar, a backend's vector of lanes, or a lazy row
// value. The last two are known here only by a tag and reached by argument-dependent lookup, so that the
// vocabulary needs neither Highway nor the row pattern.

namespace lanefuse {
namespace detail {

template <class V>
concept Vector = requires { typename std::remove_cvref_t<V>::Lane; };

template <class V>
concept RowValue = requires { std::remove_cvref_t<V>::kReadsMemory; };

template <class V>
struct LaneOf {
  using Type = V;
};
template <Vector V>
struct LaneOf<V> {
  using Type = typename V::Lane;
};
template <class V>
using Lane = typename LaneOf<V>::Type;

template <class T, class... Choices>
concept OneOf = (std::same_as<T, Choices> || ...);

}  // namespace detail

/// Applies an Operation to values of any kind. On row values the result is lazy too.
template <class Op, class... Values>
LF_FN auto apply(const Op& op, Values&&... values) {
  if constexpr ((detail::RowValue<Values> || ...)) {
    return defer(op, std::forward<Values>(values)...);
  } else {
    return op.exec(values...);
  }
}

}  // namespace lanefuse
