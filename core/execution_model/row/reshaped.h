#pragma once

#include <lanefuse/core/execution_model/row/row.h>

namespace lanefuse::detail {

/// A Read's elements in their order, as rows of another length. It takes them one by one, at any strides.
template <class Read>
struct Reshaped {
  Read read;
  Extent size;

  [[nodiscard]] LF_FN Extent extent() const { return size; }
  [[nodiscard]] LANEFUSE_DETAIL_RARE_FN ValueOf<Read> exec(Position at) const {
    const int64_t index = (at.z * size.height + at.y) * size.width + at.x;
    const int64_t width = extent_of(read).width;
    return read.exec(place_of(extent_of(read), index / width, index % width).start);
  }
};
template <class Read>
Reshaped(Read, Extent) -> Reshaped<Read>;

}  // namespace lanefuse::detail
