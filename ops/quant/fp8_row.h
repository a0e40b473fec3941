#pragma once

#include <lanefuse/core/math/functions.h>

namespace lanefuse::detail {

/// Stores a kept row as e4m3 values and their one scale.
LF_FN void store_as_fp8(auto& row, const auto& y, const auto& values, const auto& scales) {
  const float largest = row.max(lanefuse::abs(y));
  // Below the floor, the reciprocal would overflow.
  const float scale = largest == 0.0F ? 1.0F : lanefuse::max(largest / E4m3Format::kLargest, 0x1p-126F);
  row.store(values, lanefuse::cast<e4m3>(y * (1.0F / scale)));
  row.store_at(scales, 0, scale);
}

}  // namespace lanefuse::detail
