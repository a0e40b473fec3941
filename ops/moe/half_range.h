#pragma once

#include <lanefuse/core/execution_model/operations/operation.h>
#include <lanefuse/core/math/functions.h>

// fp16 ends at 65504, which an expert's activations and results may pass where the layer's output does not.
// So a layer in fp16 keeps its results as floats, and scales each row of activations by a power of two.

namespace lanefuse::detail {

/// Rounds a row so that its largest value has fp16's second highest exponent.
struct RoundWithScale {
  LF_FN void exec(auto& row, auto activated, auto last_offset, auto last_size, auto halves,
                  auto scales) const {
    if (row.index() >= last_offset[0] + last_size[0]) return;  // No expert has written it.
    const auto values = row.keep(row.load(activated));
    const float largest = lanefuse::max(row.max(lanefuse::abs(values)), 0x1p-46F);
    const auto exponent = lanefuse::bit_cast<uint32_t>(largest) & 0x7f800000U;
    const auto scale = lanefuse::bit_cast<float>(exponent - (14U << 23));
    row.store(halves, values * (1.0F / scale));
    row.store_at(scales, 0, scale);
  }
};

}  // namespace lanefuse::detail
