#pragma once

#include <lanefuse/core/math/associative.h>

// Dividing a row by its size or its spread. The plain formulas serve nearly all rows, and the rest are
// measured again: those whose sums leave float's range, and those whose mean dwarfs their spread.

namespace lanefuse::detail {

/// Whether a mean of squares, with eps added, has lost nothing to float's range.
LF_FN bool is_in_range(float mean_square) { return mean_square >= 0x1p-100F && mean_square < kInfinity; }

/// A power of two that brings a row's squares into range. It scales eps to go with them.
LF_FN float rescale(float mean_square, float& eps) {
  const float factor = is_in_range(mean_square) ? 1.0F : mean_square < 1.0F ? 0x1p90F : 0x1p-90F;
  if (eps > 0.0F) eps = lanefuse::max(eps * factor * factor, 0x1p-149F);
  return factor;
}

LF_FN auto squared(const auto& value) { return value * value; }

LF_FN float second_mean(auto& row, const auto& value) {
  return row.reduce(Seldom<Sum<float>>{}, value) / static_cast<float>(row.length());
}

/// A lazy h / sqrt(mean(h^2) + eps).
LF_FN auto over_rms(auto& row, const auto& h, float eps) {
  const float mean_square = row.mean(h * h) + eps;
  float scale = lanefuse::rsqrt(mean_square);
  if (!is_in_range(mean_square)) [[unlikely]] {
    const float factor = rescale(mean_square, eps);
    scale = lanefuse::rsqrt(second_mean(row, squared(h * factor)) + eps) * factor;
  }
  return h * scale;
}

/// A lazy (h - mean(h)) / sqrt(var(h) + eps).
LF_FN auto standardized(auto& row, const auto& h, float eps) {
  float mean = row.mean(h);
  if (!(lanefuse::abs(mean) < 0x1p100F)) [[unlikely]] {  // The sum may have overflowed.
    mean = second_mean(row, h * 0x1p-90F) * 0x1p90F;
    // Where centring overflows, the spread is as large as the mean, and the next branch finds both.
    if (!(row.reduce(Seldom<Max<float>>{}, lanefuse::abs(h - mean)) < kInfinity)) mean = 0.0F;
  }
  const auto centred = h - mean;
  const float variance = row.mean(centred * centred);
  float scale = lanefuse::rsqrt(variance + eps);
  float shift = -0.0F;
  // Far from zero, the mean's rounding error would count as spread. It is the mean of the centred values.
  const bool is_near_zero = mean * mean < 256.0F * variance || mean == 0.0F;
  if (!is_near_zero || !is_in_range(variance + eps)) [[unlikely]] {
    const float factor = rescale(variance + eps, eps);
    const float top = row.reduce(Seldom<Max<float>>{}, centred) * factor;
    const float below_top =
        second_mean(row, lanefuse::fma(centred, factor, -top));  // Exactly 0 in a constant row.
    const float error = top + below_top;
    scale = lanefuse::rsqrt(second_mean(row, squared(lanefuse::fma(centred, factor, -error))) + eps);
    if (below_top == 0.0F) scale *= 0.0F;
    shift = -error * scale;
    scale *= factor;
  }
  return lanefuse::fma(centred, scale, shift);
}

}  // namespace lanefuse::detail
