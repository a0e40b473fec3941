#pragma once

#include <lanefuse/core/math/functions.h>

// Operations that say what a quantised weight's code, or its stored scale, stands for.

namespace lanefuse {

/// The code itself. A zero point is taken off it, which is kZero unless the weights have their own.
struct Uint4 {
  static constexpr int kCodeBits = 4;
  static constexpr int kZero = 8;

  [[nodiscard]] LF_FN auto exec(auto code) const { return lanefuse::cast<float>(code); }
};

/// The floats of MXFP4 and NVFP4: ±{0, 0.5, 1, 1.5, 2, 3, 4, 6}.
struct E2m1 {
  static constexpr int kCodeBits = 4;

  [[nodiscard]] LF_FN auto exec(auto code) const {
    // From 1 on, a code's three low bits are a float's last two of exponent and its first of fraction.
    const auto size = code & 7;
    return lanefuse::bit_cast<float>(lanefuse::min(size * 252, size + 252) << 22 | (code & 8) << 28);
  }
};

struct E4m3 {
  static constexpr int kCodeBits = 8;

  [[nodiscard]] LF_FN auto exec(auto code) const {
    return detail::E4m3Format::decode(lanefuse::cast<uint32_t>(code));
  }
};

/// The scales of the MX formats: a byte s is 2^(s − 127), and 255 is NaN.
struct E8m0 {
  [[nodiscard]] LF_FN auto exec(auto stored) const {
    const auto power = lanefuse::bit_cast<float>(lanefuse::bit_cast<uint32_t>(stored + 0x1p23F) << 23);
    return lanefuse::select(stored == 0.0F, 0x1p-127F, lanefuse::select(stored == 255.0F, +kNan, power));
  }
};

}  // namespace lanefuse
