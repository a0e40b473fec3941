#pragma once

#include <lanefuse/core/math/primitives.h>

// Conversions between float and the bits of a narrower one, held in a uint32_t or a vector of them. They
// round to nearest even and keep subnormals, which not every instruction for the purpose does.

namespace lanefuse::detail {

struct Bf16Format {
  using Bits = uint16_t;
  static constexpr float kLargest = 0x1.fep127F;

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
  using Bits = uint16_t;
  static constexpr float kLargest = 65504.0F;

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

/// It has no infinity, so what is too large saturates.
struct E4m3Format {
  using Bits = uint8_t;
  static constexpr float kLargest = 448.0F;

  template <class F>
  static LF_FN auto encode(F x) {
    const auto bits = lanefuse::bit_cast<uint32_t>(x);
    const auto magnitude = bits & 0x7fffffffU;
    const auto size = lanefuse::bit_cast<float>(magnitude);
    // One ulp of 2^14 is the smallest subnormal, so this sum does the rounding.
    const auto subnormal = lanefuse::bit_cast<uint32_t>(size + 0x1p14F) - 0x46800000U;
    const auto normal = (magnitude - (120U << 23) + 0x7ffffU + ((magnitude >> 20) & 1U)) >> 20;
    const auto in_range = lanefuse::select(size < 0x1p-6F, subnormal, normal);
    const auto largest_or_nan = lanefuse::select(magnitude > 0x7f800000U, 0x7fU, 0x7eU);
    return lanefuse::select(size < +kLargest, in_range, largest_or_nan) | ((bits >> 24) & 0x80U);
  }

  /// Never forms a subnormal float, which x86 multiplies a hundred times more slowly.
  template <class U>
  static LF_FN auto decode(U bits) {
    const auto code = bits & 0x7fU;
    const auto normal = lanefuse::bit_cast<float>((code << 20) + (120U << 23));
    const auto finite = lanefuse::select(code < 8U, normal + normal - 0x1p-6F, normal);
    const auto magnitude = lanefuse::select(code == 0x7fU, 0x7fc00000U, lanefuse::bit_cast<uint32_t>(finite));
    return lanefuse::bit_cast<float>(magnitude | ((bits & 0x80U) << 24));
  }
};

}  // namespace lanefuse::detail
