#pragma once

#include <lanefuse/core/data/checks.h>
#include <lanefuse/core/execution_model/scratch_sizes.h>

namespace lanefuse::detail {

/// The shape of the weights that these codes stand for.
inline Dims checked_shape_of_codes(const char* op, const ConstAnyView& codes, int code_bits) {
  Dims shape = codes.shape();
  const int last = shape.rank() - 1;
  if (last != 1 && last != 2) refuse(op, "codes must have 2 or 3 dimensions, but has shape ", shape);
  if (codes.strides()[last] != 1 && shape[last] > 1 && codes.extent().elements() > 0)
    refuse(op, "the last dimension of codes must have stride 1, but it has strides ", codes.strides());
  shape[last] *= static_cast<int64_t>(size_of(codes.dtype())) * 8 / code_bits;
  return shape;
}

/// The shape of a table with an entry for each block of weights.
inline Dims shape_of_blocks(Dims shape, Extent block) {
  const int last = shape.rank() - 1;
  shape[last] = ceil_div(shape[last], block.width);
  shape[last - 1] = ceil_div(shape[last - 1], block.height);
  return shape;
}

}  // namespace lanefuse::detail
