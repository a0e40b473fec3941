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
  bool is_integer;

  ScanShape(const char* op, const ConstAnyView& x, int given_dim)
      : dim(layout_of(x).checked_dim(op, given_dim)),
        outer(std::reduce(x.shape().begin(), x.shape().begin() + dim, int64_t{1}, std::multiplies<>())),
        length(x.shape()[dim]),
        inner(std::reduce(x.shape().begin() + dim + 1, x.shape().end(), int64_t{1}, std::multiplies<>())),
        element_size(size_of(x.dtype())),
        is_integer(x.dtype() == DType::i32 || x.dtype() == DType::i64) {}

  /// With fewer columns, gathering each as a row is quicker. The bits are the same.
  [[nodiscard]] bool goes_down_columns() const { return inner >= 4; }

  /// A segmented scan's scratch starts with one flag for each position, in x's dtype.
  [[nodiscard]] size_t flag_bytes() const {
    return ceil_div(static_cast<size_t>(length) * element_size, 16) * 16;
  }

  [[nodiscard]] size_t scratch_bytes(bool is_paired, bool segmented) const {
    if (outer * length * inner == 0) return 0;
    // Integers may be scanned in 64 bits. Floats may be carried in pairs, and a segment adds a flag.
    const size_t value_bytes = is_integer ? (segmented ? 16 : 8) : 4 * (1 + is_paired + segmented);
    return (segmented ? flag_bytes() : 0) +
           (goes_down_columns() ? look_back_bytes(ScanAxis::kY, {inner, length, outer}, value_bytes)
                                : look_back_bytes(ScanAxis::kX, {length, inner, outer}, value_bytes));
  }
};

}  // namespace lanefuse::detail
