#pragma once

#include <limits>

#include <lanefuse/core/math/functions.h>

namespace lanefuse::detail {

/// Maps floats to integers in the order that top_k uses: NaN as -infinity, and both zeros alike.
struct Rank {
  static constexpr int32_t kBelowAll = std::numeric_limits<int32_t>::min();

  template <class V>
  [[nodiscard]] LF_FN auto exec(V x) const {
    return flip_negatives(
        lanefuse::bit_cast<int32_t>(lanefuse::select(lanefuse::is_nan(x), -kInfinity, x + 0.0F)));
  }

  static LF_FN float value_of(int32_t rank) { return lanefuse::bit_cast<float>(flip_negatives(rank)); }

 private:
  template <class V>
  static LF_FN V flip_negatives(V bits) {
    return bits ^ ((bits >> 31) & 0x7fffffff);
  }
};

}  // namespace lanefuse::detail
