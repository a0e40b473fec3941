#pragma once

#include <algorithm>
#include <concepts>
#include <type_traits>
#include <utility>

#include <lanefuse/core/data/bounds.h>
#include <lanefuse/core/data/pixel.h>

// An exec() sees one of three kinds of value: a plain scalar, a backend's vector of lanes, or a lazy row
// value. The last two are known here only by a tag and reached by argument-dependent lookup, so that the
// vocabulary needs neither Highway nor the row pattern. A Pixel holds scalars or vectors.

namespace lanefuse {
namespace detail {

template <class V>
concept Vector = requires { typename std::remove_cvref_t<V>::Lane; };

template <class V>
concept RowValue = requires { std::remove_cvref_t<V>::kReadsMemory; };

/// An operand as a row program's exec() is given it. As a value it is a mistake, which gets a plain message.
template <class V>
concept BoundOperand = std::remove_cvref_t<V>::kIsBound;

struct Select;

template <class Op>
concept LaneByLane = Op::kLaneByLane;

template <class V>
concept Eager = !RowValue<V>;

template <class V>
struct LaneOf {
  using Type = V;
};
template <Vector V>
struct LaneOf<V> {
  using Type = typename V::Lane;
};
template <Vector V, int N>
struct LaneOf<Pixel<V, N>> {
  using Type = Pixel<typename V::Lane, N>;
};
template <class V>
using Lane = typename LaneOf<V>::Type;

template <class T, class... Choices>
concept OneOf = (std::same_as<T, Choices> || ...);

template <class Op, class... Values>
concept Takes = requires(const Op& op, Values... values) { op.exec(values...); };

/// An Operation that can't take whole pixels is applied to each channel.
template <class Op, class... Values>
concept PerChannel = (AnyPixel<Values> || ...) && !Takes<Op, Lane<std::remove_cvref_t<Values>>...>;

template <class... Values>
inline constexpr int kMostChannels = std::max({kChannelsOf<Values>...});

template <class... Values>
concept SameChannels = ((NoPixel<Values> || kChannelsOf<Values> == kMostChannels<Values...>) && ...);

/// Calls an exec() that may index a view, so that a checked build can name its Operation.
template <class Op, class... Values>
LF_FN auto blamed_exec(const Op& op, const Values&... values) {
  [[maybe_unused]] const Blame<Op> blame{};
  return op.exec(values...);
}

}  // namespace detail

/// Applies an Operation to values of any kind. On row values the result is lazy too.
template <class Op, class... Values>
LF_FN auto apply(const Op& op, Values&&... values) {
  // An Optional operand may be select()'s condition.
  if constexpr ((detail::RowValue<Values> || ...) ||
                ((detail::BoundOperand<Values> || ...) && !std::same_as<Op, detail::Select>)) {
    return defer(op, std::forward<Values>(values)...);
  } else if constexpr (detail::PerChannel<Op, Values...>) {
    static_assert(detail::SameChannels<Values...>,
                  "lanefuse: these pixels differ in their number of channels");
    return detail::generate_pixel<detail::kMostChannels<Values...>>(
        [&](int channel) { return lanefuse::apply(op, detail::channel_of(values, channel)...); });
  } else if constexpr (detail::LaneByLane<Op> && (detail::Vector<detail::ChannelOf<Values>> || ...)) {
    return lanewise_exec(op, values...);
  } else if constexpr (detail::kChecked && detail::LaneByLane<Op>) {
    return detail::blamed_exec(op, values...);
  } else {
    return op.exec(values...);
  }
}

}  // namespace lanefuse

// These define `name` as applying an Operation to one, two or three values of any kind. A row value is taken
// by reference and any other by value, as nvcc can't bind a reference to a constexpr variable in device code.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define LF_DETAIL_ROW ::lanefuse::detail::RowValue auto&&
#define LF_DETAIL_EAGER ::lanefuse::detail::Eager auto
#define LF_DETAIL_PASS(x) static_cast<decltype(x)&&>(x)

#define LF_DETAIL_OVERLOAD_1(name, Op, A) \
  LF_FN auto name(A a) { return ::lanefuse::apply(Op{}, LF_DETAIL_PASS(a)); }
#define LF_DETAIL_OVERLOAD_2(name, Op, A, B) \
  LF_FN auto name(A a, B b) { return ::lanefuse::apply(Op{}, LF_DETAIL_PASS(a), LF_DETAIL_PASS(b)); }
#define LF_DETAIL_OVERLOAD_3(name, Op, A, B, C)                                              \
  LF_FN auto name(A a, B b, C c) {                                                           \
    return ::lanefuse::apply(Op{}, LF_DETAIL_PASS(a), LF_DETAIL_PASS(b), LF_DETAIL_PASS(c)); \
  }
#define LF_DETAIL_EITHER_LAST(overload, ...) \
  overload(__VA_ARGS__, LF_DETAIL_ROW) overload(__VA_ARGS__, LF_DETAIL_EAGER)

#define LF_DETAIL_UNARY(name, Op) LF_DETAIL_EITHER_LAST(LF_DETAIL_OVERLOAD_1, name, Op)
#define LF_DETAIL_BINARY(name, Op)                                     \
  LF_DETAIL_EITHER_LAST(LF_DETAIL_OVERLOAD_2, name, Op, LF_DETAIL_ROW) \
  LF_DETAIL_EITHER_LAST(LF_DETAIL_OVERLOAD_2, name, Op, LF_DETAIL_EAGER)
#define LF_DETAIL_TERNARY(name, Op)                                                     \
  LF_DETAIL_EITHER_LAST(LF_DETAIL_OVERLOAD_3, name, Op, LF_DETAIL_ROW, LF_DETAIL_ROW)   \
  LF_DETAIL_EITHER_LAST(LF_DETAIL_OVERLOAD_3, name, Op, LF_DETAIL_ROW, LF_DETAIL_EAGER) \
  LF_DETAIL_EITHER_LAST(LF_DETAIL_OVERLOAD_3, name, Op, LF_DETAIL_EAGER, LF_DETAIL_ROW) \
  LF_DETAIL_EITHER_LAST(LF_DETAIL_OVERLOAD_3, name, Op, LF_DETAIL_EAGER, LF_DETAIL_EAGER)
// NOLINTEND(bugprone-macro-parentheses)
