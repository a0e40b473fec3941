#pragma once

#include <lanefuse/core/execution_model/operations/chain.h>

namespace lanefuse {

/// Reads each position's element of a view.
template <class T>
struct PerThreadRead final {
  View<const T> view;

  [[nodiscard]] LF_FN T exec(Position at) const { return view[at]; }
  [[nodiscard]] LF_FN const View<const T>& contiguous_data() const { return view; }
  [[nodiscard]] auto then(const auto&... steps) const { return chain(*this, steps...); }
};
template <class T>
PerThreadRead(View<T>) -> PerThreadRead<std::remove_const_t<T>>;

/// Writes each position's element of a view.
template <class T>
struct PerThreadWrite final {
  static_assert(!std::is_const_v<T>, "lanefuse: PerThreadWrite needs a view whose elements are not const");
  View<T> view;

  LF_FN void exec(Position at, T value) const { view[at] = value; }
  [[nodiscard]] LF_FN const View<T>& contiguous_data() const { return view; }
};
template <class T>
PerThreadWrite(View<T>) -> PerThreadWrite<T>;

}  // namespace lanefuse
