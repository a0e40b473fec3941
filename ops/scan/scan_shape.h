#pragma once

#include <functional>
#include <numeric>

#include <lanefuse/core/data/any_view.h>
#include <lanefuse/core/execution_model/scratch_sizes.h>

namespace lanefuse::detail {

/// A scan's input as [outer, length, inner], and what follows from that.
struct ScanShape {
  int dim;
  int64_t outer;
  int64_t length;
  int64_t inner;
  size_t element_size;

  ScanShape(const char* op, const ConstAnyView& x, int given_dim)
      : dim(layout_of(x).checked_dim(op, given_dim)),
        outer(std::reduce(x.shape().begin(), x.shape().begin() + dim, int64_t{1}, std::multiplies<>())),
        length(x.shape()[dim]),
        inner(std::reduce(x.shape().begin() + dim + 1, x.shape().end(), int64_t{1}, std::multiplies<>())),
        element_size(size_of(x.dtype())) {}

  /// With fewer columns, gathering each as a row is quicker. The bits are the same.
  [[nodiscard]] bool goes_down_columns() const { return inner >= 4; }

  /// A segmented scan's scratch starts with one flag for each position, in x's dtype.
  [[nodiscard]] size_t flag_bytes() const {
    return ceil_div(static_cast<size_t>(length) * element_size, 16) * 16;
  }

  [[nodiscard]] size_t scratch_bytes(bool segmented) const {
    if (outer * length * inner == 0) return 0;
    if (!segmented) return element_size == 8 ? pattern_bytes<int64_t>() : pattern_bytes<float>();
    return flag_bytes() +
           (element_size == 8 ? pattern_bytes<Pixel<int64_t, 2>>() : pattern_bytes<Pixel<float, 2>>());
  }

 private:
  template <class T>
  [[nodiscard]] size_t pattern_bytes() const {
    return goes_down_columns() ? column_scan_scratch_bytes<T>({inner, length, outer})
                               : scan_scratch_bytes<T>({length, inner, outer});
  }
};

}  // namespace lanefuse::detail
