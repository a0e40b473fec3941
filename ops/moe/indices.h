#pragma once

#include <lanefuse/core/data/checks.h>

// What the MoE ops share about the indices that they take.

namespace lanefuse::detail {

/// In place of an expert or a row, these mark a pair that adds nothing, and one that makes its token NaN.
inline constexpr int32_t kSkipped = -1;
inline constexpr int32_t kWrong = -2;

/// A [T * K] view as [T, K].
template <class T>
View<T> by_token(const View<T>& pairs, const Dims& tokens_by_choices) {
  const int64_t stride = pairs.strides()[0];
  return {pairs.data(), tokens_by_choices, {tokens_by_choices[1] * stride, stride}, pairs.device()};
}

/// Refuses indices outside [-1, limit) where the host can see them. On a GPU that would take a
/// synchronisation, so the kernels give NaN instead.
template <class T>
void check_indices(const char* op, const char* name, const View<const T>& indices, int64_t limit) {
  if (indices.device() != Device::cpu()) return;
  const Extent extent = indices.extent();
  for (int64_t y = 0; y < extent.height; ++y) {
    for (int64_t x = 0; x < extent.width; ++x) {
      const T index = indices[{x, y}];
      if (index < kSkipped || index >= limit) {
        refuse(op, name, indices.shape().rank() == 1 ? Dims{x} : Dims{y, x}, " must be -1 or from 0 to ",
               limit - 1, ", but is ", index);
      }
    }
  }
}

}  // namespace lanefuse::detail
