#pragma once

#include <lanefuse/core/math/trigonometry.h>
#include <lanefuse/ops/memory/any.h>

// The angles of a RoPE table. They are reduced in double, by operations that every backend rounds alike: in
// float, the millionth position would be 0.03 off.

namespace lanefuse::detail {

LF_FN double whole_power(double base, int64_t exponent) {
  double power = 1;
  for (; exponent > 0; exponent /= 2, base *= base) power *= exponent % 2 == 1 ? base : 1;
  return power;
}

/// base^(-1 / count), found bit by bit, since std::pow differs among libraries.
inline double frequency_ratio(double base, int64_t count) {
  uint64_t bits = 0;
  for (uint64_t bit = uint64_t{1} << 62; bit != 0; bit /= 2) {
    if (whole_power(std::bit_cast<double>(bits | bit), count) * base <= 1) bits |= bit;
  }
  return std::bit_cast<double>(bits);
}

/// For each entry of a table, an angle within ±π/2 whose sine it is.
struct RopeAngles {
  Optional<PerThreadRead<float>> frequencies;
  double ratio;
  Extent size;

  [[nodiscard]] LF_FN Extent extent() const { return size; }
  [[nodiscard]] LF_FN float exec(Position at) const {
    const bool is_cosine = at.x < size.width / 2;
    const int64_t index = is_cosine ? at.x : at.x - size.width / 2;
    const double frequency = frequencies.present ? frequencies.op.exec({index}) : whole_power(ratio, index);
    const double half_turns =
        static_cast<double>(at.y) * frequency * std::numbers::inv_pi + (is_cosine ? 0.5 : 0.0);
    const double whole = ::rint(half_turns);
    const double angle = (half_turns - whole) * std::numbers::pi;
    return static_cast<float>(::rint(whole / 2) == whole / 2 ? angle : -angle);
  }
};

}  // namespace lanefuse::detail
