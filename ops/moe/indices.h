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

inline void check_indices(const char* op, const char* name, const ConstAnyView& indices, int64_t limit) {
  check_values(op, name, indices, {0, limit - 1, kSkipped});
}

}  // namespace lanefuse::detail
