#pragma once

#include <lanefuse/core/math/cast.h>

// What an adapter is asked for, and the answers that go element by element.

namespace lanefuse::detail {

/// One pack of Simd::kWidth neighbouring elements, in a window of a row.
/// kWhole promises that `count` is the full width or 0, and that is_wide() held.
template <class Primitives, bool kWholePacks>
struct Slot {
  using Simd = Primitives;
  static constexpr bool kWhole = kWholePacks;

  Simd simd;
  int index;  // Among this thread's packs.
  int x;      // The first element, from the window's start.
  int count;  // How many of the elements exist.
};

/// Lanes past the end repeat the last element, so that a pack holds only values that are in the data.
template <class Adapter, class Slot>
LF_FN auto load_each(const Adapter& adapter, const Slot& slot) {
  using Value = typename Adapter::Value;
  return Slot::Simd::template generate<Value>([&](int lane) {
    return slot.count > 0 ? adapter.get(slot.x + (lane < slot.count ? lane : slot.count - 1)) : Value{};
  });
}

template <class Adapter, class Slot, class Pack>
LF_FN void store_each(const Adapter& adapter, const Slot& slot, const Pack& pack) {
  Slot::Simd::for_each_lane(pack, [&](int lane, const typename Adapter::Value& value) {
    if (lane < slot.count) adapter.put(slot.x + lane, value);
  });
}

/// Calls a function without inlining it. A fallback for a whole pack would otherwise be most of what is
/// compiled. Captures are by value, so that the adapter on the fast path can stay in registers.
template <class Function>
LANEFUSE_DETAIL_RARE_FN auto out_of_line(Function function) {
  return function();
}

/// A column, or a vector of them, that will soon be sampled.
template <class X>
struct Hint {
  X upcoming;
};

template <class X>
concept AnyHint = requires(X x) { x.upcoming; };

template <class Adapter>
struct ElementAt {
  static constexpr bool kLaneByLane = true;
  const Adapter* adapter;

  [[nodiscard]] LF_FN auto exec(int32_t x) const { return adapter->get(x); }
};

template <class Adapter, class X>
LF_FN auto sample_each(const Adapter& adapter, X x) {
  if constexpr (AnyHint<X>) {
    return Widened<typename Adapter::Value>{};
  } else {
    return widened(lanefuse::apply(ElementAt<Adapter>{&adapter}, x));
  }
}

}  // namespace lanefuse::detail
