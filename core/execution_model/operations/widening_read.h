#pragma once

#include <lanefuse/core/data/any_view.h>
#include <lanefuse/core/execution_model/operations/operands.h>

namespace lanefuse::detail {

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
