#pragma once

#include <lanefuse/core/data/checks.h>
#include <lanefuse/ops/memory/per_thread.h>

// The shipped ops' arguments as Reads and Writes.

namespace lanefuse::detail {

template <class T>
PerThreadRead<T> read_as(const ConstAnyView& view) {
  return {view.is_given() ? view.as<T>() : View<const T>()};
}

template <class T>
PerThreadWrite<T> write_as(const AnyView& view) {
  return {view.is_given() ? view.as<T>() : View<T>()};
}

template <class T>
Optional<PerThreadRead<T>> read_if_given(const ConstAnyView& view) {
  return {read_as<T>(view), view.is_given()};
}

template <class T>
Optional<PerThreadWrite<T>> write_if_given(const AnyView& view) {
  return {write_as<T>(view), view.is_given()};
}

/// Reads a view of Narrow or of Wide as Wide, element by element. For arguments that are not worth a kernel
/// for each dtype.
template <class Narrow, class Wide>
class WideningRead {
 public:
  static constexpr bool kBroadcasts = true;

  explicit WideningRead(const ConstAnyView& view)
      : data_(view.data()), layout_(layout_of(view)), is_wide_(view.dtype() == kDTypeOf<Wide>) {}

  [[nodiscard]] LF_FN Extent extent() const { return layout_.extent(); }
  [[nodiscard]] LF_FN Wide exec(Position at) const {
    check_bounds(layout_, at);
    const int64_t offset = layout_.offset(at);
    return is_wide_ ? static_cast<const Wide*>(data_)[offset]
                    : static_cast<Wide>(static_cast<const Narrow*>(data_)[offset]);
  }
  [[nodiscard]] LF_FN const void* first_address(Position at) const {
    return static_cast<const std::byte*>(data_) +
           layout_.offset(at) * (is_wide_ ? sizeof(Wide) : sizeof(Narrow));
  }

 private:
  const void* data_;
  Layout layout_;
  bool is_wide_;
};

inline WideningRead<int32_t, int64_t> read_indices(const ConstAnyView& view) {
  return WideningRead<int32_t, int64_t>(view);
}

template <class Narrow, class Wide>
Optional<WideningRead<Narrow, Wide>> widen_if_given(const ConstAnyView& view) {
  return {WideningRead<Narrow, Wide>(view), view.is_given()};
}

}  // namespace lanefuse::detail
