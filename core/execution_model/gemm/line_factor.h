#pragma once

#include <lanefuse/core/execution_model/gemm/codes.h>

// With rows of f16 the tensor cores take the weights in f16 too, whose range is far less than a scale's. So
// each line's scales are multiplied by a power of two that brings its weights just under 2^15, and its sums
// are divided by it.

namespace lanefuse::detail {

template <class Operands>
concept HasLineFactors = HasCodes<Operands> && std::same_as<typename Operands::Element, fp16>;

LF_FN int exponent_field(float value) {
  return static_cast<int>(std::bit_cast<uint32_t>(value) >> 23 & 0xff);
}

/// The least n for which all finite levels, less any zero point, are under 2^n.
template <class Format>
LF_FN int level_bits(const Format& format) {
  if constexpr (std::same_as<typename Format::Levels, E4m3>) {
    return 9;
  } else {
    constexpr int32_t kLastCode = (1 << Format::kCodeBits) - 1;
    int most = 0;
    for (int32_t code = 0; code <= kLastCode; ++code) {
      const float level = format.level(code);
      const int field =
          std::max(exponent_field(level), exponent_field(level - (Format::kHasZeros ? kLastCode : 0)));
      if (field < 255) most = std::max(most, field);
    }
    return most - 126;
  }
}

/// It and its reciprocal are normal floats.
LF_FN float line_factor(int level_bits, float largest_scale) {
  const int exponent = std::clamp(14 - level_bits - (exponent_field(largest_scale) - 127), -126, 126);
  return std::bit_cast<float>((exponent + 127) << 23);
}

/// A line's sum as it would be without its factor.
LF_FN float without_factor(float sum, float factor) {
  return sum * std::bit_cast<float>((254 << 23) - std::bit_cast<int32_t>(factor));
}

}  // namespace lanefuse::detail
