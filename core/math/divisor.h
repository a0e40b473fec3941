#pragma once

#include <lanefuse/core/math/primitives.h>

namespace lanefuse::detail {

/// Divides in three instructions, where a GPU's own way takes twenty. Both numbers are below 2^31.
class Divisor {
 public:
  explicit Divisor(int64_t divisor) {
    const auto by = static_cast<uint64_t>(std::clamp<int64_t>(divisor, 1, INT32_MAX));
    shift_ = static_cast<unsigned>(std::bit_width(by - 1));
    multiplier_ = static_cast<unsigned>((((uint64_t{1} << shift_) - by) << 32) / by + 1);
  }

  friend LF_FN unsigned operator/(unsigned number, const Divisor& by) {
    return (high_product(number, by.multiplier_) + number) >> by.shift_;
  }

 private:
  unsigned multiplier_;
  unsigned shift_;
};

}  // namespace lanefuse::detail
