#pragma once

#include <lanefuse/core/math/primitives.h>

// Conversions between float and the 16 bits of a half, held in a uint32_t or a vector of them. They round to
// nearest even and keep subnormals, which not every instruction for the purpose does.

namespace lanefuse::detail {

struct Bf16Format {
  template <class F>
  static LF_FN auto encode(F x) {
    const auto bits = lanefuse::bit_cast<uint32_t>(x);
    const auto rounded = bits + (((bits >> 16) & 1U) + 0x7fffU);
    return lanefuse::select(x == x, rounded, 0x7fc00000U) >> 16;  // NOLINT(misc-redundant-expression)
  }

  template <class U>
  static LF_FN auto decode(U bits) {
    return lanefuse::bit_cast<float>(bits << 16);
  }
};

struct Fp16Format {
  template <class F>
  static LF_FN auto encode(F x) {
    const auto bits = lanefuse::bit_cast<uint32_t>(x);
    const auto magnitude = bits & 0x7fffffffU;
    const auto size = lanefuse::bit_cast<float>(magnitude);
    // One ulp of 0.5f is fp16's smallest subnormal, so this sum does the rounding.
    const auto subnormal = lanefuse::bit_cast<uint32_t>(size + 0.5F) - 0x3f000000U;
    const auto normal = (magnitude - (112U << 23) + 0xfffU + ((magnitude >> 13) & 1U)) >> 13;
    const auto finite = lanefuse::select(size < 0x1p-14F, subnormal, normal);
    const auto infinite_or_nan = lanefuse::select(magnitude > 0x7f800000U, 0x7e00U, 0x7c00U);
    return lanefuse::select(size < 0x1p16F, finite, infinite_or_nan) | ((bits >> 16) & 0x8000U);
  }

  template <class U>
  static LF_FN auto decode(U bits) {
    const auto shifted = (bits & 0x7fffU) << 13;
    const auto finite = lanefuse::bit_cast<uint32_t>(lanefuse::bit_cast<float>(shifted) * 0x1p112F);
    const auto magnitude = lanefuse::select(shifted < (0x7c00U << 13), finite, shifted | 0x7f800000U);
    return lanefuse::bit_cast<float>(magnitude | ((bits & 0x8000U) << 16));
  }
};

}  // namespace lanefuse::detail
